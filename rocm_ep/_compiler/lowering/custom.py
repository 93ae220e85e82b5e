"""Lowers a node of a custom operator, by applying its shape rule to symbolic sizes."""

import ast
from collections.abc import Sequence

from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.primitives.custom import CustomCall
from rocm_ep._compiler.primitives.in_memory import in_memory
from rocm_ep._compiler.primitives.tensor import Constant, Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Shape
from rocm_ep._compiler.symbolic.polynomial import Dim, product
from rocm_ep._graph.custom_operators import CustomOperator
from rocm_ep._graph.custom_shapes import ELEMENT_TYPES, TensorRule, parse_formula

_MOST_THREADS_IN_A_GRID = (1 << 32) - 1  # AMD's limit
_MOST_BLOCKS = (1 << 31) - 1


def lower_custom(ctx: Context, operator: CustomOperator, inputs: Sequence[Tensor]) -> list[Tensor]:
    attributes = {**operator.attributes, **ctx.node.attributes}
    sizes = _Sizes(ctx, {name: value for name, value in attributes.items() if isinstance(value, int)})
    sizes.match(operator.inputs, inputs)
    floats = {name: value for name, value in attributes.items() if isinstance(value, float)}
    arguments = tuple(floats[item] if item in floats else sizes.evaluate(item) for item in operator.arguments)
    blocks = ctx.extent(sizes.evaluate(operator.blocks), "the number of blocks is {}")
    most_blocks = min(_MOST_BLOCKS, _MOST_THREADS_IN_A_GRID // operator.threads)
    ctx.require(dims.at_least(most_blocks, blocks), "{} blocks are more than a GPU can launch", blocks)

    call = CustomCall(tuple(map(_for_the_kernel, inputs)), operator, arguments, blocks)
    types = {rule.element: tensor.dtype for rule, tensor in zip(operator.inputs, inputs, strict=True)} | ELEMENT_TYPES
    return list(call.produce([(sizes.shape(rule), types[rule.element]) for rule in operator.outputs]))


def _for_the_kernel(tensor: Tensor) -> Tensor:
    return tensor if isinstance(tensor.primitive, Constant) else in_memory(tensor)


class _Sizes:
    """What the names in a rule stand for."""

    def __init__(self, ctx: Context, attributes: dict[str, int]) -> None:
        self._ctx = ctx
        self._values: dict[str, Dim] = dict(attributes)
        self._runs: dict[str, Shape] = {}  # by `*name`

    def match(self, rules: Sequence[TensorRule], inputs: Sequence[Tensor]) -> None:
        """The first axis to have a name gives it its value. All are then checked, as a formula may use a later one."""
        for position, (rule, tensor) in enumerate(zip(rules, inputs, strict=True)):
            spare = tensor.rank - len(rule.axes)
            fits = spare >= -1 if rule.star else spare == 0
            self._ctx.require(fits, f"input {position} has rank {{}}, which does not fit {rule}", tensor.rank)
            axis = 0
            for name in rule.axes:
                covered = tensor.shape[axis : axis + 1 + spare * (name == rule.star)]
                self._runs.setdefault(name, covered)
                if name.lstrip("*").isidentifier():
                    self._values.setdefault(name.lstrip("*"), product(covered))
                axis += len(covered)
        for position, (rule, tensor) in enumerate(zip(rules, inputs, strict=True)):
            self._ctx.require_shape(tensor, self.shape(rule), f"input {position}, {rule},")

    def shape(self, rule: TensorRule) -> Shape:
        shape: list[Dim] = []
        for axis in rule.axes:
            if axis == rule.star:
                shape += self._runs[axis]
            else:
                shape.append(self._ctx.extent(self.evaluate(axis), f"the size {axis} is {{}}"))
        return tuple(shape)

    def evaluate(self, formula: str) -> Dim:
        return self._value(parse_formula(formula))

    def _value(self, formula: ast.expr) -> Dim:
        match formula:
            case ast.Name(id=name):
                return self._values[name]
            case ast.Constant(value=int() as value):
                return int(value)
            case ast.UnaryOp(operand=operand):
                return -self._value(operand)
            case ast.BinOp(left=left, op=operator, right=right):
                return self._apply(type(operator).__name__, left, right)
            case ast.Call(func=ast.Name(id=name), args=[left, right]):
                return self._apply(name, left, right)
        raise AssertionError("check_formula allows nothing else")

    def _apply(self, operation: str, left: ast.expr, right: ast.expr) -> Dim:
        a, b = self._value(left), self._value(right)
        if divide := {"FloorDiv": dims.floor_div, "Mod": dims.mod, "ceil_div": dims.ceil_div}.get(operation):
            self._ctx.require(dims.at_least(b, 1), f"the divisor {ast.unparse(right)} is {{}}", b)
            return divide(a, dims.maximum(b, 1))
        if choose := {"min": dims.minimum, "max": dims.maximum}.get(operation):
            return choose(a, b)
        return a * b if operation == "Mult" else a + b if operation == "Add" else a - b
