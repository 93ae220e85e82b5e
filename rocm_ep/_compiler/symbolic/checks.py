"""What a plan checks at run time: the compiler's guesses, and the rules that valid input obeys."""

from collections.abc import Iterable
from dataclasses import dataclass

from rocm_ep._base.errors import Error, ModelError
from rocm_ep._compiler.symbolic.operations import equal
from rocm_ep._compiler.symbolic.polynomial import Dim, age, is_from_data


class ShapeError(ModelError):
    """A rule is broken whatever the input."""


class UndecidedError(Error):
    """A lowering depends on a condition, so it takes a variant for each answer.

    Its arguments are conditions whose answers would help. A loop may decide one of them before it starts.
    """


@dataclass(frozen=True)
class Guard:
    condition: Dim


@dataclass(frozen=True)
class Requirement:
    condition: Dim
    message: str  # with a "{}" for each value
    values: tuple[Dim, ...]


class _Facts:
    """A mapping that only grows. It starts with what an outer one holds at that moment, and copies none of it."""

    def __init__(self, outer: "_Facts | None" = None) -> None:
        self._own: dict[Dim, tuple[int, Dim]] = {}  # each value with its place in the order of arrival
        self._inherited: tuple[tuple[dict[Dim, tuple[int, Dim]], int], ...] = (
            () if outer is None else ((outer._own, len(outer._own)), *outer._inherited)
        )

    def add(self, key: Dim, value: Dim) -> None:
        self._own.setdefault(key, (len(self._own), value))

    def __len__(self) -> int:
        """Of those that it has not inherited."""
        return len(self._own)

    def get(self, key: Dim) -> Dim | None:
        if found := self._own.get(key):
            return found[1]
        for entries, visible in self._inherited:
            if (found := entries.get(key)) and found[0] < visible:
                return found[1]
        return None


class Checks:
    """The checks of one variant, in the order in which they must run."""

    def __init__(self, *, optimistic: bool, answers: Iterable[bool] = ()) -> None:
        self.optimistic = optimistic
        self.items: list[Guard | Requirement] = []
        self.decisions: list[int] = []  # where the guard of each answer is among the items
        self._answers = iter(answers)
        self._true, self._equal_to = _Facts(), _Facts()
        self._shortcuts: dict[Dim, Dim] = {}  # along chains of `_equal_to`

    @property
    def equalities(self) -> int:
        """A count that grows whenever `simplest` changes its mind."""
        return len(self._equal_to)

    def nested(self) -> "Checks":
        """For work that may not run: it knows what these know, and what it learns stays with it."""
        inner = Checks(optimistic=self.optimistic)
        inner._true, inner._equal_to = _Facts(self._true), _Facts(self._equal_to)
        return inner

    def copy(self) -> "Checks":
        """For a later stage to add to."""
        other = self.nested()
        other.items = list(self.items)
        return other

    def decide(self, condition: Dim, *others: Dim) -> bool:
        """This variant's answer to a condition that is known only at run time. `others` might do instead."""
        if self.holds(condition) or self.holds(1 - condition):
            return self.holds(condition)
        answer = next(self._answers, None)
        if answer is None:
            raise UndecidedError(condition, *others)
        self.decisions.append(len(self.items))
        self._add(Guard(condition if answer else 1 - condition))
        return answer

    def holds(self, condition: Dim) -> bool:
        return condition == 1 or self._true.get(condition) is not None

    def assume(self, *conditions: Dim, of_data: bool = False) -> bool:
        """Whether the caller may rely on all the conditions. If not, it must handle every case.

        Only the optimistic variant guesses, and only about sizes unless `of_data`: data changes too often.
        """
        guesses = [condition for condition in dict.fromkeys(conditions) if not self.holds(condition)]
        from_data = any(map(is_from_data, guesses))
        if guesses and (0 in guesses or (from_data and not of_data) or not self.optimistic):
            return False
        for guess in guesses:
            self._add(Guard(guess))
        return True

    def require(self, condition: Dim, message: str, *values: Dim) -> None:
        if condition == 0:
            pieces = message.split("{}")
            raise ShapeError("".join(piece + str(value) for piece, value in zip(pieces, (*values, ""), strict=False)))
        if not self.holds(condition):
            self._add(Requirement(condition, message, values))

    def same(self, a: Dim, b: Dim) -> bool:
        """Whether two sizes are known to be equal."""
        return self.simplest(a) == self.simplest(b)

    def simplest(self, dim: Dim) -> Dim:
        """The one form that stands for every size known to equal `dim`."""
        passed = []
        while (following := self._equal_to.get(dim)) is not None:
            passed.append(dim)
            dim = self._shortcuts.get(dim, following)
        for earlier in passed:
            self._shortcuts[earlier] = dim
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

    def _add(self, check: Guard | Requirement) -> None:
        self.items.append(check)
        self._true.add(check.condition, 1)

    def _merge(self, a: Dim, b: Dim) -> None:
        """Of two equal sizes, the one whose symbols are older is known sooner."""
        kept, dropped = sorted((self.simplest(a), self.simplest(b)), key=age)
        if kept != dropped:
            self._equal_to.add(dropped, kept)
