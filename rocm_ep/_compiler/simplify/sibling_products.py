"""Merges the products of one value with several weight matrices, such as attention's Q, K and V, into one."""

from dataclasses import dataclass

import numpy as np

from rocm_ep._compiler.simplify.editor import Editor, either_way, is_a, like
from rocm_ep._graph.model import Array, Node

_COLUMN_ALIGNMENT = 8  # so that each part can still be read in vectors
_OPSET_WITH_SPLIT_ATTRIBUTE = 11
_VIEWS = ("Reshape", "Transpose", "Unsqueeze", "Split", "Slice")


@dataclass(frozen=True)
class _Product:
    nodes: tuple[Node, ...]  # the MatMul, and the Add of its bias if it has one
    weights: Array
    bias: Array


def merge_sibling_products(editor: Editor, node: Node) -> None:
    if editor.is_replaced(node) or _product(editor, node) is None:
        return
    x = node.inputs[0]
    found = (_product(editor, reader) for reader in editor.readers[x] if reader.inputs[:1] == (x,))
    products = [product for product in found if product is not None]
    if len(products) < 2 or len({len(product.weights) for product in products}) > 1:
        return
    weights = editor.new_constant(node.inputs[1], np.concatenate([product.weights for product in products], axis=1))
    bias = editor.new_constant(node.inputs[1], np.concatenate([product.bias for product in products]))
    merged, shifted = editor.new_name(node.outputs[0]), editor.new_name(node.outputs[0])
    for product in products:
        for old in product.nodes:
            editor.replace(old)
    editor.replace(
        node,
        like(node, "MatMul", (x, weights), outputs=(merged,)),
        like(node, "Add", (merged, bias), outputs=(shifted,)),
        like(
            node,
            "Split",
            (shifted,),
            outputs=tuple(product.nodes[-1].outputs[0] for product in products),
            attributes={"axis": -1, "split": tuple(len(product.bias) for product in products)},
            opset=_OPSET_WITH_SPLIT_ATTRIBUTE,
        ),
    )


def _product(editor: Editor, node: Node) -> _Product | None:
    """Only a product that is next split into heads: elementwise work after a merged one would need its own kernel."""
    weights = editor.constant(node.inputs[1]) if is_a(node, "MatMul") else None
    if weights is None or weights.ndim != 2 or weights.shape[1] % _COLUMN_ALIGNMENT:
        return None
    product = _Product((node,), weights, np.zeros(weights.shape[1], weights.dtype))
    addition = editor.sole_reader(node.outputs[0])
    for _, name in either_way(addition) if addition and is_a(addition, "Add") else ():
        if addition and (bias := editor.constant(name)) is not None and bias.shape == product.bias.shape:
            product = _Product((node, addition), weights, bias)
    readers = editor.readers[product.nodes[-1].outputs[0]]
    return product if readers and all(reader.op_type in (*_VIEWS, "Shape") for reader in readers) else None
