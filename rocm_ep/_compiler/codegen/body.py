"""Writes a hook's statements."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from rocm_ep._compiler.codegen.indices import LARGEST_LITERAL, IndexWriter
from rocm_ep._compiler.codegen.launch import Fault
from rocm_ep._compiler.codegen.parameters import Parameters
from rocm_ep._compiler.codegen.vectors import Vector, coalesce
from rocm_ep._compiler.primitives import functions, scalar
from rocm_ep._compiler.primitives.dtypes import BOOL, C_NAMES, FLOAT32, FLOATS, SMALL_INTEGERS, DType, compute_type
from rocm_ep._compiler.primitives.expression import Expression, Form, Lookup, loads
from rocm_ep._compiler.primitives.rounding import as_loaded
from rocm_ep._compiler.primitives.tensor import Tensor
from rocm_ep._compiler.schedule.steps import Store
from rocm_ep._compiler.symbolic.polynomial import Dim, Variable, coefficients

Places = dict[Expression, tuple[Vector, int]]


def plan_loads(roots: Sequence[Expression]) -> Places:
    accesses = {load: ((load.detail, load.operands[0]), load.detail.offset(load.dims)) for load in loads(roots)}
    places = coalesce(accesses.values())
    return {load: places[access] for load, access in accesses.items()}


class Body(IndexWriter):
    """Loads go to the `early` function wherever it has their variables. They stay as loaded, so nothing waits."""

    early: Body | None

    def __init__(
        self, parameters: Parameters, names: Mapping[Variable, str], places: Places, early: Body | None = None
    ) -> None:
        super().__init__(parameters, names, early)
        self.places = places
        self._values: dict[Expression, str] = {}
        self._starts: dict[Tensor, tuple[Dim, str]] = {}

    def value(self, expression: Expression) -> str:
        expression = as_loaded(expression)
        if expression not in self._values:
            self._values[expression] = self._write(expression)
        return self._values[expression]

    def lookup(self, lookup: Lookup) -> str:
        self.parameters.must_fit(lookup.extent)
        return f"static_cast<Index>({self.value(lookup.expression)})"

    def vector(self, values: Sequence[Expression], dtype: DType) -> str:
        name = C_NAMES[dtype]
        texts = (self.value(v) if v.dtype == dtype else f"narrow<{name}>({self.value(v)})" for v in values)
        return f"Vec<{name}, {len(values)}>{{{{{', '.join(texts)}}}}}"

    def address(self, tensor: Tensor, vector: Vector) -> str:
        return f"{self.parameters.pointer(tensor)} + {self.index(vector.offset)}"

    def _destination(self, tensor: Tensor, vector: Vector) -> str:
        """An epilogue's start is an argument even where it is 0, so a Concat's pieces need no kernels of their own."""
        pointer = self.parameters.pointer(tensor, written=True)
        if self.early is None:
            return f"{pointer} + {self.index(vector.offset)}"
        if tensor not in self._starts:
            start = coefficients(vector.offset).get((), 0)
            self._starts[tensor] = start, self.parameters.add("Index", start)
        start, name = self._starts[tensor]
        return f"{pointer} + {self.define('Index', f'{self.index(vector.offset - start)} + {name}')}"

    def store(self, stores: Sequence[Store]) -> None:
        values = {((store.tensor, store.mask), store.tensor.offset(store.index)): store.value for store in stores}
        places = coalesce(values)
        vectors: dict[tuple[Tensor, Expression, Vector], dict[int, Expression]] = defaultdict(dict)
        for (key, offset), value in values.items():
            vector, lane = places[key, offset]
            vectors[*key, vector][lane] = value
        for (tensor, mask, vector), lanes in vectors.items():
            content = self.vector([lanes[lane] for lane in sorted(lanes)], self.parameters.environment.storage(tensor))
            statement = f"rocm_ep::store({self._destination(tensor, vector)}, {content});"
            self.statements.append(statement if mask is scalar.TRUE else f"if ({self.value(mask)}) {statement}")

    def _write(self, expression: Expression) -> str:
        type_name = C_NAMES[expression.dtype]
        match expression.form:
            case Form.CONSTANT:
                return self._constant(expression)
            case Form.RESULT:
                return f"results.at[{expression.detail}]"
            case Form.INTEGER:
                text = self.index(expression.dims[0], "Index" if expression.dtype == BOOL else "i64")
            case Form.LOAD:
                text = f"widen({self.loaded_vector(expression)}.vector().at[{self.places[expression][1]}])"
            case Form.CAST:
                text = _conversion(self.value(expression.operands[0]), expression.operands[0].dtype, expression.detail)
            case Form.CHECK:
                position, mask = map(self.value, expression.operands)
                report = f"{self.parameters.fault_word()}, {self._fault(expression.detail)}"
                text = f"check_index({position}, {self.index(expression.dims[0], 'i64')}, {mask}, {report})"
            case Form.CALL:
                self.parameters.headers[expression.detail.header] = None
                suffix = "f" if expression.operands[0].dtype == FLOAT32 else ""
                operands = list(map(self.value, expression.operands))
                if expression.detail.wraps and expression.dtype.kind in "iu":
                    operands = [f"u{max(32, 8 * expression.dtype.itemsize)}({operand})" for operand in operands]
                text = expression.detail.source.format(*operands, T=type_name, f=suffix)
        is_extreme = expression.detail is functions.MINIMUM or expression.detail is functions.MAXIMUM
        return self.define(type_name, text, is_clamp=is_extreme and expression.dtype.kind in "iu")

    def _fault(self, message: str) -> str:
        known = (item.name for item in self.parameters.items if item.argument == Fault(message))
        return next(known, None) or self.parameters.add("i32", Fault(message))

    def _constant(self, expression: Expression) -> str:
        value, type_name = np.frombuffer(expression.detail, expression.dtype)[0].item(), C_NAMES[expression.dtype]
        if _is_literal(expression):
            return f"{type_name}({value + 0 if isinstance(value, bool) else value})"
        if abs(value) == np.inf:
            return f"({'-' * (value < 0)}infinity<{type_name}>())"
        return self.parameters.add(type_name, int.from_bytes(expression.detail, "little", signed=True))

    def _load(self, writer: Body, tensor: Tensor, vector: Vector, masks: Sequence[Expression]) -> str:
        return f"start_load<{vector.length}>({', '.join([writer.address(tensor, vector), *map(writer.value, masks)])})"

    def _vector_type(self, load: Expression) -> str:
        return f"Loaded<{C_NAMES[self.parameters.environment.storage(load.detail)]}, {self.places[load][0].length}>"

    def loaded_vector(self, load: Expression) -> str:
        vector, mask, type_name = self.places[load][0], load.operands[0], self._vector_type(load)
        writer = self.early if self.early is not None and self.early.covers(load.variables) else self
        text = self._load(writer, load.detail, vector, () if mask is scalar.TRUE else (mask,))
        return self.define(type_name, text) if writer is self else writer.export(type_name, text)


class Start(Body):
    """A hook of a main loop that only loads."""

    def _load(self, writer: Body, tensor: Tensor, vector: Vector, masks: Sequence[Expression]) -> str:
        place = self.parameters.pointer(tensor), f"Index({writer.index(vector.offset)})"
        return f"start_stream<{vector.length}>({', '.join([*place, *map(writer.value, masks)])})"


class Finish(Body):
    """A method of the struct that `start` returns. It does arithmetic alone, on that struct's fields."""

    def __init__(self, start: Start) -> None:
        super().__init__(start.parameters, {}, start.places)
        self._start = start

    def _write(self, expression: Expression) -> str:
        if expression.form in (Form.INTEGER, Form.CHECK) or (
            expression.form is Form.CONSTANT and not _is_literal(expression)
        ):
            return self._field(C_NAMES[expression.dtype], self._start.value(expression))
        return super()._write(expression)

    def loaded_vector(self, load: Expression) -> str:
        return self._field(self._vector_type(load), self._start.loaded_vector(load))

    def _field(self, type_name: str, text: str) -> str:
        return self._start.export(type_name, text).replace("early.", "this->")


def _is_literal(constant: Expression) -> bool:
    value = np.frombuffer(constant.detail, constant.dtype)[0].item()
    return bool(abs(value) <= LARGEST_LITERAL and value * 2 % 1 == 0)


def _conversion(text: str, source: DType, stored: DType) -> str:
    name = C_NAMES[stored]
    if stored == BOOL:
        return f"{text} != 0"
    if stored in SMALL_INTEGERS:
        return f"widen(narrow<{name}>({text}))"
    if compute_type(stored) != stored:
        return f"widen(narrow<{name}>(static_cast<{C_NAMES[compute_type(stored)]}>({text})))"
    return (
        f"to_integer<{name}>({text})" if source in FLOATS and stored not in FLOATS else f"static_cast<{name}>({text})"
    )
