"""Forms that the specification leaves out, and that we take because the CPU provider does."""

import numpy as np
import onnx
import pytest

import rocm_ep
from tests.support.microsoft import MicrosoftBuilder
from tests.support.operators import Builder, cpu_provider, gpu_session, known, noise
from tests.support.quantized import codes, scales

pytestmark = pytest.mark.host_code


def with_unknown_ranks(proto):
    """A reference: the CPU provider's kernels, for inputs that its shape inference would refuse."""
    bare = onnx.ModelProto()
    bare.CopyFrom(proto)
    for value in bare.graph.input:
        value.type.tensor_type.ClearField("shape")
    return cpu_provider(bare)


def test_an_axis_may_be_named_twice(device):
    model = Builder()
    x, axes = model.input(noise(2, 1, 3, 4), free=[0]), model.input(np.int64([2, -2]))
    outputs = [model.ReduceSum(x, [3, -1]), model.ReduceMean(x, [2, 2], keepdims=0), model.ReduceMean(x, axes)]
    outputs += model.Squeeze(x, [1, -3, 1, 1, 1]), model.MeanVarianceNormalization(x, axes=[3, 3])
    model.check(device, *outputs, also=[[noise(1, 1, 3, 4), np.int64([0, 3])]])


def test_axes_from_data_cannot_change_a_rank_by_repeating(device):
    model = Builder()
    y = model.ReduceSum(model.input(noise(2, 3, 4)), model.input(np.int64([0, 2])), keepdims=0)
    session = model.check(device, y)
    with pytest.raises(rocm_ep.Error, match="named twice"):
        session.run(None, model.feeds | {"x1": np.int64([2, -1])})


def test_a_scalar_has_one_axis(device):
    model = Builder()
    x = model.input(np.float32(-2.5))
    outputs = model.ReduceSum(x, [0]), model.ReduceMax(x, [-1], keepdims=0), model.ArgMax(x), model.NonZero(x)
    model.check(device, *outputs, also=[[np.zeros((), np.float32)]], reference=with_unknown_ranks)


def test_a_vector_is_a_row_of_a_gemm(device):
    model = MicrosoftBuilder()
    x, q = model.random(4), model.input(codes(4))
    model.check(
        device,
        model.Gemm(x, noise(4, 2)),
        model.Gemm(x, noise(1, 2), noise(2), transA=1),
        model.contrib("FusedGemm", x, noise(2, 4), transB=1, activation="Relu"),
        model.contrib("QGemm", q, scales(), codes(), codes(4, 2), scales(), codes()),
        reference=with_unknown_ranks,
    )


def test_the_factors_of_a_quantised_product_come_in_either_order(device):
    model = MicrosoftBuilder()
    # The product is square, so that only the values can tell its rows from its columns.
    q, x, weights = model.input(codes(2, 4, 5), free=[0]), model.random(4, 5), codes(5, 4)
    pairs = [((4,), ()), ((1, 4), (1,)), ((), (4, 1)), ((4,), (4, 1)), ((2, 4, 1), (1, 1, 4))]
    outputs = [model.contrib("MatMulIntegerToFloat", q, weights, scales(*a), scales(*b)) for a, b in pairs]
    outputs += (
        model.contrib("MatMulIntegerToFloat", q, weights, scales(), scales(4), None, None, noise(1, 1, 4)),
        model.contrib("MatMulIntegerToFloat", model.input(codes(5)), codes(2, 5, 4), scales(), scales(2, 1, 4)),
        model.contrib("DynamicQuantizeMatMul", x, weights, scales(4, 1)),
        model.contrib("DynamicQuantizeMatMul", x, weights, scales(4), None, noise(1, 4)),
    )
    model.check(device, *outputs)


def test_one_batch_of_data_may_serve_several_of_indices(device):
    model = Builder()
    x, indices = model.input(noise(1, 3, 4), free=[0]), model.input(np.int64([[1], [-1], [0], [2]]))
    others = [[noise(batch, 3, 4), model.feeds[indices]] for batch in (2, 4)]
    session = model.check(device, model.GatherND(x, indices, batch_dims=1), also=others)
    with pytest.raises(rocm_ep.Error, match="4 indices cannot be shared among 3"):
        session.run(None, model.feeds | {x: noise(3, 3, 4)})


def test_odd_shapes_and_values(device):
    model = Builder()
    x, nothing = model.input(noise(1, 3, 4), free=[2]), model.input(noise(0, 3), free=[0])
    model.check(
        device,
        model.Compress(x, np.array([[True, False, True]]), axis=1),
        model.MeanVarianceNormalization(x),
        model.Resize(x, None, np.float32([[1, 1, 2]])),
        model.STFT(model.input(noise(1, 8, 2)), 2, None, 4),
        model.ReduceMean(nothing, [0]),
    )


def test_a_size_is_inferred_beside_a_zero(device):
    model = Builder()
    y = model.Reshape(model.input(noise(0, 6), free=[0]), [-1, 0, 2], allowzero=1)
    model.check(device, y, reference=known(np.zeros((3, 0, 2), np.float32)))


def test_fast_gelu_broadcasts_its_bias(device):
    model = MicrosoftBuilder()
    model.check(device, model.contrib("FastGelu", model.random(2, 3, dtype=np.float16), noise(2, 1, dtype=np.float16)))


def test_old_versions(device):
    model = Builder(8)
    x = model.input(noise(2, 3, 4, 2), free=[0])
    options = {}, {"across_channels": 1}, {"normalize_variance": 0}
    model.check(device, model.Scale(x, scale=2.5), *(model.MeanVarianceNormalization(x, **each) for each in options))
    model = Builder(9)
    model.check(device, model.OneHot(model.input(np.int64([-1, 1, -4])), 3, np.float32([0, 1])))


def test_batch_normalization_once_gave_its_saved_statistics(device):
    model = Builder(9)
    x = model.Conv(model.input(noise(2, 3, 5), free=[0]), noise(3, 3, 1))
    parameters = (abs(noise(3, seed=seed)) for seed in range(4))
    model.check(device, *model.BatchNormalization(x, *parameters, momentum=0.7, outputs=5))


def test_layer_normalization_had_the_type_of_its_scale(device):
    model = Builder(13)
    x, half = model.input(noise(2, 8)), model.input(noise(3, 8, dtype=np.float16))
    model.check(
        device,
        model.LayerNormalization(x, noise(8, dtype=np.float16)),
        *model.LayerNormalization(half, noise(8), noise(8, seed=1), outputs=3),
    )


@pytest.mark.parametrize("kept", ["", "com.microsoft"])
def test_a_known_domain_need_not_be_imported(device, kept):
    def forgetful(proto):
        imports = [entry for entry in proto.opset_import if entry.domain == kept]
        proto.ClearField("opset_import")
        proto.opset_import.extend(imports)
        return gpu_session(proto, device)

    model = MicrosoftBuilder()
    model.check(device, model.Softmax(model.contrib("Gelu", model.random(2, 3, 4))), open_session=forgetful)


def test_resize_takes_a_roi_for_every_axis_and_loose_attributes(device):
    model, crop = Builder(), {"coordinate_transformation_mode": "tf_crop_and_resize", "mode": "linear"}
    image, roi = noise(1, 2, 4, 6), np.float32([0, 0, 0.2, 0.1, 1, 1, 0.8, 0.7])
    x = model.input(image)
    model.check(
        device,
        model.Resize(x, model.input(roi, free=True), None, [3, 5], axes=[3, 2], **crop),
        model.Resize(x, None, None, [[1, 2], [5, 5]]),
        model.Resize(x, None, np.float32([1, 1, 1.5, 0.6]), nearest_mode=""),
        also=[[image, np.float32([0.1, 0.3, 0.9, 0.6])]],
    )


def test_a_complex_signal_may_have_a_one_sided_transform(device):
    model = Builder(17)
    model.check(device, model.DFT(model.input(noise(2, 8, 2)), onesided=1), reference=with_unknown_ranks)


def test_roi_align_takes_its_mode_in_capitals(device):
    model = Builder()
    x, boxes = model.input(noise(1, 2, 4, 4)), np.float32([[0, 0.5, 3, 3]])
    model.check(device, *(model.RoiAlign(x, boxes, [0], mode=mode) for mode in ("AVG", "Max")))


def test_ngrams_may_have_spare_indexes(device):
    model = Builder()
    pool = {"ngram_counts": [0], "pool_int64s": [1, 2], "ngram_indexes": [1, 0, 3], "weights": [2.0, 3.0, 5.0]}
    lengths = {"min_gram_length": 1, "max_gram_length": 1, "max_skip_count": 0}
    model.check(device, model.TfIdfVectorizer(model.input(np.int32([1, 2, 2])), mode="TFIDF", **pool, **lengths))
