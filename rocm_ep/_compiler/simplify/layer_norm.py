"""Recognises (x - mean(x)) / sqrt(mean((x - mean(x))^2) + epsilon). The scale and bias then fuse by themselves."""

from rocm_ep._compiler.operators.declaration import INTERNAL
from rocm_ep._compiler.simplify.editor import Editor, either_way, is_a, like
from rocm_ep._graph.model import Node


def recognise_layer_norm(editor: Editor, node: Node) -> None:
    if not is_a(node, "Div"):
        return
    centred, deviation = node.inputs
    subtraction, root = editor.producer(centred, "Sub"), editor.producer(deviation, "Sqrt")
    addition = root and editor.producer(root.inputs[0], "Add")
    if subtraction is None or addition is None:
        return
    x, centre = subtraction.inputs
    mean = editor.reduction(centre, "ReduceMean")
    if mean is None or mean[0] != x:
        return
    for variance_name, epsilon_name in either_way(addition):
        variance, epsilon = editor.reduction(variance_name, "ReduceMean"), editor.number(epsilon_name, x)
        if variance and epsilon is not None and variance[1] == mean[1] and is_square(editor, variance[0], centred):
            attributes = {"axes": mean[1], "epsilon": epsilon}
            editor.replace(node, like(node, "Standardize", (x,), domain=INTERNAL, attributes=attributes))


def is_square(editor: Editor, name: str, base: str) -> bool:
    if power := editor.producer(name, "Pow"):
        return power.inputs[0] == base and editor.number(power.inputs[1], base) == 2
    product = editor.producer(name, "Mul")
    return product is not None and product.inputs == (base, base)
