"""Recognises a roll, which exporters spell as a tensor's end joined to its start. As one view, it needs no copy."""

from rocm_ep._compiler.operators.declaration import INTERNAL
from rocm_ep._compiler.operators.slicing import NO_END
from rocm_ep._compiler.simplify.editor import Editor, is_a, like
from rocm_ep._graph.model import Node


def recognise_roll(editor: Editor, node: Node) -> None:
    if not is_a(node, "Concat") or len(node.inputs) != 2:
        return
    tail, head = (_stretch(editor, name) for name in node.inputs)
    if tail is not None:
        x, (start, end, axis) = tail
        if end in NO_END and head == (x, (0, start, axis)) and node.attributes.get("axis") == axis:
            editor.replace(node, like(node, "Roll", (x,), domain=INTERNAL, attributes={"axis": axis, "start": start}))


def _stretch(editor: Editor, name: str) -> tuple[str, tuple[int, ...]] | None:
    """What `name` is cut from, with the start, the end and the one axis."""
    node = editor.producer(name, "Slice")
    arrays = [editor.constant(operand) for operand in node.inputs[1:] if operand] if node else []
    numbers = tuple(int(array[0]) for array in arrays if array is not None and array.shape == (1,))
    if node is None or len(numbers) != len(arrays) or not all(node.inputs[:4]) or len(numbers) < 3:
        return None
    return (node.inputs[0], numbers[:3]) if numbers[3:] in ((), (1,)) else None
