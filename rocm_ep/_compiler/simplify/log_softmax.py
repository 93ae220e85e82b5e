"""Recognises s - log(sum(exp(s))), where s = x - max(x). One kernel is faster, and loses fewer digits."""

from rocm_ep._compiler.simplify.editor import Editor, is_a, like
from rocm_ep._graph.model import Node

_OPSET_WITH_ONE_AXIS = 13


def recognise_log_softmax(editor: Editor, node: Node) -> None:
    if not is_a(node, "Sub"):
        return
    shifted = node.inputs[0]
    subtraction, logarithm = editor.producer(shifted, "Sub"), editor.producer(node.inputs[1], "Log")
    if subtraction is None or logarithm is None:
        return
    x, peak = subtraction.inputs[0], editor.reduction(subtraction.inputs[1], "ReduceMax")
    total = editor.reduction(logarithm.inputs[0], "ReduceSum")
    power = total and editor.producer(total[0], "Exp")
    if total and power and power.inputs == (shifted,) and peak == (x, total[1]) and len(total[1]) == 1:
        editor.replace(
            node, like(node, "LogSoftmax", (x,), attributes={"axis": total[1][0]}, opset=_OPSET_WITH_ONE_AXIS)
        )
