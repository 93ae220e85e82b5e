"""Chooses among the tilings of a matrix product, by conditions that the plan evaluates for each shape."""

import math
from dataclasses import dataclass

from rocm_ep._compiler.codegen.launch import Environment
from rocm_ep._compiler.codegen.loops import first_that_applies
from rocm_ep._compiler.codegen.tile_rules import find_rules
from rocm_ep._compiler.codegen.tiles import Gemv, Product, Tile, Tiling, catalogue, fitted
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.operations import Operation
from rocm_ep._compiler.symbolic.polynomial import Dim, bounds, terms
from rocm_ep._plan.program import COUNTER_COUNT

_FEWEST_COMPUTE_UNITS = 8  # a smaller GPU is treated as this one, so that tiny products need only one tiling
_MOST_SPLITS = 16
_MOST_ROWS_FOR_A_GEMV = 4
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
    """The first that applies is taken. The last applies to whatever is left, and splits K to fill the GPU."""
    target = environment.target
    units = dims.maximum(environment.compute_units.dim, _FEWEST_COMPUTE_UNITS)
    rules = find_rules(target, product)
    wanted: list[tuple[Tiling, Dim, Dim]] = []
    # An image's pixels are never that few, whether its size is free or fixed, and one kernel less is compiled.
    is_free_image = any(isinstance(factor, Operation) for monomial, _ in terms(product.rows) for factor in monomial)
    if not is_free_image and math.gcd(*(scale for _, scale in terms(product.rows))) <= _MOST_ROWS_FOR_A_GEMV:
        wanted.append((Gemv(1), 1, dims.at_least(_MOST_ROWS_FOR_A_GEMV, product.rows)))
    # The general variant finds each pixel by 64-bit division, which makes a large tile's code up to 10 times as long.
    is_cumbersome = is_free_image and product.unit.is_staged and not environment.checks.optimistic
    for rule in () if is_cumbersome else rules.larger:
        if isinstance(tile := fitted(rule.tile, product, target), Tile):
            blocks = 8 * tile.count(product)
            conditions = [dims.at_least(blocks, rule.fewest * units), dims.less(tile.rows, 2 * product.rows)]
            if rule.most is not None:
                conditions.append(dims.at_least(rule.most * units, blocks))
            wanted.append((rule.tile, 1, dims.all_of(conditions)))
    smallest = fitted(rules.smallest, product, target)
    assert isinstance(smallest, Tile)
    filling = dims.floor_div(rules.filled * units, 8 * dims.maximum(smallest.count(product), 1))
    deep_enough = dims.floor_div(product.depth, rules.fewest_chunks * product.unit.chunk)
    splits = dims.clamp(dims.minimum(filling, deep_enough), 1, _MOST_SPLITS)
    return [*wanted, (rules.smallest, 1 if bounds(deep_enough)[1] < 2 else splits, 1)]
