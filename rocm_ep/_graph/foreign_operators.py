"""What the outputs are of operators that ONNX does not define, chiefly ONNX Runtime's com.microsoft domain."""

from onnx import TensorProto

from rocm_ep._graph.model import Node, ValueType
from rocm_ep._graph.value_types import tensor_type

_FLOAT, _INT32, _INT64 = (tensor_type(code, None) for code in (TensorProto.FLOAT, TensorProto.INT32, TensorProto.INT64))

# For each output, its type or the input that it has the type of. The last entry serves the outputs after it.
_OUTPUT_TYPES: dict[str, tuple[int | ValueType | None, ...]] = {
    "EmbedLayerNormalization": (2, _INT32, 2),
}

# The first output has the shape of the first input.
_SHAPE_KEEPING = frozenset(
    {
        "BiasAdd",
        "BiasGelu",
        "BiasSoftmax",
        "DequantizeLinear",
        "FastGelu",
        "Gelu",
        "GroupNorm",
        "LayerNormalization",
        "QLinearLeakyRelu",
        "QLinearSigmoid",
        "QLinearSoftmax",
        "QuantizeLinear",
        "QuickGelu",
        "RotaryEmbedding",
        "SimplifiedLayerNormalization",
        "SkipGroupNorm",
        "SkipLayerNormalization",
        "SkipSimplifiedLayerNormalization",
    }
)
_ONNX_RUNTIME_DOMAINS = ("", "com.microsoft")


def output_type(node: Node, position: int) -> str | ValueType | None:
    """An output's element type, or the name of a value that shares it. Failing a rule, that is the first input."""
    rules = _OUTPUT_TYPES.get(node.op_type, (0,)) if node.domain in _ONNX_RUNTIME_DOMAINS else (0,)
    rule = rules[min(position, len(rules) - 1)]
    if isinstance(rule, int):
        return (node.inputs[rule] or None) if rule < len(node.inputs) else None
    return rule


def keeps_shape(node: Node, position: int) -> bool:
    return position == 0 and node.domain in _ONNX_RUNTIME_DOMAINS and node.op_type in _SHAPE_KEEPING
