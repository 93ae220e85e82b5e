"""How timing can overrule the choice of a matrix product's tiling."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from rocm_ep._symbolic.polynomial import Dim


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
    # Its launches are labelled with the product's key, its rows, and the tiling's name.
    trial: tuple[Dim, Dim] | None = None
