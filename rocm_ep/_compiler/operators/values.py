"""The integers that a plan learns as it runs: its inputs' sizes, and sizes that depend on data."""

import copy
import math
from collections import ChainMap
from collections.abc import MutableMapping, Sequence

import numpy as np

from rocm_ep._base.errors import DeclinedError, NeedsInputShapesError
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import compute, every_index, is_constant, row_major, stored
from rocm_ep._compiler.primitives.dataflow import Barrier, Draw, InputElements, InputSize, Readback
from rocm_ep._compiler.primitives.dtypes import BOOL, INT32, INT64, INTEGERS
from rocm_ep._compiler.primitives.expression import Expression, cost, loads
from rocm_ep._compiler.primitives.fold import fold
from rocm_ep._compiler.primitives.regions import LARGEST_SIZE, ChangingSizes
from rocm_ep._compiler.primitives.rewrite import inline_maps, read, rewrite
from rocm_ep._compiler.primitives.small_operands import SmallOperands
from rocm_ep._compiler.primitives.tensor import Input, Map, Tensor
from rocm_ep._compiler.symbolic.checks import Checks
from rocm_ep._compiler.symbolic.indexing import Index
from rocm_ep._compiler.symbolic.polynomial import Dim, Substitution, Symbol, leaves
from rocm_ep._graph.model import Node, ValueType

_INT64_RANGE = (-(1 << 63), (1 << 63) - 1)
_MOST_ELEMENTS = 1 << 16
_MOST_TRACED_COST = 256
_MOST_INPUT_ELEMENTS = 64


class RunTimeValues:
    def __init__(self, checks: Checks) -> None:
        self.sizes: list[InputSize] = []
        self.input_elements: dict[int, InputElements] = {}
        self.draws: list[Draw] = []
        self.barriers: list[Barrier] = []
        self._checks = checks
        self._as_declared = Substitution({})
        self._vector_lengths: set[Symbol] = set()
        self._elements: MutableMapping[Tensor, tuple[Dim, ...]] = {}
        self._changing: dict[tuple[int, tuple[int, ...]], tuple[Node, ChangingSizes]] = {}  # the node keeps its id

    def nested(self, checks: Checks) -> "RunTimeValues":
        """For a region: it shares the plan's inputs, and has barriers of its own."""
        inner = copy.copy(self)
        inner.barriers, inner._checks, inner._elements = [], checks, ChainMap({}, self._elements)
        return inner

    def changing_sizes(self, loop: Node, carried: Sequence[Tensor]) -> ChangingSizes:
        """Those found when the loop was last lowered. To find them afresh would double the work at each depth."""
        key = id(loop), tuple(tensor.rank for tensor in carried)
        return self._changing.setdefault(key, (loop, set()))[1]

    def draw(self, *, seeded: bool) -> Dim:
        self.draws.append(Draw(Symbol("draw", 0, _INT64_RANGE[1], from_data=True), seeded))
        return self.draws[-1].symbol.dim

    def new_input(self, position: int, name: str, declared: ValueType) -> Tensor:
        """The optimistic variant takes the model's word for a size, under a guard."""
        assert declared.dtype is not None
        assert declared.shape is not None
        shape: list[Dim] = []
        for axis, size in enumerate(declared.shape):
            symbol = Symbol(f"{name}.{axis}", 0, LARGEST_SIZE)
            self.sizes.append(InputSize(symbol, position, axis))
            if isinstance(size, int):
                self._as_declared.add(symbol, size)
                self._checks.assume_equal(symbol.dim, size)
            elif len(declared.shape) == 1 and declared.dtype in INTEGERS:
                self._vector_lengths.add(symbol)
            shape.append(self._checks.simplest(symbol.dim))
        return Tensor(tuple(shape), declared.dtype, Input(position), row_major(len(shape)))

    def declared(self, size: Dim) -> int | None:
        """What a size is if the model's declared shapes are right."""
        value = self._as_declared(size)
        if not isinstance(value, int) and leaves(value) <= self._vector_lengths:
            raise NeedsInputShapesError("The length of an input that holds sizes or axes is not declared.")
        return value if isinstance(value, int) else None

    def are_declared_equal(self, a: Dim, b: Dim) -> bool:
        """Whether the model's declared shapes fix both sizes at one number."""
        value = self._as_declared(a)
        return isinstance(value, int) and value == self._as_declared(b)

    def elements(self, tensor: Tensor, shape: tuple[int, ...]) -> tuple[Dim, ...]:
        if math.prod(shape) > _MOST_ELEMENTS:
            raise DeclinedError(f"it takes more than {_MOST_ELEMENTS:,} sizes, axes or the like from one input")
        if is_constant(tensor):
            return tuple(int(value) for value in fold(tensor).reshape(-1))
        if tensor not in self._elements:
            known = self._traced([_inlined(read(tensor, index)) for index in every_index(shape)])
            fetched = self.read_back(tensor, len(known)) if None in known else known
            merged = (fetched[i] if value is None else value for i, value in enumerate(known))
            self._elements[tensor] = tuple(value for value in merged if value is not None)
        return self._elements[tensor]

    def read_back(self, tensor: Tensor, length: int, limits: tuple[int, int] = _INT64_RANGE) -> tuple[Dim, ...]:
        """Makes the plan wait for the tensor's elements. The caller vouches that they lie within `limits`."""
        symbols = tuple(Symbol("read back", *limits, from_data=True) for _ in range(length))
        wide = compute(tensor.shape, INT64, lambda index: scalar.cast(read(tensor, index), INT64))
        self.barriers.append(Readback(stored(wide), symbols))
        return tuple(symbol.dim for symbol in symbols)

    def _traced(self, elements: Sequence[Expression]) -> list[Dim | None]:
        """Follows elements back to sizes, constants and inputs, so that no kernel need compute them."""
        exact = [rewrite(element, on_load=self._input_element) for element in elements]
        known = list(map(scalar.as_dim, exact))
        if None not in known or not self._checks.optimistic or loads(exact):
            return known
        small = SmallOperands()
        guessed = [
            scalar.as_dim(rewrite(element, on_load=self._input_element, on_operands=small)) if dim is None else dim
            for element, dim in zip(elements, known, strict=True)
        ]
        return guessed if None not in guessed and self._checks.assume(*small.guesses, of_data=True) else known

    def _input_element(self, load: Expression, index: Index, mask: Expression) -> Expression | None:
        tensor: Tensor = load.detail
        if (
            not isinstance(tensor.primitive, Input)
            or tensor.dtype not in (INT64, INT32, BOOL)
            or mask is not scalar.TRUE
        ):
            return None
        offset = tensor.offset(index)
        if not isinstance(offset, int) or not 0 <= offset < _MOST_INPUT_ELEMENTS:
            return None
        position = tensor.primitive.position
        symbols = self.input_elements.get(position, InputElements(position, ())).symbols
        limits = (0, 1) if tensor.dtype == BOOL else (int(np.iinfo(tensor.dtype).min), int(np.iinfo(tensor.dtype).max))
        names = (f"input{position}[{i}]" for i in range(len(symbols), offset + 1))
        symbols += tuple(Symbol(name, *limits, from_data=True) for name in names)
        self.input_elements[position] = InputElements(position, symbols)
        return scalar.integer(symbols[offset].dim, tensor.dtype)


def _inlined(element: Expression) -> Expression:
    while cost([element]) <= _MOST_TRACED_COST and any(isinstance(e.detail.primitive, Map) for e in loads([element])):
        element = inline_maps(element, lambda tensor: True)
    return element
