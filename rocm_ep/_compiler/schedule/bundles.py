"""Gives one launch to the elementwise work that comes just before an attention.

A decoder turns its queries, and writes its keys and its values, in each layer. For one token each of those takes less
time than a launch does.
"""

from collections.abc import Sequence

from rocm_ep._compiler.primitives.tensor import Map, Tensor, Update
from rocm_ep._compiler.schedule.steps import Bundle, Copy, Group, Step, reads_of
from rocm_ep._compiler.selection.attention import Attention

_MOST_GROUPS = 4
_MOST_STEPS_BACK = 8


def bundle_before_attention(steps: Sequence[Step]) -> tuple[Step, ...]:
    result: list[Step] = []
    for step in steps:
        if isinstance(step, Group) and isinstance(step.primitive, Attention) and step.primitive.decoding is not None:
            bundled = _postponable(result, set(step.reads))
            if len(bundled) > 1:
                groups = tuple(group for _, group in sorted(bundled.items()))
                for position in sorted(bundled, reverse=True):
                    del result[position]
                work = tuple(tensor for group in groups for tensor in (group.root, *group.fused))
                result.append(Group(work[0], Bundle(groups), (), work[1:]))
        result.append(step)
    return tuple(result)


def _postponable(steps: Sequence[Step], wanted: set[Tensor]) -> dict[int, Group]:
    """By position, the last elementwise groups that make a wanted tensor, and that no later step depends on."""
    found: dict[int, Group] = {}
    read_later, changed_later = set[Tensor](), set[Tensor]()
    for position in reversed(range(len(steps))[-_MOST_STEPS_BACK:]):
        step = steps[position]
        if isinstance(step, Copy):  # where it is left out, the update after it changes its source
            read_later.update(reads_of(step))
            changed_later.add(step.source)
            continue
        if not isinstance(step, Group) or len(found) == _MOST_GROUPS:
            break
        is_free = read_later.isdisjoint(step.written) and changed_later.isdisjoint(step.reads)
        if (
            is_free
            and isinstance(step.primitive, Map | Update)
            and not wanted.isdisjoint(step.written)
            and step.root.size != 0
        ):
            found[position] = step
        read_later.update(step.reads)
        changed_later.update((step.primitive.base,) if isinstance(step.primitive, Update) else (), step.written)
    return found
