"""A user's own kernel."""

from dataclasses import dataclass

from rocm_ep._compiler.primitives.tensor import MultiOutput
from rocm_ep._compiler.symbolic.polynomial import Dim
from rocm_ep._graph.custom_operators import CustomOperator


@dataclass(frozen=True, eq=False)
class CustomCall(MultiOutput):
    """Its inputs are row-major, and in memory."""

    operator: CustomOperator
    arguments: tuple[Dim | float, ...]
    blocks: Dim
