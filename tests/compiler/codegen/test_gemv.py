"""Products of a few rows, and of packed weights at any size, against NumPy in float64."""

import ml_dtypes
import numpy as np
import pytest

from rocm_ep._toolchain.build import build_kernels
from rocm_ep._tools.kernel_report.disassembly import disassemble
from rocm_ep._tools.kernel_report.instructions import global_loads
from rocm_ep._tools.kernel_report.loops import outer_loops
from rocm_ep._tools.kernel_report.report import report_on_kernels
from tests.support.compilers import require_target
from tests.support.operators import Builder, in_float32, known, noise
from tests.support.stages import draft

MICROSOFT = "com.microsoft"
full = pytest.mark.full


def packed(codes, bits):
    if bits == 8:
        return codes.astype(np.uint8)
    codes = np.pad(codes, ((0, 0), (0, codes.shape[1] % 2)))
    return (codes[:, ::2] | codes[:, 1::2] << 4).astype(np.uint8)


def quantized_product(model, x, depth, columns, dtype, *, bits=4, block=32, zeros=None, seed=0, **attributes):
    """The node, and its weights as (depth, columns)."""
    rng, blocks = np.random.default_rng(seed), -(-depth // block)
    codes = rng.integers(0, 1 << bits, (columns, blocks * block))
    scales = (rng.uniform(-2, 2, (columns, blocks)) / (1 << bits) / depth**0.5).astype(dtype)
    zero_points, stored = np.full((columns, blocks), 1 << (bits - 1)), None
    if zeros == "packed":
        stored = packed(zero_points := rng.integers(0, 1 << bits, zero_points.shape), bits)
    elif zeros == "real":
        stored = zero_points = rng.uniform(-3, (1 << bits) + 3, zero_points.shape).astype(dtype)
    weights = (codes - zero_points.astype(float).repeat(block, 1)) * scales.repeat(block, 1)
    inputs = (packed(codes, bits).reshape(columns, blocks, -1), scales, *([] if stored is None else [stored]))
    sizes = {"K": depth, "N": columns, "bits": bits, "block_size": block}
    return model.MatMulNBits(x, *inputs, domain=MICROSOFT, **sizes, **attributes), weights[:, :depth].T


@pytest.mark.parametrize(
    ("dtype", "bits", "block", "zeros", "rows"),
    [
        (np.float16, 4, 32, "packed", 2),
        *(
            pytest.param(dtype, bits, block, zeros, rows, marks=full)
            for dtype in (np.float16, np.float32)
            for bits, block, zeros in (
                (4, 16, None),
                (4, 128, "packed"),
                (4, 32, "real"),
                (8, 32, None),
                (8, 64, "packed"),
                (8, 16, "real"),
            )
            for rows in (1, 37)
        ),
    ],
)
def test_every_form_of_packed_weights(device, dtype, bits, block, zeros, rows):
    model, x = Builder(), noise(rows, 416, dtype=dtype)
    y, weights = quantized_product(model, model.input(x), 416, 43, dtype, bits=bits, block=block, zeros=zeros)
    model.check(device, y, reference=known((x @ weights).astype(dtype)))


@full
@pytest.mark.parametrize("rows", [1, 9])
def test_large_activations_neither_overflow_nor_cancel(device, rows):
    """Most weights are their zero point, and meet the largest float16."""
    x = np.full((rows, 64), 65504, np.float16)
    x[:, ::16] = noise(rows, 4) / 100
    codes = np.full((16, 64), 8)
    codes[:8, ::16], codes[8:] = np.arange(32).reshape(8, 4) % 16, 15
    scales = np.array([1] * 16 + [2.0**-10] * 16, np.float16)
    model = Builder()
    y = model.MatMulNBits(model.input(x), packed(codes, 4), scales, K=64, N=16, block_size=32, domain=MICROSOFT)
    expected = (x.astype(float) @ ((codes - 8) * scales.reshape(16, 2).repeat(32, 1)).T).astype(np.float16)
    model.check(device, *model.Split(y, [8, 8], axis=1, outputs=2), reference=known(*np.split(expected, 2, 1)))


@full
@pytest.mark.parametrize(("dtype", "zeros"), [(np.float16, None), (np.float32, "packed")])
def test_accuracy_level_4_rounds_a_few_rows_to_bytes(device, dtype, zeros):
    """Each block has a size of its own. One is all zeros, and NaN stays NaN."""
    blocks = (noise(3, 13, 32) * np.geomspace(1, 900, 13)[:, None]).astype(dtype)
    blocks[0, 2], blocks[2, 0, 5] = 0, np.nan
    model, wide = Builder(), blocks.astype(np.float32)
    x = model.input(blocks.reshape(3, -1))
    y, weights = quantized_product(model, x, 416, 43, dtype, zeros=zeros, accuracy_level=4)
    peaks = np.maximum(abs(wide).max(-1, keepdims=True), np.float32(1e-30))
    rounded = np.rint(wide * (127 / peaks)) * peaks / 127
    model.check(device, y, reference=known((rounded.reshape(3, -1) @ weights).astype(dtype)))


@full
@pytest.mark.parametrize("quantized", [False, True])
def test_a_row_that_is_longer_than_lds_holds(device, quantized):
    model, x = Builder(), noise(2, 2 * 8192 + 96, dtype=np.float16)
    if quantized:
        y, weights = quantized_product(model, model.input(x), x.shape[1], 5, np.float16)
    else:
        y = model.MatMul(model.input(x), weights := noise(x.shape[1], 5, dtype=np.float16))
    model.check(device, y, reference=known((x.astype(float) @ weights).astype(np.float16)))


@pytest.mark.parametrize("code", [ml_dtypes.int4, ml_dtypes.uint4, np.int8])
def test_dequantized_blocks_stay_packed(code):
    model = Builder()
    codes, zero_points = (abs(noise(rows, 64, dtype=np.int8)).astype(code) for rows in (256, 8))
    weights = model.DequantizeLinear(codes, noise(8, 64, dtype=np.float16), zero_points, axis=0, block_size=32)
    drafted = draft(model.proto(model.MatMul(model.input(noise(1, 256, dtype=np.float16), free=[0]), weights)))
    held = {id(array): array.nbytes for array in drafted.tables.weights.arrays}
    assert sum(held.values()) == codes.size * ml_dtypes.iinfo(code).bits // 8 + 3 * zero_points.size


@full
@pytest.mark.parametrize("code", [ml_dtypes.int4, ml_dtypes.uint4, np.int8])
@pytest.mark.parametrize("axis", [0, 1])
def test_dequantized_blocks(device, code, axis):
    model, limits, rng = Builder(), ml_dtypes.iinfo(code), np.random.default_rng(0)
    blocks = (2, 96) if axis == 0 else (64, 3)
    codes, zero_points = (rng.integers(limits.min, limits.max + 1, size).astype(code) for size in ((64, 96), blocks))
    weights = model.DequantizeLinear(codes, noise(*blocks), zero_points, axis=axis, block_size=32)
    model.check(device, model.MatMul(model.input(noise(1, 64), free=[0]), weights), also=[[noise(20, 64)]])


def decoder_layer(model, stream, dtype, *, quantized, centred=False):
    """Attention's place is taken by elementwise work on heads."""

    def product(x, depth, columns):
        if quantized:
            return quantized_product(model, x, depth, columns, dtype, seed=len(model.nodes))[0]
        return model.MatMul(x, noise(depth, columns, dtype=dtype, seed=len(model.nodes)) / dtype(depth**0.5))

    gains = [noise(64, dtype=dtype, seed=seed) for seed in range(3)]
    x = (
        model.LayerNormalization(stream, *gains[:2])
        if centred
        else model.SimplifiedLayerNormalization(stream, gains[0])
    )
    q, k, v = (model.Reshape(product(x, 64, 32), [0, 2, 16]) for _ in range(3))
    attended = product(model.Reshape(model.Add(model.Mul(q, k), v), [0, 32]), 32, 64)
    stream, attended = (model.Unsqueeze(part, [0]) for part in (stream, attended))
    x, _, _, stream = model.SkipSimplifiedLayerNormalization(stream, attended, gains[2], domain=MICROSOFT, outputs=4)
    model.nodes[-1].output[1:3] = "", ""
    gate, up = product(x, 64, 96), product(x, 64, 96)
    return model.Add(stream, product(model.Mul(model.Mul(gate, model.Sigmoid(gate)), up), 96, 64))


@pytest.mark.parametrize("quantized", [False, True])
def test_a_token_takes_four_products_and_no_norm(quantized):
    model = Builder()
    y = decoder_layer(model, model.input(noise(1, 64, dtype=np.float16)), np.float16, quantized=quantized)
    launched = [source.symbol.partition("_")[0] for source in draft(model.proto(y)).sources]
    assert sorted(launched) == ["gemv"] * 4 + ["pointwise"]


@full
def test_the_general_variant_of_a_layer(device):
    """Its offsets have 64 bits. The two inputs broadcast, which the first variant does not expect."""
    model, dtype = Builder(), np.float16
    x = model.Add(*(model.input(noise(rows, 64, dtype=dtype), free=[0]) for rows in (1, 2)))
    y = decoder_layer(model, x, dtype, quantized=True)
    model.check(device, y, also=[[noise(rows, 64, dtype=dtype) for rows in (1, 9)]], reference=in_float32)


def test_tiles_and_gemvs_share_their_packed_weights():
    model = Builder()
    x = model.input(noise(1, 64), free=[0])
    y = model.Mul(*(model.MatMul(x, noise(64, 32, seed=seed)) for seed in range(2)))
    assert len(draft(model.proto(y)).tables.weights.arrays) == 2


@full
@pytest.mark.parametrize(("dtype", "options"), [(np.float16, {}), (np.float32, {}), (np.float32, {"fp16_enable": 1})])
@pytest.mark.parametrize(("quantized", "centred"), [(False, True), (True, False)])
def test_a_layer_is_right_for_tokens_and_for_prompts(device, dtype, options, quantized, centred):
    model = Builder()
    x = model.input(noise(1, 64, dtype=dtype), free=[0])
    y = decoder_layer(model, x, dtype, quantized=quantized, centred=centred)
    others = [[noise(rows, 64, dtype=dtype)] for rows in (4, 5, 0)]
    model.check(device, y, also=others, reference=in_float32, **options)


@full
def test_quantized_siblings_are_merged_where_they_have_one_form(device):
    model, x = Builder(), noise(2, 64)
    source, outputs, expected = model.input(x), [], []
    for seed, (columns, zeros) in enumerate(((16, "packed"), (8, "packed"), (8, "real"))):
        y, weights = quantized_product(model, source, 64, columns, np.float32, zeros=zeros, seed=seed)
        bias = noise(columns, seed=seed)
        if seed:
            model.nodes[-1].input.extend(["", model._name(bias)])
        outputs.append(model.Reshape(y if seed else model.Add(y, bias), [2, -1, 4]))
        expected.append((x @ weights + bias).astype(np.float32).reshape(2, -1, 4))
    model.check(device, *outputs, reference=known(*expected))
    assert [node.attributes["N"] for node in draft(model.proto(*outputs)).graph.nodes if node.domain] == [24, 8]


@full
@pytest.mark.parametrize("arch", ["gfx90c", "gfx942", "gfx1030", "gfx1100", "gfx1201"])
def test_the_widest_gemvs_do_not_spill(arch):
    model, outputs = Builder(), []
    for dtype, level, zeros in ((np.float16, 0, np.uint8), (np.float32, 4, np.uint8), (np.float32, 0, np.float32)):
        x = model.LayerNormalization(model.input(noise(1, 8192, dtype=dtype)), *[noise(8192, dtype=dtype)] * 2)
        sizes = {"K": 8192, "N": 2048, "block_size": 32, "accuracy_level": level, "domain": MICROSOFT}
        tables = np.zeros((2048, 256), dtype), np.zeros((2048, 128 if zeros == np.uint8 else 256), zeros)
        outputs.append(
            model.Mul(*(model.MatMulNBits(x, np.full((2048, 256, 16), i, np.uint8), *tables, **sizes) for i in (0, 1)))
        )
    rows = report_on_kernels(list(draft(model.proto(*outputs), arch).tables.kernels), require_target(arch))
    assert [(row.skeleton[:4], row.vector_spills, row.scratch_bytes) for row in rows] == [("Gemv", 0, 0)] * 3


@full
def test_a_norm_or_a_gate_that_something_else_reads_is_still_stored(device):
    model = Builder()
    x = model.SimplifiedLayerNormalization(model.input(noise(1, 64)), noise(64))
    gate, up = (model.MatMul(x, noise(64, 24, seed=seed)) for seed in range(2))
    model.check(device, model.Mul(gate, up), model.ReduceMax(gate), model.ReduceMax(x))


@full
def test_a_gate_that_is_read_in_another_order_is_not_merged(device):
    model = Builder()
    x = model.input(noise(3, 64))
    gate, up = (model.MatMul(x, noise(64, 3, seed=seed)) for seed in range(2))
    model.check(device, model.Mul(model.Transpose(gate), up))


@pytest.mark.parametrize("has_zero_points", [False, pytest.param(True, marks=full)])
@pytest.mark.parametrize("arch", ["gfx1100", *(pytest.param(a, marks=full) for a in ("gfx942", "gfx1030", "gfx1201"))])
@pytest.mark.ci
def test_hiprtcs_4_bit_gemv_takes_two_instructions_a_weight(arch, has_zero_points):
    """In its main loop, with the loads."""
    model, target = Builder(), require_target(arch)
    weights = [np.zeros((8192, 256, 16), np.uint8), np.zeros((8192, 256), np.float16)]
    weights += [np.zeros((8192, 128), np.uint8)] * has_zero_points
    x = model.input(noise(1, 8192, dtype=np.float16))
    y = model.MatMulNBits(x, *weights, K=8192, N=8192, block_size=32, domain=MICROSOFT)
    (source,) = draft(model.proto(y), arch).sources
    listing = disassemble(build_kernels([source], target).images[0])[source.symbol]
    step = [listing[position] for position in max(outer_loops(listing), key=len)]
    multiplied = 2 * sum(line.count("dot2") for line in step)
    assert 32 * global_loads(step)[16] == multiplied > 0
    assert sum(line.startswith("v_") for line in step) <= 2 * multiplied
