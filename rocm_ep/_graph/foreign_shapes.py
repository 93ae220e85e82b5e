"""The shapes, or at least the ranks, of the outputs of operators that ONNX has no inference for.

Each is told to the inference as a template: a value that standard operators make, of that shape and of any type.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from onnx import GraphProto, TensorProto, helper

from rocm_ep._graph.custom_operators import find_custom
from rocm_ep._graph.custom_shapes import TensorRule
from rocm_ep._graph.foreign_operators import KNOWN_DOMAINS
from rocm_ep._graph.model import Node

ANY_SHAPE = "#any shape"  # an int64 tensor of which nothing else is known


@dataclass(frozen=True)
class _ShapeOf:
    position: int


@dataclass(frozen=True)
class _RankOf:
    """The rank of one input, or of a standard operator's result on several."""

    positions: tuple[int, ...]
    op_type: str = "Identity"


_SAME_SHAPE, _SAME_RANK, _PRODUCT = _ShapeOf(0), _RankOf((0,)), _RankOf((0, 1), "MatMul")

# A rule for each output. A number is a rank.
_RULES: dict[tuple[_ShapeOf | _RankOf | int, ...], str] = {
    (_SAME_SHAPE,): """
        BiasAdd BiasGelu BiasSoftmax DequantizeLinear FastGelu GatedAdd GatedRMSNorm Gelu GroupNorm GroupNormalization
        Imputer Inverse MRotaryEmbedding Normalizer QLinearLeakyRelu QLinearSigmoid QLinearSoftmax QuantizeLinear
        QuickGelu RotaryEmbedding Scale Scaler Trilu""",
    (_SAME_RANK,): """
        BiasSplitGelu ConvTransposeWithDynamicPads FusedConv MatMulBnb4 MatMulNBits NhwcConv NhwcFusedConv NhwcMaxPool
        QLinearAveragePool QLinearConv QLinearGlobalAveragePool""",
    (_PRODUCT,): "DynamicQuantizeMatMul FusedMatMul GemmFastGelu MatMulIntegerToFloat TransposeMatMul",
    (_SAME_SHAPE, _SAME_SHAPE): "BiasDropout LinearAttentionGate SkipGroupNorm",
    (_SAME_SHAPE, _RankOf((3,))): "CausalConvWithState",
    (3, _RankOf((3,))): "LinearAttention",
    (_RankOf((2,)), 4): "GatedDeltaNet",
    (_SAME_SHAPE, _SAME_RANK, _SAME_RANK): "LayerNormalization SimplifiedLayerNormalization",
    (_SAME_SHAPE, _SAME_RANK, _SAME_RANK, _SAME_SHAPE): "SkipLayerNormalization SkipSimplifiedLayerNormalization",
    (_RankOf((0, 1), "Add"),): "ComplexMul ComplexMulConj",
    (_RankOf((0, 3), "Add"),): "QLinearAdd QLinearMul",
    (_RankOf((0, 1, 4), "Sum"),): "QLinearWhere",
    (_RankOf((0, 1), "Gather"),): "GatherBlockQuantized",
    (_RankOf((2,)),): "QLinearConcat",
    (1,): "Range",
    (2,): "CDist FusedGemm PackedAttention PackedMultiHeadAttention QGemm",
    (3,): "RestorePadding",
    (4,): "GatedRelativePositionBias GridSample RelativePositionBias",
    (2, 2, 1, 1): "RemovePadding",
    (3, 5): "Attention QAttention",
    (3, 1, 3): "EmbedLayerNormalization QEmbedLayerNormalization",
    (4, 3, 3): "DynamicQuantizeLSTM",
    (3, 4, 4, 4): "GroupQueryAttention MultiHeadAttention",
}
_RULES_BY_NAME = {name: rules for rules, names in _RULES.items() for name in names.split()}


def _rules_of(node: Node) -> Sequence[_ShapeOf | _RankOf | int | None]:
    if custom := find_custom(node):
        return [_custom_rule(custom.inputs, output) for output in custom.outputs]
    return _RULES_BY_NAME.get(node.op_type, ()) if node.domain in KNOWN_DOMAINS else ()


def _custom_rule(inputs: Sequence[TensorRule], output: TensorRule) -> _ShapeOf | _RankOf | int | None:
    for position, rule in enumerate(inputs):
        if rule.axes == output.axes:
            return _ShapeOf(position)
    if output.star is None:
        return len(output.axes)
    alike = (i for i, rule in enumerate(inputs) if (rule.star, len(rule.axes)) == (output.star, len(output.axes)))
    return next((_RankOf((position,)) for position in alike), None)


def write_template(node: Node, output: int, proto: GraphProto) -> str | None:
    """The name of a value with the output's shape, as far as that is known. None where not even its rank is."""
    rules = _rules_of(node)
    if output >= len(rules) or (rule := rules[output]) is None:
        return None
    name = f"#template of {node.outputs[output]}"
    if isinstance(rule, int):
        proto.value_info.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, [None] * rule))
        return name
    positions = (rule.position,) if isinstance(rule, _ShapeOf) else rule.positions
    inputs = [node.inputs[position] if position < len(node.inputs) else "" for position in positions]
    if not all(inputs):
        return None
    if isinstance(rule, _ShapeOf):
        return inputs[0]
    # Tiling by unknown counts forgets the sizes, and keeps the rank.
    tiled = [f"{name} {i}" for i in range(len(inputs))]
    for source, result in zip(inputs, tiled, strict=True):
        proto.node.add(op_type="Tile", input=(source, ANY_SHAPE), output=(result,))
    proto.node.add(op_type=rule.op_type, input=tiled, output=(name,))
    return name
