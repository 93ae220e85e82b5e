"""Chooses among the tilings of a matrix product, by conditions that the plan evaluates for each shape."""

from dataclasses import dataclass

from rocm_ep._codegen.launch import Environment
from rocm_ep._codegen.loops import first_that_applies
from rocm_ep._codegen.tiles import Gemv, Product, Tile, Tiling, catalogue, fitted
from rocm_ep._plan.program import COUNTER_COUNT
from rocm_ep._symbolic import operations as dims
from rocm_ep._symbolic.polynomial import Dim

_FEWEST_COMPUTE_UNITS = 8  # a smaller GPU is treated as this one, so that tiny products need only one tiling
_MOST_ROWS_TO_TRY_A_GEMV = 16


@dataclass(frozen=True)
class Choice:
    name: str  # in the catalogue
    tiling: Tiling
    splits: Dim = 1  # the blocks that share a tile's K


def choose(environment: Environment, product: Product) -> list[tuple[Choice, Dim]]:
    """Each choice with the condition that it is the one."""
    target, tuning, rows = environment.target, environment.tuning, product.batch * product.rows
    wanted: list[tuple[Tiling, Dim, Dim]] = []
    if tuning.trial is not None:
        place, splits = tuning.trial
        for position, tiling in enumerate(catalogue(target)):
            suits = dims.at_least(_MOST_ROWS_TO_TRY_A_GEMV, product.rows) if isinstance(tiling, Gemv) else 1
            wanted.append((tiling, splits, dims.all_of([dims.equal(place, position), suits])))
    by_name = {tiling.name: tiling for tiling in catalogue(target)}
    for winner in tuning.winners.get(product.key, ()):
        if winner.tiling in by_name:
            applies = dims.all_of([dims.at_least(rows, winner.fewest_rows), dims.at_least(winner.most_rows, rows)])
            wanted.append((by_name[winner.tiling], winner.splits, applies))
    candidates = [
        (Choice(tiling.name, fit, _usable_splits(fit, product, splits)), applies)
        for tiling, splits, applies in (*wanted, *_by_rule(environment, product))
        if (fit := fitted(tiling, product, target)) is not None
    ]
    return list(first_that_applies(candidates))


def _usable_splits(tiling: Tiling, product: Product, wanted: Dim) -> Dim:
    """No more than leaves each block a step, and each tile a counter."""
    if isinstance(tiling, Gemv) or not tiling.may_split or wanted == 1:
        return 1
    steps = dims.maximum(tiling.steps(product), 1)
    share = dims.maximum(dims.ceil_div(steps, dims.maximum(wanted, 1)), 1)
    return dims.select(dims.at_least(COUNTER_COUNT, tiling.count(product)), dims.ceil_div(steps, share), 1)


def _by_rule(environment: Environment, product: Product) -> list[tuple[Tiling, Dim, Dim]]:
    units = dims.maximum(environment.compute_units.dim, _FEWEST_COMPUTE_UNITS)
    if environment.target.async_copy:
        tiles = [Tile(128, 64, 8, 3), Tile(64, 64, 8, 4, 2), Tile(32, 32, 16, 4, 4)]
    else:
        tiles = [Tile(128, 64, 4, 2), Tile(32, 32, 16, 2, 4)]
    return [(tile, 1, dims.at_least(tile.count(product), units)) for tile in tiles]
