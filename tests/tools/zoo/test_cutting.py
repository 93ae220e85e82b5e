import numpy as np
import onnx.parser
import onnxruntime

from rocm_ep._tools.zoo.cutting import computed_tensors, cut, expose


def test_each_piece_reads_the_given_value_and_still_gives_its_own():
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        g (float[n] x) => (float[n] y) <float one = {1}> {
            two = Add(one, one)
            size = Shape(x)
            twos = Expand(two, size)
            doubled = Mul(x, twos)
            y = Floor(doubled)
        }
    """)
    assert computed_tensors(model) == ["doubled", "y"]
    expose(model, ["doubled", "y"])
    given = cut(model, {"doubled": np.float32([7.5]), "y": np.float32([0])})
    outputs = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": np.float32([1]), **given})
    assert [output.tolist() for output in outputs] == [[7], [2]]
