"""What a lowering may ask of the compiler."""

from collections import ChainMap
from collections.abc import Callable, MutableMapping, Sequence
from dataclasses import dataclass, replace

from rocm_ep._base.errors import DeclinedError
from rocm_ep._compiler.operators.values import RunTimeValues
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import compute, is_constant, stored
from rocm_ep._compiler.primitives.containers import Value
from rocm_ep._compiler.primitives.dataflow import Barrier
from rocm_ep._compiler.primitives.dtypes import INT64, DType
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.fold import fold
from rocm_ep._compiler.primitives.origins import Origins
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.checks import Checks
from rocm_ep._compiler.symbolic.indexing import Index, Shape
from rocm_ep._compiler.symbolic.polynomial import Dim, total, variables
from rocm_ep._graph.model import Array, Graph, Node


@dataclass(frozen=True)
class Context:
    node: Node
    checks: Checks
    run_time: RunTimeValues
    origins: Origins
    copies: MutableMapping[tuple[Tensor, int], Tensor]  # shared by all of a region's nodes
    lower_graph: Callable[["Context", Graph, Sequence[Value]], list[Value]]

    @property
    def barriers(self) -> list[Barrier]:
        return self.run_time.barriers

    def inline(self, graph: Graph, inputs: Sequence[Value] = ()) -> list[Value]:
        """The outputs of one of the node's subgraphs."""
        self.require_equal(len(graph.inputs), len(inputs), "a subgraph takes {} inputs instead of {}")
        return self.lower_graph(self, graph, inputs)

    def nested(self) -> "Context":
        """For a region within this one."""
        checks = self.checks.nested()
        return replace(self, checks=checks, run_time=self.run_time.nested(checks), copies=ChainMap({}, self.copies))

    def wants(self, output: int) -> bool:
        return output < len(self.node.outputs) and self.node.outputs[output] != ""

    def describe(self, problem: str) -> str:
        """A message for the user that names this node."""
        name = repr(self.node.name or self.node.outputs[0]).replace("{}", "{ }")
        return f"{self.node.op_type} node {name}: {problem}"

    def require(self, condition: Dim | bool, problem: str, *values: Dim) -> None:
        """Valid input satisfies `condition`. `problem` has a "{}" for each value."""
        self.checks.require(
            int(condition) if isinstance(condition, bool) else condition, self.describe(problem), *values
        )

    def require_equal(self, a: Dim, b: Dim, problem: str) -> Dim:
        return self.checks.require_equal(a, b, self.describe(problem))

    def require_shape(self, tensor: Tensor | None, shape: Sequence[Dim | None], what: str) -> None:
        """None allows any size. An optional input that is absent passes."""
        if tensor is None:
            return
        self.require_equal(tensor.rank, len(shape), f"the rank of {what} is {{}} instead of {{}}")
        for axis, (size, wanted) in enumerate(zip(tensor.shape, shape, strict=True)):
            if wanted is not None:
                self.require_equal(size, wanted, f"axis {axis} of {what} has size {{}} instead of {{}}")

    def given(self, tensor: Tensor | None, what: str) -> Tensor:
        """An input that is required, though it follows an optional one or depends on an attribute."""
        self.require(tensor is not None, what + " is missing")
        assert tensor is not None
        return tensor

    def extent(self, size: Dim, problem: str) -> Dim:
        """A size that only invalid input makes negative. `problem` has a "{}" for it."""
        self.require(dims.at_least(size, 0), problem, size)
        return dims.maximum(size, 0)

    def axis(self, axis: int, rank: int) -> int:
        self.require(-rank <= axis < rank, "axis {} is out of range for rank {}", axis, rank)
        return axis % rank

    def axes(self, axes: Sequence[int], rank: int) -> tuple[int, ...]:
        result = tuple(self.axis(axis, rank) for axis in axes)
        self.require(len(set(result)) == len(result), "an axis is named twice")
        return result

    def axis_flags(self, axes: Sequence[Dim], rank: int) -> tuple[Dim, ...]:
        """For each axis, whether it is among `axes`, which may be known only at run time."""
        for axis in axes:
            in_range = dims.all_of([dims.at_least(axis, -rank), dims.less(axis, rank)])
            self.require(in_range, "axis {} is out of range for rank {}", axis, rank)
        flags = tuple(dims.any_of(dims.equal(dims.mod(axis, rank), i) for axis in axes) for i in range(rank))
        self.require(dims.equal(total(flags), len(axes)), "an axis is named twice")
        return flags

    def scalar(self, tensor: Tensor, what: str) -> Tensor:
        """A tensor of one element, with no axes."""
        self.require_equal(tensor.size, 1, what + " has {} elements instead of {}")
        return compute((), tensor.dtype, lambda index: read(tensor, [0] * tensor.rank))

    def static(self, size: Dim, what: str) -> int:
        """A size that the lowering cannot do without, such as the length of a shape."""
        if isinstance(known := self.checks.simplest(size), int):
            return known
        if (declared := self.run_time.declared(size)) is None:
            raise DeclinedError(f"{what} is not fixed by the model")
        self.require_equal(size, declared, what + " is {}, where the model declares {}")
        return declared

    def values(self, tensor: Tensor) -> tuple[Dim, ...]:
        """The elements of a small integer tensor. If they depend on data, the plan reads them back."""
        shape = tuple(self.static(size, "the length of an input that holds sizes or axes") for size in tensor.shape)
        return tuple(map(self.checks.simplest, self.run_time.elements(tensor, shape)))

    def value(self, tensor: Tensor, what: str) -> Dim:
        """The one element of an integer or boolean tensor."""
        return self.values(self.scalar(tensor, what))[0]

    def constant(self, tensor: Tensor) -> Array | None:
        return fold(tensor) if is_constant(tensor) else None

    def checked_index(self, position: Expression, extent: Dim) -> tuple[Dim, Expression]:
        """An index from data, which may count from the end, and the mask for loads through it."""
        known = scalar.as_dim(position)
        if known is not None and not variables(known):
            in_range = dims.all_of([dims.at_least(known, -extent), dims.less(known, extent)])
            self.require(in_range, "index {} is out of range for size {}", known, extent)
            return dims.select(dims.less(known, 0), known + extent, known), scalar.TRUE
        return scalar.checked_lookup(position, extent, self.describe("an index is out of range"))

    def checked_position(self, position: Expression, extent: Dim, problem: str) -> tuple[Dim, Expression]:
        """Like `checked_index`, for a number that does not count from the end."""
        position = scalar.cast(position, INT64)
        position = scalar.where(scalar.less(position, 0), scalar.integer(extent), position)
        return scalar.checked_lookup(position, extent, self.describe(problem))

    def checked(self, condition: Expression, problem: str) -> Expression:
        """A condition on data that valid input satisfies. The kernel that uses the result does the check."""
        return scalar.checked(condition, self.describe(problem))

    def with_innermost(self, tensor: Tensor, axis: int) -> Tensor:
        """The tensor, copied if need be so that neighbours along `axis` are neighbours in memory."""
        if tensor.innermost_axis == axis or tensor.shape[axis] == 1 or is_constant(tensor):
            return tensor
        if (tensor, axis) not in self.copies:
            self.copies[tensor, axis] = stored(tensor, [*(a for a in range(tensor.rank) if a != axis), axis])
        return self.copies[tensor, axis]

    def broadcast_shape(self, *shapes: Sequence[Dim]) -> Shape:
        result: list[Dim] = [1] * max(map(len, shapes))
        for shape in shapes:
            for axis, size in enumerate(shape, len(result) - len(shape)):
                result[axis] = self._broadcast_size(result[axis], size)
        return tuple(result)

    def _broadcast_size(self, a: Dim, b: Dim) -> Dim:
        a, b = self.checks.simplest(a), self.checks.simplest(b)
        if a in (1, b) or b == 1:
            return b if a == 1 else a
        fits = dims.any_of([dims.equal(a, b), dims.equal(a, 1), dims.equal(b, 1)])
        self.require(fits, "sizes {} and {} cannot be broadcast together", a, b)
        if self.checks.assume_equal(a, b):
            return self.checks.simplest(a)
        return b if isinstance(b, int) else dims.select(dims.equal(a, 1), b, a)

    def require_broadcast(self, source: Sequence[Dim], shape: Sequence[Dim]) -> None:
        """`source` must broadcast to `shape`, and leave it as it is."""
        self.require(len(source) <= len(shape), "rank {} cannot be broadcast to rank {}", len(source), len(shape))
        for size, wanted in zip(reversed(source), reversed(shape), strict=False):
            if size != 1 and not self.checks.same(size, wanted):
                fits = dims.any_of([dims.equal(size, wanted), dims.equal(size, 1)])
                self.require(fits, "size {} cannot be broadcast to {}", size, wanted)
                self.checks.assume_equal(size, wanted)

    def broadcast_index(self, source: Sequence[Dim], shape: Sequence[Dim], index: Sequence[Dim]) -> Index:
        """Where element `index` of `shape` lies in a tensor of shape `source` that is broadcast to it."""
        skipped = len(shape) - len(source)
        return tuple(
            position if self.checks.same(size, wanted) else position * (1 - dims.equal(size, 1))
            for size, wanted, position in zip(source, shape[skipped:], index[skipped:], strict=True)
        )

    def read_broadcast(self, tensor: Tensor, shape: Sequence[Dim], index: Sequence[Dim]) -> Expression:
        return read(tensor, self.broadcast_index(tensor.shape, shape, index))

    def elementwise(self, function: Callable[..., Expression], *tensors: Tensor, dtype: DType | None = None) -> Tensor:
        """Applies `function` to broadcast elements. The result has the first tensor's type unless `dtype` is given."""
        shape = self.broadcast_shape(*(tensor.shape for tensor in tensors))
        return compute(
            shape,
            tensors[0].dtype if dtype is None else dtype,
            lambda index: function(*(self.read_broadcast(tensor, shape, index) for tensor in tensors)),
        )
