"""Merges the products of one value with several weight matrices, such as attention's Q, K and V, into one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rocm_ep._compiler.operators.microsoft import MICROSOFT
from rocm_ep._compiler.simplify.editor import Editor, either_way, is_a, like
from rocm_ep._graph.model import Array, Node

_COLUMN_ALIGNMENT = 8  # so that each part can still be read in vectors
_PLAIN: dict[str, Any] = {"domain": "", "opset": 11}  # in which Split's sizes are an attribute
_BIAS_INPUT = 5  # of MatMulNBits
_VIEWS = ("Reshape", "Transpose", "Unsqueeze", "Split", "Slice", "Shape")
_TAKING_HEADS = (*_VIEWS, "Attention", "GroupQueryAttention", "MultiHeadAttention", "RotaryEmbedding")


@dataclass(frozen=True)
class _Product:
    nodes: tuple[Node, ...]  # the product, and the Add of its bias if it has one
    weights: tuple[Array | None, ...]  # for its later inputs, with a row for each column of the result
    bias: Array

    @property
    def form(self) -> object:
        """Equal for those that can be merged."""
        node = self.nodes[0]
        layouts = [None if array is None else (array.dtype, array.shape[1:]) for array in self.weights]
        return node.op_type, {**node.attributes, "N": None}, layouts


def merge_sibling_products(editor: Editor, node: Node) -> None:
    if editor.is_replaced(node) or (own := _product(editor, node)) is None:
        return
    x = node.inputs[0]
    found = (_product(editor, reader) for reader in editor.readers[x] if reader.inputs[:1] == (x,))
    products = [product for product in found if product is not None and product.form == own.form]
    if len(products) < 2:
        return
    weights = [_joined(node, parts) for parts in zip(*(product.weights for product in products), strict=True)]
    names = ["" if array is None else editor.new_constant(node.inputs[1], array) for array in weights]
    bias = np.concatenate([product.bias for product in products])
    merged, shifted = editor.new_name(node.outputs[0]), editor.new_name(node.outputs[0])
    for product in products:
        for old in product.nodes:
            editor.replace(old)
    attributes = {} if _is_plain(node) else {**node.attributes, "N": len(bias)}
    editor.replace(
        node,
        like(node, node.op_type, (x, *names), outputs=(merged,), attributes=attributes),
        like(node, "Add", (merged, editor.new_constant(node.inputs[1], bias)), outputs=(shifted,), **_PLAIN),
        like(
            node,
            "Split",
            (shifted,),
            outputs=tuple(product.nodes[-1].outputs[0] for product in products),
            attributes={"axis": -1, "split": tuple(len(product.bias) for product in products)},
            **_PLAIN,
        ),
    )


def _is_plain(node: Node) -> bool:
    return is_a(node, "MatMul") or is_a(node, "Gemm")


def _joined(node: Node, parts: Sequence[Array | None]) -> Array | None:
    arrays = [part for part in parts if part is not None]
    if not arrays:
        return None
    return np.concatenate([array.T for array in arrays], axis=1) if _is_plain(node) else np.concatenate(arrays)


def _product(editor: Editor, node: Node) -> _Product | None:
    """Only a product that is next split into heads: elementwise work after a merged one would need its own kernel."""
    product = _plain(editor, node) if _is_plain(node) else _quantized(editor, node)
    if product is None or len(product.bias) % _COLUMN_ALIGNMENT:
        return None
    has_bias = len(node.inputs) > (2 if _is_plain(node) else _BIAS_INPUT)
    addition = None if has_bias else editor.sole_reader(node.outputs[0])
    for _, name in either_way(addition) if addition and is_a(addition, "Add") else ():
        if addition and (bias := editor.constant(name)) is not None and bias.shape == product.bias.shape:
            product = _Product((node, addition), product.weights, bias)
    readers = editor.readers[_past_a_scale(editor, product.nodes[-1].outputs[0])]
    return product if readers and all(reader.op_type in _TAKING_HEADS for reader in readers) else None


def _past_a_scale(editor: Editor, name: str) -> str:
    """Whisper and BART scale their queries before splitting them, and attention takes that scale in."""
    scaling = editor.sole_reader(name)
    if scaling is None or not is_a(scaling, "Mul"):
        return name
    is_scale = any(x == name and editor.number(factor, name) is not None for x, factor in either_way(scaling))
    return scaling.outputs[0] if is_scale else name


def _plain(editor: Editor, node: Node) -> _Product | None:
    weights, given = editor.constant(node.inputs[1]), node.attributes
    is_scaled = (given.get("alpha", 1), given.get("beta", 1)) != (1, 1)
    if weights is None or weights.ndim != 2 or is_scaled or given.get("transA"):
        return None
    weights = weights if given.get("transB") else weights.T
    bias = editor.constant(node.inputs[2]) if any(node.inputs[2:]) else np.zeros(len(weights), weights.dtype)
    return None if bias is None or bias.shape != (len(weights),) else _Product((node,), (weights,), bias)


def _quantized(editor: Editor, node: Node) -> _Product | None:
    columns = node.attributes.get("N")
    if (node.domain, node.op_type) != (MICROSOFT, "MatMulNBits") or not isinstance(columns, int) or columns <= 0:
        return None
    names = (*node.inputs, *[""] * _BIAS_INPUT)[1 : _BIAS_INPUT + 1]
    codes, scales, zero_points, blocks_of_rows, bias = arrays = [editor.constant(name) for name in names]
    if any(name and (array is None or array.size % columns) for name, array in zip(names, arrays, strict=True)):
        return None
    if codes is None or scales is None or blocks_of_rows is not None or not codes.size:
        return None
    if bias is not None and bias.shape != (columns,):
        return None
    weights = tuple(None if array is None else array.reshape(columns, -1) for array in (codes, scales, zero_points))
    return _Product((node,), weights, np.zeros(columns, scales.dtype) if bias is None else bias)
