import numpy as np
import pytest
from onnx import defs

import rocm_ep
from tests.support.operators import Builder, gpu_session, noise, onnx_reference
from tests.support.quantized import codes

# Each format's elements and bytes in a block, from the table in the operator's specification.
ROWS = (line.split("|") for line in defs.get_schema("DequantizePacked").doc.splitlines() if line.startswith("| gguf:"))
FORMATS = {row[1].strip(): (int(row[3]), int(row[4])) for row in ROWS}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.full
def test_every_format_decodes_any_bytes_exactly(device):
    model, outputs = Builder(29), []
    for name, (elements, size) in FORMATS.items():
        rows = 4096 // elements * 2
        outputs.append(
            model.DequantizePacked(model.input(codes(rows * size)), format=name, shape=[rows // 2, 2 * elements])
        )
    proto = model.proto(*outputs)
    results = gpu_session(proto, device).run(None, model.feeds), onnx_reference(proto)(model.feeds)
    assert len(FORMATS) >= 27
    for name, actual, expected in zip(FORMATS, *results, strict=True):
        np.testing.assert_array_equal(actual, expected, name)


def test_constant_weights_are_decoded_inside_the_product(device):
    blocks = codes(24 * 2, 18)
    blocks[:, :2] = noise(48, 1, dtype=np.float16).view(np.uint8)
    model = Builder(29)
    w = model.DequantizePacked(blocks.reshape(-1), format="gguf:q4_0", shape=[24, 64])
    y = model.Gemm(model.input(noise(3, 64)), w, transB=1)
    assert model.check(device, y, reference=onnx_reference).get_stats()["launches"] == 1


def test_a_short_payload_is_refused(device):
    model = Builder(29)
    y = model.DequantizePacked(model.input(codes(17), free=True), format="gguf:q4_0", shape=[32])
    with pytest.raises(rocm_ep.Error, match="the payload has size 17 instead of 18"):
        gpu_session(model.proto(y), device).run(None, model.feeds)
