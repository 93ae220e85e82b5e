"""Each layer of an export repeats the arithmetic on sizes and constants of the one before. It is lowered once."""

from collections.abc import Callable, Hashable, Sequence

from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.primitives.containers import Value
from rocm_ep._compiler.primitives.tensor import Constant, Evaluation, Map, Tensor
from rocm_ep._graph.operation import operation_of

Outputs = Sequence[Value | None]

_READING_ONLY_SIZES = ("Shape", "Size")


class SettledResults:
    """Those of one graph's nodes that need no kernel, so that sharing them changes no schedule."""

    def __init__(self) -> None:
        self._known: dict[Hashable, Outputs] = {}

    def outputs(self, ctx: Context, inputs: Outputs, lower: Callable[[], Outputs]) -> Outputs:
        """What `lower` gives, or gave for an earlier node. That node's checks then cover this one too."""
        if (key := _key(ctx, inputs)) is None:
            return lower()
        if (outputs := self._known.get(key)) is None:
            outputs = lower()
            if all(map(_is_settled, outputs)):
                self._known[key] = outputs
        return outputs


def _key(ctx: Context, inputs: Outputs) -> Hashable | None:
    operands: Hashable
    if ctx.node.op_type in _READING_ONLY_SIZES and not ctx.node.domain and isinstance(inputs[0], Tensor):
        operands = inputs[0].shape
    elif all(map(_is_settled, inputs)):
        operands = tuple(inputs)
    else:
        return None
    # Once more sizes are known to be equal, a result may be simpler.
    return (operation := operation_of(ctx.node)) and (operation, operands, ctx.checks.equalities)


def _is_settled(value: Value | None) -> bool:
    if not isinstance(value, Tensor):
        return value is None
    match primitive := value.primitive:
        case Map(evaluation=Evaluation.VIEW):
            return all(map(_is_settled, primitive.sources))
        case Map(evaluation=Evaluation.FOLDED) | Constant():
            return True
    return False
