"""A plan may come from a file, so the library checks all of it."""

import struct
import zlib
from dataclasses import replace

import numpy as np
import pytest

from rocm_ep._base.errors import ProviderError
from rocm_ep._plan.encoding import Extent, WeightFile, encode_plan, join_plan, split_plan
from rocm_ep._plan.program import Instruction, Kernel, Op, Program
from tests.support.plans import Assembler, doublings, gathering

HEADER_BYTES = 40
CHECKSUM_AT = 32


def refusal(rig, blob):
    with pytest.raises(ProviderError) as caught:
        rig.provider.load(blob, 1)
    return str(caught.value)


def without_kernels(rig):
    """A small plan that uses every table but the code objects, which only the driver can judge."""
    a = Assembler()
    a.require(a.dim(), "Empty.")
    a.constant(0)
    a.output(0, a.compute(Op.ADD, a.dim(), 1))
    return encode_plan(replace(rig.plan(a, constants=[np.ones(3)]), kernels=()))


def test_every_truncation_is_refused(rig):
    blob = without_kernels(rig)
    for size in range(len(blob)):
        assert "The compiled plan is damaged" in refusal(rig, blob[:size])
    assert f"should have {len(blob)}" in refusal(rig, blob + b"\0")


def test_a_changed_bit_before_the_weights_is_refused(rig):
    blob = encode_plan(rig.plan(doublings(2)))
    for position in (*range(HEADER_BYTES), *range(HEADER_BYTES, len(blob), len(blob) // 200)):
        damaged = bytearray(blob)
        damaged[position] ^= 1 << position % 8
        assert "Compile the model again" in refusal(rig, damaged)


@pytest.mark.parametrize("value", [-1, 0, 1, 1000, 2**32, 2**62])
def test_a_wrong_word_under_a_right_checksum_is_refused_or_harmless(rig, value):
    blob = without_kernels(rig)
    end = HEADER_BYTES + struct.unpack_from("<q", blob, CHECKSUM_AT - 8)[0]
    refused = 0
    for position in range(HEADER_BYTES, end, 8):
        damaged = bytearray(blob)
        struct.pack_into("<q", damaged, position, value)
        struct.pack_into("<q", damaged, CHECKSUM_AT, zlib.adler32(damaged[HEADER_BYTES:end]))
        try:
            rig.provider.load(damaged, 1)
        except ProviderError as error:
            refused += "Compile" in str(error)
    assert refused >= 10


def test_another_format_or_target_is_named(rig):
    blob = without_kernels(rig)
    assert "has format 99" in refusal(rig, blob[:8] + struct.pack("<q", 99) + blob[16:])
    foreign = encode_plan(replace(rig.plan(doublings(1)), target="gfx1151"))
    assert f"compiled for gfx1151, and this device is {rig.provider.target}" in refusal(rig, foreign)


@pytest.mark.parametrize(
    ("op", "operands", "message"),
    [
        (len(Op), (), "an op is"),
        (Op.ADD, (0, 0), "has 2 operands"),
        (Op.ADD, (0, 0, 0, 0), "has 4 operands"),
        (Op.ADD, (0, 0, 1), "a register is 1"),
        (Op.ADD, (-1, 0, 0), "a register is -1"),
        (Op.JUMP_IF_ZERO, (0, 2), "a jump's target is 2"),
        (Op.INPUT, (0, 1), "an input is 1"),
        (Op.INPUT_DIM, (0, 0, 1), "an axis is 1"),
        (Op.READ_INPUT, (0, 0), "reads integers from an input of type float32"),
        (Op.REQUIRE, (0, 0), "a message is 0"),
        (Op.CONSTANT, (0, 0), "a constant is 0"),
        (Op.OUTPUT, (0, 1, 0), "an output is 1"),
        (Op.OUTPUT, (0, 0, 0, 0), "an output of rank 1 gets 2 dimensions"),
        (Op.LAUNCH, (99, 0, 0, 0), "a kernel is 99"),
        (Op.LAUNCH, (0,) * 517, "has 517 operands"),
    ],
)
def test_an_operand_out_of_range_is_refused(rig, op, operands, message):
    plan = replace(rig.plan(inputs=["f4"]), variants=(Program((0,), (Instruction(op, operands),), ()),))
    assert message in refusal(rig, encode_plan(plan))


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"variants": ()}, "it has no program"),
        ({"kernels": (Kernel(0, "put", 0, 0),)}, "a block has no threads"),
        ({"kernels": (Kernel(0, "put", 1025, 0),)}, "a block size is 1025"),
        ({"kernels": (Kernel(0, "absent", 64, 0),)}, "ModuleGetFunction of absent failed"),
        ({"kernels": (Kernel(0, "put", 64, 0),), "modules": (b"",)}, "a code object is empty"),
        ({"kernels": (Kernel(0, "put", 64, 0),), "modules": (b"not code" * 99,)}, "ModuleLoadData failed"),
    ],
)
def test_a_bad_table_is_refused(rig, parts, message):
    assert message in refusal(rig, encode_plan(replace(rig.plan(Assembler()), **parts)))


def test_what_shows_only_in_a_run_is_refused_then(rig):
    x = np.ones(2, np.int32)
    with pytest.raises(ProviderError, match="it never makes 'y0'"):
        rig.load(Assembler()).run([x])

    frees_its_input = doublings(1)
    frees_its_input.emit(Op.FREE, frees_its_input.input())
    with pytest.raises(ProviderError, match="frees memory that it has not allocated"):
        rig.load(frees_its_input).run([x])

    lacks_a_message = gathering()
    lacks_a_message.messages.pop()
    with pytest.raises(ProviderError, match="fault 2, which has no message"):
        rig.load(lacks_a_message, inputs=["i4", "i4"]).run([x, x + 5])


@pytest.mark.parametrize(
    ("changes", "extent", "message"),
    [
        ({}, (1, 0, 8192), "a weight's file is 1"),
        ({}, (0, 8193, 0), "a weight's offset is 8193"),
        ({}, (0, 1, 8192), "a weight's size is 8192"),
        ({}, (0, 0, 4096), "a constant's size is 8192"),
        ({"names": ()}, (0, 0, 8192), "a file has no name"),
        ({"size": 2**60}, (0, 0, 8192), "a file's size is"),
        ({"size": 9000}, (0, 0, 8192), "cannot be read, or changed"),
        ({"inode": 0}, (0, 0, 8192), "cannot be read, or changed"),
        ({"modified_ns": 0}, (0, 0, 8192), "cannot be read, or changed"),
    ],
)
def test_a_wrong_reference_to_a_file_of_weights_is_refused(rig, tmp_path, changes, extent, message):
    path = tmp_path / "weights"
    path.write_bytes(bytes(8192))
    file = WeightFile([str(path)], path.stat().st_ino, 8192, path.stat().st_mtime_ns)
    body = split_plan(rig.plan(doublings(1), constants=[np.zeros(8192, np.uint8)])).body
    rig.provider.load(join_plan(body, [], [file], [Extent(0, 0, 8192)]), 1)
    assert message in refusal(rig, join_plan(body, [], [file._replace(**changes)], [Extent(*extent)]))
