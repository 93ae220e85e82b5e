"""If."""

import functools
from collections.abc import Sequence

from rocm_ep._base.errors import Error, ModelError
from rocm_ep._compiler.operators.containers.layouts import (
    Layout,
    RanksDifferError,
    WidenedError,
    layout_of,
    pack,
    unpack,
    widened,
)
from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import operator
from rocm_ep._compiler.operators.flow.bodies import rule_out
from rocm_ep._compiler.primitives.containers import Value
from rocm_ep._compiler.primitives.dtypes import BOOL, STORABLE
from rocm_ep._compiler.primitives.regions import branch, new_mark
from rocm_ep._compiler.primitives.tensor import Tensor
from rocm_ep._compiler.symbolic.checks import UndecidedError
from rocm_ep._compiler.symbolic.polynomial import Dim
from rocm_ep._graph.model import Graph


class _InvalidBranchError(Error):
    def __init__(self, graph: Graph, cause: ModelError) -> None:
        super().__init__(str(cause))
        self.graph, self.cause = graph, cause


@operator("If", types={BOOL}, other_types=STORABLE, containers=True)
def conditional(ctx: Context, condition: Tensor, *, then_branch: Graph, else_branch: Graph) -> Sequence[Value]:
    test = ctx.value(condition, "the condition")
    inner_conditions: Sequence[Dim] = ()
    if not ctx.checks.holds(test) and not ctx.checks.holds(1 - test):
        try:
            return _either(ctx, test, (then_branch, else_branch))
        except _InvalidBranchError as invalid:
            rule_out(ctx, test if invalid.graph is then_branch else 1 - test, invalid.cause)
        except RanksDifferError:
            pass  # what follows must be compiled for each branch
        except UndecidedError as error:
            inner_conditions = error.args
    return ctx.inline(then_branch if ctx.checks.decide(test, *inner_conditions) else else_branch)


def _either(ctx: Context, test: Dim, graphs: Sequence[Graph]) -> list[Value]:
    ctx.require_equal(len(graphs[0].outputs), len(graphs[1].outputs), "the branches have {} and {} outputs")
    mark = new_mark()
    layouts: list[Layout] = []

    def lower(graph: Graph, inner: Context) -> list[Tensor]:
        try:
            values = inner.inline(graph)
        except ModelError as error:
            raise _InvalidBranchError(graph, error) from None
        found = [layout_of(inner, value, mark) for value in values]
        old = layouts[:] or found
        layouts[:] = [widened(inner, *pair) for pair in zip(old, found, strict=True)]
        if layouts != old:
            raise WidenedError
        return [x for pair in zip(layouts, values, strict=True) for x in pack(inner, *pair)]

    while True:
        try:
            outcomes = iter(branch(ctx, test, [functools.partial(lower, graph) for graph in graphs]))
        except WidenedError:
            continue
        return [unpack(ctx, layout, outcomes) for layout in layouts]
