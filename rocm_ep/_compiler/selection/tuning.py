"""How timing can overrule the choice of a GEMM's tiling, and how a tuner tries the others."""

import enum
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from rocm_ep._compiler.selection.tiles import Tiling
from rocm_ep._compiler.symbolic.polynomial import Dim
from rocm_ep._compiler.tuning_file import DEFAULT, LIBRARY, Record


@dataclass(frozen=True)
class Winner:
    """The fastest way for a GEMM whose rows, times its batch, lie in this range."""

    fewest_rows: int
    most_rows: int
    tiling: str  # a name from the catalogue; one that is not there is ignored
    splits: int


class Convolver(enum.Enum):
    """Who computes a convolution. The value is its name in a tuning file."""

    OURS = DEFAULT
    DNN_LIBRARY = LIBRARY


@dataclass(frozen=True)
class Pinned:
    """Choices that are made whatever the sizes, so that a small probe reaches the main loop of a large problem."""

    tiling: Tiling | None = None  # of every GEMM
    splits: int = 1
    units_to_fill: int | None = None  # in place of the card's compute units


@dataclass(frozen=True)
class Tuning:
    winners: Mapping[str, Sequence[Winner]] = field(default_factory=dict)  # by GemmShape.key
    # The plan holds the whole catalogue, and takes one more input, last: an int64 place in it, and a number of splits.
    trial: bool = False
    # The plan is a tuner's: only GEMMs are labelled, what they store is output too, and random numbers repeat.
    observed: bool = False
    # Who does every convolution that the DNN library could. Only those launches are then labelled.
    convolver: Convolver | None = None
    pinned: Pinned = Pinned()


class Label(NamedTuple):
    """What a launch is called when it is timed."""

    text: str = ""
    value: Dim | None = None  # takes the place of "{}" in the text


def tuner_label(key: str, rows: Dim, tiling: str) -> Label:
    return Label(f"{key}|{rows}|{tiling}") if isinstance(rows, int) else Label(f"{key}|{{}}|{tiling}", rows)


def winners_among(records: Iterable[Record]) -> dict[str, list[Winner]]:
    """Where the reaches of two records overlap, the nearer one decides."""
    winners: dict[str, list[Winner]] = {}
    for key, group in itertools.groupby(sorted(records), lambda record: record.product):
        ranges: list[Winner] = []
        own = list(group)
        borders = [0, *(math.isqrt(a.rows * b.rows) for a, b in itertools.pairwise(own)), own[-1].reach[-1]]
        for record, (after, until) in zip(own, itertools.pairwise(borders), strict=True):
            new = Winner(max(record.reach[0], after + 1), min(record.reach[-1], until), record.tiling, record.splits)
            last = ranges[-1] if ranges else None
            if last and (last.most_rows + 1, last.tiling, last.splits) == (new.fewest_rows, new.tiling, new.splits):
                ranges[-1] = replace(last, most_rows=new.most_rows)
            elif record.tiling != DEFAULT:
                ranges.append(new)
        winners[key] = ranges
    return winners
