"""The recurrence of linear attention and of gated delta networks."""

from dataclasses import dataclass

from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.tensor import MultiOutput, Tensor
from rocm_ep._compiler.symbolic.polynomial import Variable

DEEPEST_STATE = 512  # a column of it, with two tokens' operands, fits in the registers of one wave


@dataclass(frozen=True, eq=False)
class LinearRecurrence(MultiOutput):
    """Each head of each sequence has a state of `depth` by `column`, which starts as `first`.

    For each token, the state is multiplied by `decay`, and gains the outer product of `key` and a change. The change is
    `value`; or, given a `rate`, that times what the state's answer to `key` lacks of `value`. Each reader's `query`
    then reads the state. The operands are expressions, so it has no whole inputs.

    The outputs are what was read, as [sequence, token, head, reader, column]; the last state, as [sequence, head,
    depth, column] or value-major; and perhaps the states after each of the last few tokens, along a new first axis.
    That is aligned at its end, and what would precede the first token is undefined.
    """

    sequence: Variable
    token: Variable
    head: Variable
    reader: Variable
    depth: Variable
    column: Variable
    first: Expression
    query: Expression
    key: Expression
    value: Expression
    decay: Expression
    rate: Expression | None
    is_value_major: bool

    @property
    def sources(self) -> tuple[Tensor, ...]:
        return tuple(load.detail for load in self.loads)
