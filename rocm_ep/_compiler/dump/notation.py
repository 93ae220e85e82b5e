"""Names tensors, sizes and expressions by their order of appearance, so that the same model gives the same text."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rocm_ep._compiler.dump.graph_text import INDENT, describe_type, quoted
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import is_constant, row_major
from rocm_ep._compiler.primitives.expression import Expression, Form, Lookup, walk
from rocm_ep._compiler.primitives.tensor import Constant, Tensor
from rocm_ep._compiler.symbolic.operations import Kind, Operation
from rocm_ep._compiler.symbolic.polynomial import Dim, Factor, Symbol, Variable, deep_parts, from_terms, terms
from rocm_ep._graph.model import Graph

# A longer part gets a name and a line of its own, so the text grows only in step with a shared expression.
_LONGEST_INLINE = 60
_OPERATIONS = {
    Kind.FLOOR_DIV: "floor_div({}, {})",
    Kind.MOD: "mod({}, {})",
    Kind.MINIMUM: "min({}, {})",
    Kind.MAXIMUM: "max({}, {})",
    Kind.SELECT: "select({}, {}, {})",
    Kind.BRACKET: "({})",
}
_COMPARISONS = {Kind.NOT_NEGATIVE: ">=", Kind.IS_ZERO: "=="}


class Notation:
    """Collects lines. A method that gives text may first add lines that define the names in it."""

    def __init__(self, graph: Graph) -> None:
        self._constant_names = {id(array): name for name, array in graph.constants.items()}
        self._lines: list[str] = []
        self._depth = 0
        self._counts: Counter[str] = Counter()
        self._tensors: dict[Tensor, str] = {}
        self._uniform: dict[Factor, str] = {}  # the same throughout a kernel
        self._local: dict[Factor, str] = {}  # these two last until the next statement
        self._values: dict[Expression, str] = {}

    def add(self, line: str) -> None:
        self._lines.append(INDENT * self._depth + line if line else "")

    def take_lines(self) -> list[str]:
        """Later lines keep the names of tensors and symbols, and define again what they need of the rest."""
        lines, self._lines = self._lines, []
        self._uniform = {factor: text for factor, text in self._uniform.items() if isinstance(factor, Symbol)}
        del self._counts["s"]
        return lines

    def indent(self, levels: int) -> None:
        self._depth += levels

    @contextmanager
    def statement(self, heading: str) -> Iterator[None]:
        """The lines within are its details. Their variables and values are numbered from 0."""
        self._local.clear()
        self._values.clear()
        del self._counts["i"], self._counts["v"]
        self.add(heading)
        self.indent(1)
        yield
        self.indent(-1)

    def tensor(self, tensor: Tensor) -> str:
        if tensor not in self._tensors:
            primitive = tensor.primitive
            name = self._constant_names.get(id(primitive.array)) if isinstance(primitive, Constant) else None
            self._tensors[tensor] = f"${quoted(name)}" if name else self._name("$" if is_constant(tensor) else "t")
        return self._tensors[tensor]

    def declaration(self, tensor: Tensor, dtype: object = None) -> str:
        order = "" if tensor.order == row_major(tensor.rank) else f" in axis order {tensor.order}"
        return (
            f"{self.tensor(tensor)}: {describe_type(dtype or tensor.dtype, list(map(self.dim, tensor.shape)))}{order}"
        )

    def variable(self, variable: Variable) -> str:
        """With its extent, the first time."""
        is_new = variable not in self._local
        return f"{self._factor(variable)} < {self.dim(variable.extent)}" if is_new else self._factor(variable)

    def dim(self, dim: Dim) -> str:
        products = [
            "*".join([str(scale)] * (scale != 1 or not monomial) + list(map(self._factor, monomial)))
            for monomial, scale in terms(dim)
        ]
        return " + ".join(products).replace("+ -", "- ").replace("- 1*", "- ") or "0"

    def expression(self, root: Expression) -> str:
        parts = walk([root], self._values)
        uses = Counter(child for part in parts for child in part.children)
        for part in parts:
            text = self._call(part)
            is_shared = uses[part] > 1 and bool(part.operands)
            if part is not root and (is_shared or len(text) > _LONGEST_INLINE):
                text = self._define("v", text)
            self._values[part] = text
        return self._values[root]

    def _call(self, part: Expression) -> str:
        operands, dims = [self._values[operand] for operand in part.operands], list(map(self.dim, part.dims))
        match part.form:
            case Form.CONSTANT:
                return str(scalar.constant_value(part))
            case Form.INTEGER:
                return dims[0]
            case Form.RESULT:
                return "result"
            case Form.LOAD:
                element = f"{self.tensor(part.detail)}[{', '.join(dims)}]"
                return element if part.operands[0] is scalar.TRUE else f"({element} if {operands[0]})"
            case Form.CHECK:
                return _applied("check_index", [operands[0], dims[0], operands[1]])
            case Form.CALL | Form.CAST:
                return _applied(str(part.detail), operands)

    def _factor(self, factor: Factor) -> str:
        if factor in self._uniform or factor in self._local:
            return self._uniform.get(factor) or self._local[factor]
        for part in deep_parts(factor, lambda part: part in self._uniform or part in self._local):
            self._factor(part)
        if isinstance(factor, Symbol):
            name = quoted(factor.name.replace(" ", "_"))
            text = self._name(f"{name}~").removesuffix("~0")  # each loop has a "turn", say
        elif isinstance(factor, Lookup):
            text = f"lookup({self.expression(factor.expression)})"
        elif isinstance(factor, Operation) and factor.kind in _COMPARISONS:
            left = from_terms(term for term in terms(factor.operands[0]) if term[1] > 0)
            text = f"({self.dim(left)} {_COMPARISONS[factor.kind]} {self.dim(left - factor.operands[0])})"
        elif isinstance(factor, Operation):
            text = _OPERATIONS[factor.kind].format(*map(self.dim, factor.operands))
        else:
            text = self._name("i")
        if len(text) > _LONGEST_INLINE and not isinstance(factor, Symbol):
            text = self._define("v" if factor.variables else "s", text)
        if factor.variables:
            self._local[factor] = text
        else:
            self._uniform[factor] = text
        return text

    def _name(self, prefix: str) -> str:
        self._counts[prefix] += 1
        return f"{prefix}{self._counts[prefix] - 1}"

    def _define(self, prefix: str, text: str) -> str:
        name = self._name(prefix)
        self.add(f"let {name} = {text}")
        return name


def _applied(function: str, arguments: Sequence[str]) -> str:
    return f"{function}({', '.join(arguments)})"
