"""Checks on a subgraph, which may never run."""

from collections.abc import Sequence

from rocm_ep._base.errors import ModelError
from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.primitives.containers import Value
from rocm_ep._compiler.primitives.tensor import Tensor
from rocm_ep._compiler.symbolic.polynomial import Dim


def only_tensors(ctx: Context, values: Sequence[Value]) -> list[Tensor]:
    tensors = [value for value in values if isinstance(value, Tensor)]
    ctx.require(len(tensors) == len(values), "the body gives a sequence or an optional where a tensor is needed")
    return tensors


def rule_out(ctx: Context, runs: Dim, error: ModelError) -> None:
    """A subgraph could not be lowered. That is an error only if it runs, and if no guess is to blame."""
    if ctx.checks.holds(runs):
        raise error
    if not ctx.checks.assume(1 - runs, of_data=True):
        ctx.checks.require(1 - runs, str(error).replace("{}", "{ }"))
