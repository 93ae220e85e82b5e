"""Optionals."""

from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import operator
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import from_elements
from rocm_ep._compiler.primitives.containers import Maybe, TensorSequence, Value
from rocm_ep._compiler.primitives.dtypes import BOOL
from rocm_ep._compiler.primitives.tensor import Tensor


@operator("Optional", since=15, containers=True)
def optional(ctx: Context, value: Tensor | TensorSequence | None = None, *, type: object = None) -> Value:
    return value or Maybe(0, None)


@operator("OptionalHasElement", since=15, containers=True)
def optional_has_element(ctx: Context, value: Value | None = None) -> Tensor:
    present = value.present if isinstance(value, Maybe) else int(value is not None)
    return from_elements([scalar.condition(present)], (), BOOL)


@operator("OptionalGetElement", since=15, containers=True)
def optional_get_element(ctx: Context, value: Value) -> Tensor | TensorSequence:
    if not isinstance(value, Maybe):
        return value
    ctx.require(value.present, "the optional is empty")
    assert value.value is not None
    return value.value
