"""Recognises x / sqrt(mean(x^2) + epsilon), as a division or as a product with the reciprocal."""

from collections.abc import Iterator

from rocm_ep._compiler.operators.declaration import INTERNAL
from rocm_ep._compiler.simplify.editor import Editor, either_way, is_a, like
from rocm_ep._compiler.simplify.layer_norm import is_square
from rocm_ep._graph.model import Node


def recognise_rms_norm(editor: Editor, node: Node) -> None:
    for x, divisor in _quotients(editor, node):
        root = editor.producer(divisor, "Sqrt")
        addition = root and editor.producer(root.inputs[0], "Add")
        for mean_name, epsilon_name in either_way(addition) if addition else ():
            mean, epsilon = editor.reduction(mean_name, "ReduceMean"), editor.number(epsilon_name, x)
            if mean and epsilon is not None and is_square(editor, mean[0], x):
                attributes = {"axes": mean[1], "epsilon": epsilon, "centred": 0}
                editor.replace(node, like(node, "Standardize", (x,), domain=INTERNAL, attributes=attributes))


def _quotients(editor: Editor, node: Node) -> Iterator[tuple[str, str]]:
    if is_a(node, "Div"):
        yield node.inputs[0], node.inputs[1]
    for x, factor in either_way(node) if is_a(node, "Mul") else ():
        if reciprocal := editor.producer(factor, "Reciprocal"):
            yield x, reciprocal.inputs[0]
        elif (division := editor.producer(factor, "Div")) and editor.number(division.inputs[0], x) == 1:
            yield x, division.inputs[1]
