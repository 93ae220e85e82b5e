"""Primitives that have several algorithms, and so stay whole until selection."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum

from rocm_ep._compiler.primitives.build import row_major
from rocm_ep._compiler.primitives.dtypes import INT64
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.tensor import Loop, MultiOutput, Primitive, Reducer, Tensor
from rocm_ep._compiler.symbolic.indexing import Index, index_of, new_variables
from rocm_ep._compiler.symbolic.polynomial import Dim, Variable

Activation = Callable[[Expression], Expression]
# Given rows [direction, batch, K], R's tensors, and a first and a count: the rows times that many of R's rows.
RecurrentGemm = Callable[[Tensor, Sequence[Tensor], Dim, Dim], Tensor]


@dataclass(frozen=True, eq=False)
class Sort(MultiOutput):
    """Sorts its input's last axis, with NaN above every number. Equal elements keep their order.

    The outputs are the first `keep` elements, or all of them, and where each came from.
    """

    descending: bool
    keep: Dim | None


def sort(x: Tensor, *, descending: bool = False, keep: Dim | None = None) -> tuple[Tensor, ...]:
    shape = (*x.shape[:-1], x.shape[-1] if keep is None else keep)
    return Sort((x,), descending, keep).produce([(shape, x.dtype), (shape, INT64)])


@dataclass(frozen=True, eq=False)
class Accumulation(Primitive):
    """Combines `initial` with the `term` of each `writer` that names the element's `slot`, in the writers' order.

    A slot is a row-major position among the first `slot_rank` variables of the loop, which `term` does not use.
    """

    loop: Loop
    slot_rank: int
    reducer: Reducer
    initial: Expression
    writer: Variable
    slot: Expression
    term: Expression


def accumulate(
    reducer: Reducer,
    shape: Sequence[Dim],
    slot_rank: int,
    writers: Dim,
    slot: Callable[[Dim], Expression],
    term: Callable[[Dim, Index], Expression],
    initial: Callable[[Index], Expression],
) -> Tensor:
    """`term` gets a writer, and an index within its slot. The result has the terms' type, so never a short float."""
    loop, writer = new_variables(shape), Variable(writers)
    value = term(writer.dim, index_of(loop[slot_rank:]))
    primitive = Accumulation(loop, slot_rank, reducer, initial(index_of(loop)), writer, slot(writer.dim), value)
    return Tensor(tuple(shape), value.dtype, primitive, row_major(len(loop)))


@dataclass(frozen=True, eq=False)
class Fourier(Primitive):
    """The first frequencies of a signal along `position`. Its tensor is [*outer, frequency, part]."""

    outer: Loop
    position: Variable
    real: Expression
    imaginary: Expression
    sign: int  # of the exponent


class Cell(Enum):
    """The value is the number of gates."""

    RNN = 1
    GRU = 3
    LSTM = 4


class Direction(Enum):
    FORWARD = "forward"
    REVERSE = "reverse"
    BIDIRECTIONAL = "bidirectional"


@dataclass(frozen=True, eq=False)
class Recurrence(MultiOutput):
    """The sequential part of an RNN, a GRU or an LSTM. A state has the axes direction, batch and hidden unit.

    The inputs are: every step's input times W, as [direction, step, batch, gate]; the bias, the sequences' lengths and
    the peepholes, each of which may be absent; the first hidden state; an LSTM's first cell state; and R's tensors.
    The outputs are each last state and, if it `keeps_sequence`, every step's hidden state.
    """

    cell: Cell
    direction: Direction
    activations: tuple[Activation, ...]  # all of the first direction's, then all of the second's
    times_r: RecurrentGemm
    clip: float | None
    linear_before_reset: bool
    input_forget: bool
    keeps_sequence: bool
    bad_length: str  # the message for a length that is out of range
