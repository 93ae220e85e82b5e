"""A user's own kernel. It may write several tensors, so each is a `CustomOutput` that waits for one `CustomCall`."""

from dataclasses import dataclass

from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Primitive, Tensor
from rocm_ep._compiler.symbolic.polynomial import Dim
from rocm_ep._graph.custom_operators import CustomOperator


@dataclass(eq=False)
class Call:
    operator: CustomOperator
    inputs: tuple[Tensor, ...]  # row-major, and in memory
    arguments: tuple[Dim | float, ...]
    blocks: Dim
    outputs: tuple[Tensor, ...] = ()  # set last, since they refer to the call


@dataclass(frozen=True, eq=False)
class CustomCall(Primitive):
    """Its tensor takes no memory, and only marks the launch's place in the schedule."""

    call: Call

    @property
    def expressions(self) -> tuple[Expression, ...]:
        return tuple(read(tensor, [0] * tensor.rank) for tensor in self.call.inputs)


@dataclass(frozen=True, eq=False)
class CustomOutput(Primitive):
    after: Expression  # a load of the call's tensor
