"""Recognises x * 0.5 * (1 + erf(x / sqrt(2))), with its three factors in any order."""

import itertools
import math

from rocm_ep._compiler.simplify.editor import Editor, either_way, is_a, like
from rocm_ep._graph.model import Node

_FIRST_OPSET_WITH_GELU = 20


def recognise_gelu(editor: Editor, node: Node) -> None:
    if not is_a(node, "Mul"):
        return
    for outer, rest in either_way(node):
        if inner := editor.producer(rest, "Mul"):
            for x, half, step in itertools.permutations((outer, *inner.inputs)):
                if editor.number(half, x) == 0.5 and _is_step(editor, step, x):
                    editor.replace(node, like(node, "Gelu", (x,), opset=_FIRST_OPSET_WITH_GELU))


def _is_step(editor: Editor, name: str, x: str) -> bool:
    """Whether `name` is 1 + erf(x / sqrt(2))."""
    addition = editor.producer(name, "Add")
    for term, one in either_way(addition) if addition else ():
        if (erf := editor.producer(term, "Erf")) and editor.number(one, x) == 1:
            if quotient := editor.producer(erf.inputs[0], "Div"):
                return quotient.inputs[0] == x and editor.is_near(quotient.inputs[1], x, math.sqrt(2))
            if product := editor.producer(erf.inputs[0], "Mul"):
                return any(a == x and editor.is_near(b, x, math.sqrt(0.5)) for a, b in either_way(product))
    return False
