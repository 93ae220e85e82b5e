"""How timing can overrule the choice of a matrix product's tiling."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from rocm_ep._compiler.symbolic.polynomial import Dim
from rocm_ep._compiler.tuning_file import DEFAULT, Record


@dataclass(frozen=True)
class Winner:
    """The fastest way for a product whose rows, times its batch, lie in this range."""

    fewest_rows: int
    most_rows: int
    tiling: str  # a name from the catalogue; one that is not there is ignored
    splits: int


@dataclass(frozen=True)
class Tuning:
    winners: Mapping[str, Sequence[Winner]] = field(default_factory=dict)  # by Product.key
    # A plan for trials holds the whole catalogue. These choose a place in it, and a number of splits, at run time.
    trial: tuple[Dim, Dim] | None = None
    # A product's launches are labelled key|rows|tiling, and no others are. Every run draws the same random numbers.
    observed: bool = False
    # DEFAULT or LIBRARY: who does every convolution that the DNN library could. Only those launches are then labelled.
    convolutions: str | None = None


def winners_among(records: Iterable[Record]) -> dict[str, list[Winner]]:
    """Where the reaches of two records overlap, the nearer one decides."""
    winners: dict[str, list[Winner]] = {}
    for product, group in itertools.groupby(sorted(records), lambda record: record.product):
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
        winners[product] = ranges
    return winners
