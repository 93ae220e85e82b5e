"""An integer is the same whether a kernel, the compiler or the plan works it out."""

import numpy as np
import pytest

import rocm_ep
from rocm_ep._plan.program import Op
from tests.support.operators import Builder, gpu_session, known, noise, onnx_reference
from tests.support.stages import draft, texts

pytestmark = [pytest.mark.host_code, pytest.mark.filterwarnings("ignore:overflow encountered")]
LOWEST = -(2**63)


def sized(length):
    return [np.zeros(length, np.uint8)]


def size_of_an_input(model, dtype=np.int64):
    size = model.Shape(model.input(*sized(3), free=True))
    return size if dtype is np.int64 else model.Cast(size, to=6)


def as_a_size(model, value):
    """Something whose shape shows the value, which the host must therefore know."""
    return model.ConstantOfShape(model.Mod(model.Cast(value, to=7), np.array([13])))


def with_conclusions(model, value, dtype):
    zero = dtype(0)
    return value, model.Less(value, zero), model.Max(value, zero), model.Cast(value, to=11), as_a_size(model, value)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_arithmetic_on_sizes_wraps(device, dtype):
    model, limits = Builder(), np.iinfo(dtype)
    size = size_of_an_input(model, dtype)
    square, scaled = model.Mul(size, size), model.Mul(size, dtype(2**24 + 1))
    values = [
        model.Mul(size, dtype(limits.max // 2 + 12346)),
        model.Add(size, dtype(limits.max)),
        model.Neg(model.Sub(dtype(limits.min + 3), size)),
        square,
        model.Mul(square, square),
        model.Mul(model.Max(scaled, dtype(1)), dtype(2**24 + 3)),
    ]
    outputs = [output for value in values for output in with_conclusions(model, value, dtype)]
    model.check(device, *outputs, also=[sized(70_001)], reference=onnx_reference)


def test_a_size_wraps_when_it_is_cast_to_int32(device):
    model = Builder()
    x = model.input(np.zeros((0, 5), np.uint8), free=True)
    narrow = model.Cast(model.Shape(x), to=6)
    outputs = narrow, model.ReduceProd(model.Add(narrow, np.int32(70_000))), model.Cast(narrow, to=7)
    model.check(device, *outputs, also=[[np.zeros((0, 2**32 + 2**31 + 7), np.uint8)]], reference=onnx_reference)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_inputs_that_the_host_reads(device, dtype):
    model, limits = Builder(), np.iinfo(dtype)
    a, b = (model.input(np.array([value], dtype)) for value in (5, -3))
    values = [
        model.Add(model.Mul(a, dtype(1103515245)), b),
        model.Less(model.Add(a, dtype(1)), a),
        *(model.node(op_type, a, b) for op_type in ("Less", "Equal", "GreaterOrEqual", "Min")),
        model.Less(a, dtype(0)),
        model.Equal(a, dtype(16000)),
        model.Less(model.Abs(a), dtype(0)),
        model.Div(a, dtype(7)),
        model.Div(dtype(-100), b),
    ]
    ends = [(limits.max, limits.min), (limits.min, limits.max), (limits.min, limits.min), (16000, 16000), (-8, 7)]
    also = [[np.array([value], dtype) for value in pair] for pair in ends]
    model.check(device, *(as_a_size(model, value) for value in values), also=also)


def test_a_product_of_clamped_inputs_wraps(device):
    model = Builder()
    a, b, c = (model.Cast(model.Max(model.input(np.int32([n])), np.int32(0)), to=7) for n in (5, 6, 7))
    products = model.Mul(model.Mul(a, b), c), model.Mul(model.Mul(a, size_of_an_input(model)), [2**24])
    outputs = [
        output
        for product in products
        for output in (as_a_size(model, product), as_a_size(model, model.Less(product, [0])))
    ]
    large = [*(np.int32([2**31 - n]) for n in (1, 3, 2**30 + 5)), *sized(300)]
    model.check(device, *outputs, also=[large], reference=onnx_reference)


def arithmetic_on_a_position(model):
    position, x = model.input(np.array([3])), model.input(noise(8), free=True)
    length, following = model.Shape(x), model.Add(position, [1])
    values = [
        model.Less(following, length),
        model.Div(following, [2]),
        model.Max(model.Sub(model.Add(position, length), [4]), [0]),
        model.Min(model.Mul(model.Mul(position, position), length), [100]),
        model.Less(model.Sub([-1], position), length),
        model.Cast(following, to=6),
    ]
    start = model.Min(model.Max(model.Sub(position, [2]), [0]), length)
    return *(as_a_size(model, value) for value in values), model.Slice(x, start, [99])


def test_arithmetic_on_a_position_needs_no_read_back():
    model = Builder()
    [variant] = draft(model.proto(*arithmetic_on_a_position(model))).variants
    assert Op.READ not in {instruction.op for instruction in variant.program.instructions}


def test_arithmetic_on_a_position_wraps(device):
    model = Builder()
    positions = 0, 7, -5, 2**14, 2**29 - 1, 2**29, -(2**29), 2**31 - 1, 2**32 + 5, 2**63 - 1, LOWEST, LOWEST + 1
    also = [[np.array([position]), noise(8)] for position in positions]
    model.check(device, *arithmetic_on_a_position(model), also=also, reference=onnx_reference)


def test_subtracting_the_lowest_value_need_not_overflow(device):
    model = Builder()
    x, position = model.input(noise(8)), model.input(np.array([-4]))
    y = model.Slice(x, [0], model.Sub([-1], position))
    model.check(device, y, also=[[noise(8), np.array([end])] for end in (LOWEST, 2**63 - 1)])


def test_the_lowest_value_over_minus_one_wraps(device):
    model = Builder()
    outputs = [
        as_a_size(model, model.Div(*(model.input(np.array([value], dtype)) for value in (np.iinfo(dtype).min, -1))))
        for dtype in (np.int32, np.int64)
    ]
    model.check(device, *outputs, reference=known(*(np.zeros(-(2**bits) % 13, np.float32) for bits in (31, 63))))


def test_a_real_size_that_overflows_is_an_error(device):
    model = Builder()
    y = model.ConstantOfShape(model.Mul(model.input(np.array([2**62])), np.array([4])))
    with pytest.raises(rocm_ep.Error, match="overflows"):
        gpu_session(model.proto(y), device).run(None, model.feeds)


@pytest.mark.parametrize("to", [6, 7])
def test_shape_arithmetic_takes_no_kernel_in_either_variant(to):
    model, dtype = Builder(), np.int32 if to == 6 else np.int64
    x = model.input(noise(2, 6, 6, 768), free=[0, 1, 2])
    batch, height, width, channels = (model.Cast(model.Shape(x, start=i, end=i + 1), to=to) for i in range(4))
    tokens = model.Div(model.Mul(model.Mul(height, width), channels), dtype(64))
    rows = model.ReduceProd(model.Concat(batch, model.Sub(model.Add(tokens, dtype(1)), dtype(1)), axis=0))
    proto = model.proto(model.Relu(model.Reshape(x, model.Cast(model.Concat(rows, dtype([64]), axis=0), to=7))))
    assert [len(variant.schedule.steps) for variant in draft(proto, complete=True).variants] == [1, 1]
    assert "float32[12*x0.0*x0.1*x0.2, 64]" in texts(proto)["4-schedule.txt"]


@pytest.mark.parametrize("to", [6, 7])
def test_a_product_of_quotients_takes_no_kernel_in_either_variant(to):
    model, two = Builder(), np.array(2, np.int32 if to == 6 else np.int64)
    x = model.input(noise(2, 6, 6, 8), free=[0, 1, 2])
    halves = model.Div(model.Sub(model.Cast(model.Shape(x, end=3), to=to), two), two)
    proto = model.proto(model.ConstantOfShape(model.Cast(model.ReduceProd(halves), to=7)))
    assert [len(variant.schedule.steps) for variant in draft(proto, complete=True).variants] == [1, 1]


@pytest.mark.parametrize("is_folded", [False, True])
def test_no_power_passes_through_a_float(device, is_folded):
    model = Builder()
    given = (lambda array: array) if is_folded else model.input
    wrapped = pow(3, 2**63 + 1, 2**64)
    cases = [
        (np.float32([-1, -1, -0.0, -2]), np.int64([2**24 + 1, 2**24 + 2, -(2**25) - 1, 3]), [-1, 1, -np.inf, -8]),
        (np.float64([-1, -1]), np.int64([2**53 + 1, LOWEST]), [-1, 1]),
        (np.float32([-1, -2]), np.float64([2**24 + 1, 2 + 1e-9]), [-1, np.nan]),
        (np.int64([3, 7, 9, 2]), np.float32([39, 21, 0.5, -1]), [3**39, 7**21, 3, 0]),
        (np.int64([3, -1, -1, 5, 0]), np.int64([39, -3, LOWEST, -1, 0]), [3**39, -1, 1, 0, 1]),
        (np.int64([3]), np.uint64([2**63 + 1]), np.uint64([wrapped]).astype(np.int64)),
        (np.int32([3, -2]), np.int8([21, 31]), np.int64([3**21, -(2**31)]).astype(np.int32)),
    ]
    outputs = [model.Pow(given(base), given(exponent)) for base, exponent, _ in cases]
    model.check(device, *outputs, reference=known(*(np.array(y, base.dtype) for base, _, y in cases)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_whole_power_survives_truncation(device, dtype):
    model, roots = Builder(), np.arange(1, 41)
    bases = np.concatenate([roots**2, roots**2 + 1, roots**2 - 1, roots**4, roots**2, -roots, roots]).astype(dtype)
    exponents = np.repeat([0.5, 0.5, 0.5, 0.25, 1.5, 3, 2], len(roots)).astype(dtype)
    x, y = model.input(bases), model.input(exponents)
    powers = model.Pow(x, y), model.Pow(model.Abs(x), dtype(0.5)), model.Pow(model.Cast(x, to=7), y)
    model.check(device, *(model.Cast(power, to=7) for power in powers))


def test_no_attribute_draws_an_integer_through_a_float(device):
    model, large = Builder(), 2**60
    x, small = model.input(np.int64([large + 1, large, -large - 1, 2, -2, 0])), model.input(np.uint8([0, 1, 255]))
    cases = {
        model.Shrink(x, lambd=float(large)): np.int64([large + 1, 0, -large - 1, 0, 0, 0]),
        model.Shrink(x, lambd=1.5, bias=2.5): np.int64([large - 2, large - 3, -large + 2, 0, 0, 0]),
        model.Shrink(small, lambd=0.5, bias=0.5): np.uint8([0, 0, 254]),
        model.Shrink(small, lambd=300.0): np.uint8([0, 0, 0]),
    }
    model.check(device, *cases, reference=known(*cases.values()))


@pytest.mark.parametrize("dtype", [np.int8, np.int64, *(pytest.param(t, marks=pytest.mark.ci) for t in ("i4", "u8"))])
def test_the_compiler_folds_as_a_kernel_computes(device, dtype):
    model, limits = Builder(29), np.iinfo(dtype)
    ends = [limits.min, limits.min + 1, 0, 1, 3, limits.max - 1, limits.max, *([-1, -3] if limits.min else [])]
    a, b = (np.array(ends, dtype)[grid.ravel()] for grid in np.indices((len(ends),) * 2))

    def results(x, y):
        binary = [model.node(op_type, x, y) for op_type in ("Add", "Sub", "Mul", "Div", "Mod", "Max", "BitwiseXor")]
        shifts = [model.BitShift(x, y, direction=direction) for direction in ("LEFT", "RIGHT")]
        powers = [model.Pow(x, y)] if limits.min < -128 else []
        return *binary, *shifts, *powers, model.Mod(x, y, fmod=1), model.Abs(x), model.Sign(x)

    outputs = *results(model.input(a), model.input(b)), *results(a, b)
    found = gpu_session(model.proto(*outputs), device).run(None, model.feeds)
    np.testing.assert_array_equal(found[: len(found) // 2], found[len(found) // 2 :])
    np.testing.assert_array_equal(found[:3], [a + b, a - b, a * b])


def test_a_product_of_bytes_wraps_with_its_zero_points(device):
    """The second weights less their zero point just miss int8."""
    model, depth = Builder(), 34_000
    x = model.input(np.full((1, depth), 255, np.uint8))
    cases = [(0, 128), (255, 127), (255, 0)]
    outputs = [model.MatMulInteger(x, np.full((depth, 4), w, np.uint8), np.uint8(1), np.uint8(z)) for w, z in cases]
    expected = (np.full((1, 4), 254 * (w - z) * depth).astype(np.int32) for w, z in cases)
    model.check(device, *outputs, reference=known(*expected))
