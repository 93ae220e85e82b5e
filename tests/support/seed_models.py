"""A small ONNX model for each family of kernels, from which wrong ones are made."""

from dataclasses import dataclass

import numpy as np
import onnx
import onnx.parser

from rocm_ep._graph.model import Array
from rocm_ep._graph.value_types import read_type

_HEADER = '<ir_version: 10, opset_import: ["": 21]> family '


@dataclass(frozen=True)
class Family:
    name: str
    text: str  # in ONNX's text format. An input whose name starts with w is a weight.

    def build(self) -> tuple[onnx.ModelProto, dict[str, Array]]:
        """The model, and its feeds."""
        model = onnx.parser.parse_model(_HEADER + self.text)
        random, feeds = np.random.default_rng(0), {}
        for value in list(model.graph.input):
            known = read_type(value.type)
            shape = [size for size in known.shape or () if isinstance(size, int)]
            is_real = known.dtype is not None and known.dtype.kind == "f"
            array = (random.standard_normal(shape) if is_real else random.integers(0, 16, shape)).astype(known.dtype)
            if value.name.startswith("w"):
                model.graph.input.remove(value)
                model.graph.initializer.append(onnx.numpy_helper.from_array(array, value.name))
            else:
                feeds[value.name] = array
        return model, feeds


FAMILIES = (
    Family(
        "elementwise",
        """(float[33, 130] x, float[130] w, int64[40] i) => (float[130, 33] y, float[40, 130] z, int64[40] r) {
            a = Add(x, w)  b = Erf(a)  c = Exp(b)  d = Tanh(c)  y = Transpose(d)
            z = Gather(x, i)
            three = Constant<value_int = 3>()  r = Mod(i, three)
        }""",
    ),
    Family(
        "reduction",
        """(float[37, 2100] x) => (float[1, 2100] y, float[1, 1] z, int64[37, 1] i) {
            first = Constant<value_ints = [0]>()  y = ReduceSum(x, first)
            z = ReduceL2(x)
            i = ArgMax<axis = 1>(x)
        }""",
    ),
    Family(
        "normalisation",
        """(float[37, 384] x, float[384] w, float[3, 5001] v) => (float[37, 384] y, float[3, 5001] z) {
            y = LayerNormalization(x, w)
            z = Softmax(v)
        }""",
    ),
    Family(
        "matrix product",
        """(float[150, 104] x, float[104, 136] w, float[2, 136, 17] v) => (float[2, 150, 17] y) {
            a = MatMul(x, w)  b = Relu(a)  y = MatMul(b, v)
        }""",
    ),
    Family("few rows", "(float[2, 104] x, float[24, 104] w) => (float[2, 24] y) { y = Gemm<transB = 1>(x, w) }"),
    Family(
        "integer product",
        """(uint8[70, 96] x, uint8[96, 40] w) => (int32[70, 40] y) {
            zero = Constant<value = uint8 {7}>()  y = MatMulInteger(x, w, zero)
        }""",
    ),
    Family(
        "convolution",
        """(float[1, 3, 29, 31] x, float[24, 3, 3, 3] w1, float[40, 24, 3, 3] w2) => (float[1, 40, 15, 16] y) {
            a = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(x, w1)  b = Relu(a)  y = Conv<pads = [1, 1, 1, 1]>(b, w2)
        }""",
    ),
    Family(
        "depthwise, pooling",
        """(float[1, 24, 19, 21] x, float[24, 1, 3, 3] w) => (float[1, 24, 9, 10] y) {
            a = Conv<pads = [1, 1, 1, 1], group = 24>(x, w)  y = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(a)
        }""",
    ),
    Family(
        "attention",
        """(float[2, 70, 32] q, float[2, 70, 32] k, float[2, 70, 32] v) => (float[2, 70, 32] y) {
            scale = Constant<value_float = 0.2>()
            t = Transpose<perm = [0, 2, 1]>(k)  s = MatMul(q, t)  m = Mul(s, scale)  p = Softmax(m)  y = MatMul(p, v)
        }""",
    ),
    Family(
        "scan, compaction",
        """(float[3, 3000] x) => (float[3, 3000] y, int64[2, n] i) {
            last = Constant<value_int = 1>()  y = CumSum(x, last)
            r = Relu(x)  i = NonZero(r)
        }""",
    ),
    Family(
        "sorting",
        """(float[3, 700] x) => (float[3, 20] y, int64[3, 20] i) {
            k = Constant<value_ints = [20]>()  y, i = TopK(x, k)
        }""",
    ),
    Family(
        "scatter",
        """(float[16, 5] x, int64[90, 5] i, float[90, 5] u) => (float[16, 5] y, float[16, 5] z) {
            y = ScatterElements<reduction = "add">(x, i, u)
            rows = Constant<value = int64[2, 1] {9, 4}>()  two = Constant<value_ints = [1, 2]>()
            picked = Gather(u, two)  z = ScatterND(x, rows, picked)
        }""",
    ),
    Family(
        "box suppression",
        """(float[1, 150, 4] boxes, float[1, 2, 150] scores) => (int64[n, 3] y) {
            most = Constant<value_ints = [30]>()  overlap = Constant<value_floats = [0.3]>()
            y = NonMaxSuppression(boxes, scores, most, overlap)
        }""",
    ),
    Family(
        "recurrence",
        """(float[5, 2, 8] x, float[1, 32, 8] w, float[1, 32, 8] wr) => (float[5, 1, 2, 8] y) {
            y = LSTM<hidden_size = 8>(x, w, wr)
        }""",
    ),
    Family(
        "random numbers",
        """(float[512, 512] x) => (float[1, 1] y) { u = RandomUniformLike(x)  y = ReduceL2(u) }""",
    ),
)
