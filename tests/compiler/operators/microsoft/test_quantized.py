import ml_dtypes
import numpy as np
import pytest

import rocm_ep
from rocm_ep._base.targets import find_target
from rocm_ep._compiler.options import CompileOptions
from rocm_ep._compiler.pipeline import draft_plan
from rocm_ep._graph.load import load_model
from tests.support.microsoft import MicrosoftBuilder, computed_by
from tests.support.operators import gpu_session, noise
from tests.support.quantized import codes, scales


def n_bits(model, x, depth, bits, block, zero_points=None, *rest, dtype=np.float32, columns=24):
    blocks = -(-depth // block)
    weights = codes(columns, blocks, block * bits // 8), scales(columns, blocks, dtype=dtype)
    return model.contrib(
        "MatMulNBits", x, *weights, zero_points, *rest, K=depth, N=columns, bits=bits, block_size=block
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.full
def test_packed_weights(device, dtype):
    model = MicrosoftBuilder()
    x = model.random(2, 3, 72, dtype=dtype, free=[0, 1])
    model.check(
        device,
        n_bits(model, x, 72, 4, 32, dtype=dtype),
        n_bits(model, x, 72, 4, 32, codes(24 * 2), None, noise(24, dtype=dtype), dtype=dtype),
        n_bits(model, x, 72, 4, 16, 8 + noise(24, 5, dtype=dtype), dtype=dtype),
        n_bits(model, x, 72, 8, 64, codes(24, 2), dtype=dtype),
        n_bits(model, x, 72, 2, 16, codes(24, 2), dtype=dtype),
        also=[[noise(1, rows, 72, dtype=dtype)] for rows in (0, 1)],
    )


def test_rows_may_name_their_blocks(device):
    model = MicrosoftBuilder()
    blocks = model.input((codes(64) % 4).astype(np.int32))
    x = model.random(3, 64)

    def nibbles(packed):
        return np.stack([packed & 15, packed >> 4], -1).reshape(24, -1).astype(np.float32)

    # The CPU provider drops the zero points of a node that has g_idx, so it is no reference here.
    chosen = model.feeds[blocks]
    weights = (nibbles(codes(24, 4, 8)) - nibbles(codes(24, 2))[:, chosen]) * scales(24, 4)[:, chosen]
    y = n_bits(model, x, 64, 4, 16, codes(24, 2), blocks)
    session = model.check(device, y, reference=lambda proto: lambda feeds: [feeds[x] @ weights.T])
    with pytest.raises(rocm_ep.Error, match="g_idx names no block"):
        session.run(None, model.feeds | {blocks: np.full(64, 4, np.int32)})


def test_weights_stay_packed():
    model = MicrosoftBuilder()
    y = n_bits(model, model.random(1, 256, free=[0]), 256, 4, 32, columns=128)
    graph = load_model(model.proto(y).SerializeToString()).graph
    draft = draft_plan(graph, find_target("gfx1100"), CompileOptions(), complete=True)
    stored = {id(array): array.nbytes for array in draft.tables.weights.arrays}  # the variants share them
    assert sum(stored.values()) == 128 * (256 // 2 + 4 * 256 // 32)


def test_weights_of_the_wrong_size_are_named(device):
    model = MicrosoftBuilder()
    y = model.contrib("MatMulNBits", model.random(1, 32), codes(4, 1, 8), scales(4), K=32, N=4, block_size=32)
    with pytest.raises(rocm_ep.Error, match="B has 32 elements instead of 64"):
        gpu_session(model.proto(y), device).run(None, model.feeds)


@pytest.mark.full
def test_quantized_embeddings(device):
    model = MicrosoftBuilder()
    ids, int4 = model.input(np.int64([[0, 9, -1, 3]]), free=True), ml_dtypes.int4
    model.check(
        device,
        model.contrib("GatherBlockQuantized", codes(10, 24), ids, scales(10, 3), block_size=16),
        model.contrib("GatherBlockQuantized", codes(10, 24), ids, scales(10, 3), codes(10, 2), block_size=16),
        model.contrib(
            "GatherBlockQuantized",
            codes(20, 10, dtype=int4),
            ids,
            scales(2, 10),
            codes(2, 10, dtype=int4),
            block_size=16,
            gather_axis=1,
            quantize_axis=0,
        ),
        also=[[np.int64([[10], [-11]])]],
    )


@pytest.mark.full
def test_scaled_integer_products(device):
    model = MicrosoftBuilder()
    x, a, b = model.random(2, 3, 20, free=[0]), model.input(codes(4, 20), free=[0]), codes(20, 6)
    left, right = (a, scales(), np.uint8(90)), (b.T, scales(6), codes(6))
    bias = noise(6, dtype=np.int32) * 500
    model.check(
        device,
        model.contrib("DynamicQuantizeMatMul", x, b, scales(6), codes(6), noise(6)),
        model.contrib("MatMulIntegerToFloat", a, b, scales(), scales(6), np.uint8(90), codes(6)),
        model.contrib("QGemm", *left, *right, bias, transB=1, alpha=0.5),
        model.contrib("QGemm", *left, *right, bias, np.float32(0.1), np.uint8(128), transB=1),
    )


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.full
def test_qlinear_operators(device, dtype):
    model = MicrosoftBuilder()
    middle = 128 if dtype is np.uint8 else 0
    x = model.input(codes(2, 4, 5, 6, dtype=dtype), free=[0]), np.float32(0.0317), dtype(middle + 3)
    other = model.input(codes(2, 4, 5, 6, dtype=dtype, seed=1), free=[0]), np.float32(0.0213), dtype(middle - 7)
    result, fraction = (np.float32(0.0491), dtype(middle + 1)), (np.float32(1 / 256), dtype(middle - 128))
    model.check(
        device,
        *(model.contrib(name, *x, *other, *result) for name in ("QLinearAdd", "QLinearMul")),
        model.contrib("QLinearSigmoid", *x, *fraction),
        model.contrib("QLinearLeakyRelu", *x, *result, alpha=0.2),
        *(model.contrib("QLinearSoftmax", *x, *fraction, axis=2, opset=opset) for opset in (11, 13)),
        *(model.contrib("QLinearGlobalAveragePool", *x, *result, channels_last=last) for last in (0, 1)),
        model.contrib("QLinearAveragePool", *x, *result, kernel_shape=[3, 2], pads=[1, 0, 1, 1], channels_last=1),
        model.contrib("QLinearConcat", *result, *x, *other, axis=1),
        model.contrib("QLinearWhere", noise(5, 1) > 0, *x, *other, *result),
        model.contrib("QuantizeLinear", model.contrib("DequantizeLinear", *x), *result),
    )


@pytest.mark.parametrize(("direction", "count", "per_gate"), [("forward", 1, ()), ("bidirectional", 2, (24,))])
@pytest.mark.full
def test_quantized_lstm(device, direction, count, per_gate):
    model = MicrosoftBuilder()
    x, h = model.random(4, 2, 10, free=[0]), model.random(count, 2, 6)
    weights = codes(count, 10, 24), codes(count, 6, 24)
    parameters = scales(count, *per_gate, around=0.004), np.full((count, *per_gate), 120, np.uint8)
    outputs = model.contrib(
        "DynamicQuantizeLSTM",
        *(x, *weights, noise(count, 48), None, h, None, noise(count, 18)),
        *parameters * 2,
        hidden_size=6,
        direction=direction,
        outputs=3,
    )
    model.check(device, *outputs, also=[[noise(1, 2, 10), noise(count, 2, 6)]])


@pytest.mark.host_code
def test_the_weights_of_bitsandbytes(device):
    model, (columns, depth) = MicrosoftBuilder(), (7, 21)  # so that bytes and blocks straddle rows
    x = model.random(2, 3, depth, free=[0, 1])
    outputs = [
        model.contrib("MatMulBnb4", x, codes(74), scales(10), K=depth, N=columns, block_size=16, quant_type=kind)
        for kind in (0, 1)
    ]
    model.check(device, *outputs, also=[[noise(1, 1, depth)]])


@pytest.mark.host_code
def test_bitsandbytes_weights_that_are_not_transposed(device):
    model, options = MicrosoftBuilder(), {"K": 8, "N": 6, "block_size": 16, "quant_type": 1}
    x, weights = model.random(3, 6), (codes(24), scales(3))
    decoded = model.contrib("MatMulBnb4", np.eye(8, dtype=np.float32), *weights, **options)
    y = model.contrib("MatMulBnb4", x, *weights, transB=0, **options)
    model.check(device, y, reference=computed_by(model, model.Gemm(x, decoded, transB=1)))


@pytest.mark.host_code
@pytest.mark.parametrize("has_segments", [True, False])
def test_quantised_embeddings(device, has_segments):
    model = MicrosoftBuilder()
    words, mask = (
        model.input(np.int32([[3, 0, 8], [1, 1, 2]]), free=True),
        model.input(np.int32([[1, 1, 0], [1, 0, 0]])),
    )
    segments = mask if has_segments else None
    shapes = (9, 16), (4, 16), (2, 16) if has_segments else None, (16,), (16,)
    tables = [shape and codes(*shape, seed=i) for i, shape in enumerate(shapes)]
    steps = [shape and scales(around=0.01 * (i + 1)) for i, shape in enumerate(shapes)]
    zero_points = [shape and codes(seed=i) for i, shape in enumerate(shapes)]
    inputs = words, segments, *tables, mask, *steps, *zero_points
    model.check(device, *model.contrib("QEmbedLayerNormalization", *inputs, epsilon=1e-5, outputs=2))


@pytest.mark.host_code
def test_quantised_images_with_their_channels_last(device):
    model = MicrosoftBuilder()
    x = model.input(codes(1, 5, 6, 4), free=[1])
    weights = codes(3, 4, 2, 2), scales(3), np.uint8([128] * 3)
    inputs = x, scales(), codes(), *weights, scales(around=0.05), np.uint8(120), np.int32([900, -40, 0])
    model.check(
        device,
        model.contrib("QLinearConv", *inputs, channels_last=1, pads=[1, 0, 0, 1]),
        model.contrib("NhwcMaxPool", x, kernel_shape=[2, 3], strides=[2, 2], pads=[1, 1, 0, 0], ceil_mode=1),
    )


@pytest.mark.host_code
@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_ties_go_the_way_of_the_cpu_provider(device, dtype):
    model, odd = MicrosoftBuilder(), dtype(3)
    x, other = (model.input(codes(2, 16, 2, 4, dtype=dtype, seed=seed), free=[0]) for seed in (0, 1))
    half, two, rough = ((np.float32(scale), odd) for scale in (0.5, 2, 0.0317))
    model.check(
        device,
        model.contrib("QLinearAdd", x, *rough, other, *rough, 2 * rough[0], odd),
        model.contrib("QLinearMul", x, *half, dtype(7), *half, *two),
        model.contrib("QLinearAveragePool", x, *half, *half, kernel_shape=[2, 2]),
        model.contrib("QLinearAveragePool", x, *rough, *rough, kernel_shape=[2, 4]),
        *(model.contrib("QLinearGlobalAveragePool", x, *rough, *rough, channels_last=last) for last in (0, 1)),
    )


@pytest.mark.host_code
def test_a_quantised_softmax_has_a_whole_number_of_steps(device):
    model = MicrosoftBuilder()
    x = model.input(codes(20, 3)), np.float32(0.03), np.uint8(9)
    steps = np.float32(1 / 255), np.float32(0.0061), model.input(np.float32(1 / 255))
    model.check(device, *(model.contrib("QLinearSoftmax", *x, step, np.uint8(0), opset=13) for step in steps))


@pytest.mark.host_code
def test_weights_may_turn_out_to_be_empty(device):
    model, options = MicrosoftBuilder(), {"K": 24, "N": 3, "block_size": 16}
    x, full = model.random(2, 24, free=[0]), [codes(3, 2, 8), scales(3, 2), codes(3, 1)]
    weights = [model.input(array, free=True) for array in full]
    session = model.check(
        device,
        model.contrib("MatMulNBits", x, *weights, None, noise(3), **options),
        also=[
            [np.full((1, 24), np.nan, np.float32), *(array[:0] for array in full)],
            [noise(2, 24), codes(3, 0, 8), *full[1:]],
        ],
    )
    with pytest.raises(rocm_ep.Error, match="scales has 0 elements instead of 6"):
        session.run(None, model.feeds | {weights[1]: scales(0, 2)})


@pytest.mark.host_code
def test_steps_that_no_sequence_takes_are_not_quantised(device):
    model, x = MicrosoftBuilder(), noise(4, 2, 3)
    x[3] *= 30
    parameters = scales(2), np.full(2, 128, np.uint8)
    outputs = model.contrib(
        "DynamicQuantizeLSTM",
        *(model.input(x), codes(2, 3, 8), codes(2, 2, 8), None, model.input(np.int32([3, 3])), None, None, None),
        *parameters * 2,
        hidden_size=2,
        direction="bidirectional",
        outputs=3,
    )
    model.check(device, *outputs, also=[[x, np.int32([4, 4])]])
