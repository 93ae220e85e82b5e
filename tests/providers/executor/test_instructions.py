"""Every instruction of a plan, against Python's integers and NumPy."""

import itertools
import operator

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from rocm_ep._base.errors import InputError
from rocm_ep._plan.program import Op
from tests.support.plans import LDS_BYTES, THREADS, Assembler, gathering, positives

LEAST, MOST = -(2**63), 2**63 - 1
BINARY = {
    Op.ADD: operator.add,
    Op.SUB: operator.sub,
    Op.MUL: operator.mul,
    Op.FLOOR_DIV: lambda a, b: a // b if b else 0,
    Op.MOD: lambda a, b: a % b if b else 0,
    Op.MIN: min,
    Op.MAX: max,
    Op.GREATER_EQUAL: operator.ge,
    Op.EQUAL: operator.eq,
}


def words(*values):
    return np.array(values, np.int32)


@pytest.mark.parametrize("op", BINARY, ids=lambda op: op.name)
def test_arithmetic_is_pythons_and_overflow_is_an_invalid_input(rig, op):
    a = Assembler()
    a.report(a.compute(op, *a.read(Op.READ_INPUT, 0, 2)))
    executable = rig.load(a, inputs=["i8"], outputs=["i8"])
    for pair in itertools.product((LEAST, -(2**32), -7, -2, -1, 0, 1, 2, 7, 2**32, MOST), repeat=2):
        expected = BINARY[op](*pair)
        if LEAST <= expected <= MOST:
            assert executable.run([np.array(pair)])[0].tolist() == [expected], pair
        else:
            with pytest.raises(InputError, match="overflows 64 bits"):
                executable.run([np.array(pair)])


def test_select(rig):
    a = Assembler()
    a.report(*(a.compute(Op.SELECT, condition, 10, 20) for condition in (0, 1, -1, 2**32)))
    assert rig.load(a, inputs=[], outputs=["i8"]).run([])[0].tolist() == [20, 10, 10, 10]


def test_a_jump_skips_forwards(rig):
    a = Assembler()
    n, result = a.dim(), a.register(5)
    a.emit(Op.JUMP_IF_ZERO, n, len(a.instructions) + 2)
    a.compute(Op.ADD, result, n, into=result)
    a.report(result)
    executable = rig.load(a, outputs=["i8"])
    assert [executable.run([np.zeros(n, np.int32)])[0].item() for n in (3, 0, 4)] == [8, 5, 9]


@pytest.mark.parametrize("steps", [1, 5, 4200])  # the last is more than the executor lists at once
def test_a_jump_backwards_is_a_loop(rig, steps):
    a = Assembler()
    out, step = a.output(0, steps), a.register(0)
    top = len(a.instructions)
    a.launch("put", out, step, a.compute(Op.MUL, step, step))
    a.compute(Op.ADD, step, 1, into=step)
    a.emit(Op.JUMP_IF_ZERO, a.compute(Op.EQUAL, step, steps), top)
    executable = rig.load(a, inputs=[], outputs=["i8"])
    assert_array_equal(executable.run([])[0], np.arange(steps) ** 2)
    assert executable.launches == steps


def test_input_dim(rig):
    a = Assembler()
    a.report(a.dim(1, 2), a.dim(0, 0), a.dim(1, 0))
    executable = rig.load(a, inputs=["i4", ("f2", 3)], outputs=["i8"])
    assert executable.run([words(1, 2), np.zeros((3, 0, 7), np.float16)])[0].tolist() == [7, 2, 3]


def test_compute_units(emulated, open_rig, monkeypatch):
    monkeypatch.setenv("ROCM_EP_EMULATE_COMPUTE_UNITS", "37")
    a = Assembler()
    a.report(a.compute(Op.COMPUTE_UNITS))
    assert open_rig().load(a, inputs=[], outputs=["i8"]).run([])[0].tolist() == [37]


@pytest.mark.parametrize("dtype", ["int64", "int32", "bool"])
def test_read_input_follows_the_values_on_the_host_and_on_the_device(rig, dtype):
    a = Assembler()
    a.report(*a.read(Op.READ_INPUT, 0, 3))
    executable = rig.load(a, inputs=[dtype], outputs=["i8"])
    for values in ([-4, 0, 9, 1], [0, 7, 0, 1], [-4, 0, 9, 1]):
        x = np.array(values).astype(dtype)
        assert executable.run([x])[0].tolist() == x[:3].tolist()
        assert executable.run_bound([rig.provider.to_device(x)], [np.empty(3, "i8")])[0].tolist() == x[:3].tolist()
    with pytest.raises(InputError, match="'x0' has 2 elements, and must have at least 3"):
        executable.run([np.zeros(2, dtype)])


def test_read_gives_an_output_a_size_that_depends_on_data(replaying_rig):
    executable = replaying_rig.load(positives())
    generator = np.random.default_rng(0)
    for size in (8, 8, 8, 8, 8, 0, 3000, 3000, 1):
        x = generator.integers(-5, 5, size, np.int32)
        assert_array_equal(executable.run([x])[0], x[x > 0], strict=True)
        assert executable.launches == 2


def test_read_takes_consecutive_values(rig):
    a = Assembler()
    counts = a.compute(Op.ALLOCATE, 16)
    a.launch("count_signs", a.input(), a.dim(), counts)
    a.report(*reversed(a.read(Op.READ, counts, 2)))
    assert rig.load(a, outputs=["i8"]).run([words(1, -1, 0, -2, -3)])[0].tolist() == [3, 1]


def test_guards_choose_the_first_variant_that_applies(rig):
    variants = []
    for divisor in (4, 2, 1):
        a = Assembler()
        a.output(0, 99)  # what a declined variant has made is forgotten
        a.emit(Op.GUARD, a.compute(Op.EQUAL, a.compute(Op.MOD, a.dim(), divisor), 0))
        a.report(divisor)
        variants.append(a)
    executable = rig.load(*variants, outputs=["i8"])
    assert [executable.run([np.zeros(n, np.int32)])[0].item() for n in (8, 6, 7, 8, 7)] == [4, 2, 1, 4, 1]


def test_a_guard_may_depend_on_what_was_read(rig):
    all_positive = Assembler()
    n, x, counts = all_positive.dim(), all_positive.input(), all_positive.compute(Op.ALLOCATE, 16)
    all_positive.launch("count_signs", x, n, counts)
    all_positive.emit(Op.GUARD, all_positive.compute(Op.EQUAL, *all_positive.read(Op.READ, counts, 1), n))
    all_positive.launch("copy_words", x, all_positive.output(0, n), n)
    executable = rig.load(all_positive, positives())
    for x in (words(1, 2, 3), words(1, -2, 3), words(4, 5, 6)):
        assert_array_equal(executable.run([x])[0], x[x > 0])


def test_require_fills_in_its_message(rig):
    a = Assembler()
    n = a.dim()
    a.require(a.compute(Op.EQUAL, n, 2), "Length {} is not {}.", n, 2)
    a.report(n)
    executable = rig.load(a, outputs=["i8"])
    with pytest.raises(InputError, match=r"^Length 3 is not 2\.$"):
        executable.run([words(1, 2, 3)])
    assert executable.run([words(1, 2)])[0].tolist() == [2]


def test_constants(rig):
    constants = (words(1, 2, 3), np.zeros(0, np.int32), np.arange(100, 300, dtype=np.int32))
    a = Assembler()
    a.launch("add", a.constant(0), a.constant(2), a.output(0, 3), 3)
    a.launch("copy_words", a.constant(2), a.output(1, 200), 200)
    first, second = rig.load(a, inputs=[], outputs=["i4", "i4"], constants=constants).run([])
    assert first.tolist() == [101, 103, 105]
    assert_array_equal(second, constants[2])


def test_every_address_is_aligned_and_distinct(rig):
    a = Assembler()
    inputs, constants = (a.input(0), a.input(1)), (a.constant(0), a.constant(1))
    blocks = [a.compute(Op.ALLOCATE, size) for size in (1, 0, 257)]
    a.report(*inputs, *constants, *blocks, a.output(1, 3), a.compute(Op.FAULT_WORD))
    executable = rig.load(a, inputs=["u1", "u1"], outputs=["i8", "u1"], constants=[words(1), words(2)])
    addresses = executable.run([np.zeros(3, "u1"), np.zeros(5, "u1")])[0]
    assert not (addresses % 256).any()
    assert len(set(addresses)) == 9


def test_free_lets_a_later_allocation_reuse_the_memory(rig):
    a = Assembler()
    first, second, third = (a.compute(Op.ALLOCATE, 1000) for _ in range(3))
    a.emit(Op.FREE, first)
    a.emit(Op.FREE, second)
    a.report(first, third, a.compute(Op.ALLOCATE, 2000), a.compute(Op.ALLOCATE, 1))
    first, third, merged, after = rig.load(a, inputs=[], outputs=["i8"]).run([])[0]
    assert merged == first
    assert after == third + 1024


def test_a_kernel_reports_invalid_input_and_the_next_run_is_clean(replaying_rig):
    executable = replaying_rig.load(gathering(), inputs=["i4", "i4"])
    for _ in range(3):
        with pytest.raises(InputError, match=r"^An index is out of range\.$"):
            executable.run([words(5, 6, 7), words(0, 3)])
        assert executable.run([words(5, 6, 7), words(2, 0)])[0].tolist() == [7, 5]


def test_a_fault_is_reported_before_a_size_that_was_read_is_used(rig):
    a = gathering()
    a.compute(Op.ALLOCATE, a.compute(Op.SUB, *a.read(Op.READ, a.input(1), 1), 100))  # negative
    with pytest.raises(InputError, match="An index is out of range"):
        rig.load(a, inputs=["i4", "i4"]).run([words(5), words(3, 0)])


def test_launch_has_three_axes_and_an_empty_grid_launches_nothing(replaying_rig):
    a = Assembler()
    out = a.output(0, 4, 3, 2)
    for _ in range(3):
        a.launch("number_blocks", out, grid=(2, 3, 4))
    for grid in ((0, 1, 1), (1, 0, 1), (1, 1, 0)):
        a.launch("put", out, 0, -1, grid=grid)
    executable = replaying_rig.load(a, inputs=[], outputs=[("i4", 3)])
    for _ in range(4):
        assert_array_equal(executable.run([])[0], np.arange(24).reshape(4, 3, 2) * 1000 + THREADS)
        assert executable.launches == 3


def test_a_block_gets_all_the_lds_that_the_plan_asks_for(replaying_rig):
    x = np.arange(LDS_BYTES // 4, dtype=np.int32)
    a = Assembler()
    out = a.output(0, x.size)
    for _ in range(3):
        a.launch("reverse_in_lds", a.input(), out, x.size)
    executable = replaying_rig.load(a)
    for step in range(4):
        assert_array_equal(executable.run([x + step])[0], x[::-1] + step)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda a: a.output(0, -1), "give 'y0' a negative or impossibly large shape"),
        (lambda a: a.output(0, 2**62), "give 'y0' a negative or impossibly large shape"),
        (lambda a: a.compute(Op.ALLOCATE, -1), "negative size"),
        (lambda a: a.launch("put", 0, 0, 0, grid=(-1, 1, 1)), "grid of -1 x 1 x 1 blocks for put"),
        (lambda a: a.launch("put", 0, 0, 0, grid=(1, 2**32 + 1, 1)), "no device can launch"),
    ],
)
def test_impossible_sizes_are_invalid_inputs(rig, write, message):
    a = Assembler()
    write(a)
    with pytest.raises(InputError, match=message):
        rig.load(a, inputs=[]).run([])
