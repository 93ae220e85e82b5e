"""What a plan checks at run time: the compiler's guesses, and the rules that valid input obeys."""

from collections.abc import Iterable
from dataclasses import dataclass

from rocm_ep._base.errors import Error, ModelError
from rocm_ep._compiler.symbolic.operations import equal
from rocm_ep._compiler.symbolic.polynomial import Dim, Symbol, leaves


class ShapeError(ModelError):
    """A rule is broken whatever the input."""


class UndecidedError(Error):
    """A lowering depends on a condition, so it takes a variant for each answer."""


@dataclass(frozen=True)
class Guard:
    condition: Dim


@dataclass(frozen=True)
class Requirement:
    condition: Dim
    message: str  # with a "{}" for each value
    values: tuple[Dim, ...]


class Checks:
    """The checks of one variant, in the order in which they must run."""

    def __init__(self, *, optimistic: bool, answers: Iterable[bool] = ()) -> None:
        self.optimistic = optimistic
        self.items: list[Guard | Requirement] = []
        self.decisions: list[int] = []  # where the guard of each answer is among the items
        self._answers = iter(answers)
        self._true: set[Dim] = {1}
        self._equal_to: dict[Dim, Dim] = {}

    def nested(self) -> "Checks":
        """For work that may not run: it knows what these know, and what it learns stays with it."""
        inner = Checks(optimistic=self.optimistic)
        inner._true, inner._equal_to = set(self._true), dict(self._equal_to)
        return inner

    def copy(self) -> "Checks":
        """For a later stage to add to."""
        other = self.nested()
        other.items = list(self.items)
        return other

    def decide(self, condition: Dim) -> bool:
        """This variant's answer to a condition that is known only at run time."""
        if self.holds(condition) or self.holds(1 - condition):
            return self.holds(condition)
        answer = next(self._answers, None)
        if answer is None:
            raise UndecidedError
        self.decisions.append(len(self.items))
        self.items.append(Guard(condition if answer else 1 - condition))
        self._true.add(self.items[-1].condition)
        return answer

    def holds(self, condition: Dim) -> bool:
        return condition in self._true

    def assume(self, *conditions: Dim, of_data: bool = False) -> bool:
        """Whether the caller may rely on all the conditions. If not, it must handle every case.

        Only the optimistic variant guesses, and only about sizes unless `of_data`: data changes too often.
        """
        guesses = [condition for condition in dict.fromkeys(conditions) if not self.holds(condition)]
        from_data = any(isinstance(leaf, Symbol) and leaf.from_data for guess in guesses for leaf in leaves(guess))
        if guesses and (0 in guesses or (from_data and not of_data) or not self.optimistic):
            return False
        self.items += map(Guard, guesses)
        self._true.update(guesses)
        return True

    def require(self, condition: Dim, message: str, *values: Dim) -> None:
        if condition == 0:
            pieces = message.split("{}")
            raise ShapeError("".join(piece + str(value) for piece, value in zip(pieces, (*values, ""), strict=False)))
        if not self.holds(condition):
            self.items.append(Requirement(condition, message, values))
            self._true.add(condition)

    def same(self, a: Dim, b: Dim) -> bool:
        """Whether two sizes are known to be equal."""
        return self.simplest(a) == self.simplest(b)

    def simplest(self, dim: Dim) -> Dim:
        """The one form that stands for every size known to equal `dim`."""
        while dim in self._equal_to:
            dim = self._equal_to[dim]
        return dim

    def assume_equal(self, a: Dim, b: Dim) -> bool:
        if not self.same(a, b) and not self.assume(equal(a, b)):
            return False
        self._merge(a, b)
        return True

    def require_equal(self, a: Dim, b: Dim, message: str) -> Dim:
        """`message` has a "{}" for each of the two sizes."""
        if not self.same(a, b):
            self.require(equal(a, b), message, a, b)
            self._merge(a, b)
        return self.simplest(a)

    def _merge(self, a: Dim, b: Dim) -> None:
        kept, dropped = sorted((self.simplest(a), self.simplest(b)), key=_age)
        if kept != dropped:
            self._equal_to[dropped] = kept


def _age(dim: Dim) -> int:
    """Of two equal sizes, the one whose symbols are older is known sooner."""
    return max((leaf.serial for leaf in leaves(dim)), default=-1)
