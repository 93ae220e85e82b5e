"""Writes a plan's integer program."""

from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, MutableMapping
from contextlib import contextmanager

from rocm_ep._compiler.symbolic.operations import Kind, Operation
from rocm_ep._compiler.symbolic.polynomial import Dim, Factor, Symbol, deep_parts, terms
from rocm_ep._plan.program import Instruction, Op, Program

_LOWEST = -(1 << 63)
_OPS = {
    Kind.FLOOR_DIV: Op.FLOOR_DIV,
    Kind.MOD: Op.MOD,
    Kind.MINIMUM: Op.MIN,
    Kind.MAXIMUM: Op.MAX,
    Kind.NOT_NEGATIVE: Op.GREATER_EQUAL,
    Kind.IS_ZERO: Op.EQUAL,
    Kind.SELECT: Op.SELECT,
    Kind.BRACKET: Op.ADD,
}


class ProgramWriter:
    """Each value is computed once, where it is first needed. Only `move` writes a register a second time."""

    def __init__(self, load_symbol: Callable[[Symbol], None]) -> None:
        """`load_symbol` must write the instruction that sets `self.symbol(symbol)`."""
        self._load_symbol = load_symbol
        self._initial: list[int] = []
        self._instructions: list[Instruction] = []
        self._messages: dict[str, int] = {}
        self._registers: MutableMapping[Dim | Factor | Instruction, int] = {}

    def finish(self) -> Program:
        return Program(tuple(self._initial), tuple(self._instructions), tuple(self._messages))

    def emit(self, op: Op, *operands: int) -> None:
        self._instructions.append(Instruction(op, operands))

    def produce(self, op: Op, *operands: int) -> int:
        register = self._new_register()
        self.emit(op, register, *operands)
        return register

    def variable(self) -> int:
        """A register for `move` to write."""
        return self._new_register()

    def move(self, moves: Iterable[tuple[int, int]]) -> None:
        """Sets each pair's first register to what the second held before any of them was set."""
        zero = self.value(0)
        for target, copy in [(target, self.produce(Op.ADD, source, zero)) for target, source in moves]:
            self.emit(Op.ADD, target, copy, zero)

    @contextmanager
    def when(self, condition: int) -> Iterator[None]:
        """The instructions within are skipped if the register is 0."""
        jump = len(self._instructions)
        self.emit(Op.JUMP_IF_ZERO)
        with self._scope():
            yield
        self._instructions[jump] = Instruction(Op.JUMP_IF_ZERO, (condition, len(self._instructions)))

    @contextmanager
    def while_(self, condition: Dim) -> Iterator[None]:
        top = len(self._instructions)
        with self._scope(), self.when(self.value(condition)):
            yield
            self.emit(Op.JUMP_IF_ZERO, self.value(0), top)

    @contextmanager
    def _scope(self) -> Iterator[None]:
        """What is computed within is forgotten afterwards: it may have been skipped, or have gone stale."""
        outer, self._registers = self._registers, ChainMap({}, self._registers)
        yield
        self._registers = outer

    def message(self, text: str) -> int:
        return self._messages.setdefault(text, len(self._messages))

    def symbol(self, symbol: Symbol) -> int:
        """The register for the caller to load."""
        self._registers[symbol] = self._new_register()
        return self._registers[symbol]

    def value(self, dim: Dim) -> int:
        if dim not in self._registers:
            self._registers[dim] = self._new_register(dim) if isinstance(dim, int) else self._sum(dim)
        return self._registers[dim]

    def _new_register(self, initial: int = 0) -> int:
        self._initial.append((initial + (1 << 63)) % (1 << 64) - (1 << 63))
        return len(self._initial) - 1

    def _compute(self, op: Op, *operands: int) -> int:
        key = Instruction(op, operands)
        if key not in self._registers:
            self._registers[key] = self.produce(op, *operands)
        return self._registers[key]

    def _sum(self, dim: Dim) -> int:
        total, subtracted = None, []
        for monomial, scale in terms(dim):
            if scale == -1 and len(monomial) == 1 and monomial[0].low == _LOWEST:  # negating it could overflow
                subtracted.append(monomial[0])
                continue
            term, *factors = [*map(self._factor, monomial), *([self.value(scale)] * (scale != 1 or not monomial))]
            for factor in factors:
                term = self._compute(Op.MUL, term, factor)
            total = term if total is None else self._compute(Op.ADD, total, term)
        total = self.value(0) if total is None else total
        for part in subtracted:
            total = self._compute(Op.SUB, total, self._factor(part))
        return total

    def _factor(self, factor: Factor) -> int:
        if factor not in self._registers:
            if isinstance(factor, Operation):
                for part in deep_parts(factor, self._registers.__contains__):
                    self._factor(part)
                operands = factor.operands + (0,) * (len(factor.operands) == 1)
                self._registers[factor] = self._compute(_OPS[factor.kind], *map(self.value, operands))
            else:
                assert isinstance(factor, Symbol)
                self._load_symbol(factor)
        return self._registers[factor]
