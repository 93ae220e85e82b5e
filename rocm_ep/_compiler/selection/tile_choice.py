"""Chooses among the tilings of a GEMM, by conditions that the plan evaluates for each shape."""

import math
from dataclasses import dataclass

from rocm_ep._compiler.selection.criteria import Criteria
from rocm_ep._compiler.selection.minor_products import MinorProducts, Share
from rocm_ep._compiler.selection.tile_rules import RULED_GEMV, find_rules
from rocm_ep._compiler.selection.tiles import GemmShape, Gemv, Tile, Tiling, catalogue, fitted
from rocm_ep._compiler.selection.tuning import Label, tuner_label
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.choosing import first_that_applies
from rocm_ep._compiler.symbolic.operations import Operation
from rocm_ep._compiler.symbolic.polynomial import Dim, bounds, terms
from rocm_ep._plan.program import COUNTER_COUNT

_USUAL_SPLITS, _MOST_SPLITS, _LONGER = 16, 128, 8
_MOST_ROWS_FOR_A_GEMV = 4
_IMAGE_AXES = 3  # batch, height and width
_MOST_ROWS_TO_TRY_A_GEMV = 16


@dataclass(frozen=True)
class TileChoice:
    listed: Tiling  # as the catalogue has it
    tiling: Tiling  # fitted to the GEMM
    splits: Dim  # split-K: the blocks that share a tile's K
    label: Label  # in a tuner's plan

    @property
    def name(self) -> str:
        return self.listed.name


def choose_tilings(criteria: Criteria, minor: MinorProducts, shape: GemmShape) -> list[tuple[TileChoice, Dim]]:
    """Each choice with the condition that it is the one."""
    target, tuning, rows = criteria.target, criteria.tuning, shape.batch * shape.rows
    wanted: list[tuple[Tiling, Dim, Dim]] = []
    if criteria.trial is not None:
        place, splits = criteria.trial
        for position, tiling in enumerate(catalogue(target)):
            suits = dims.at_least(_MOST_ROWS_TO_TRY_A_GEMV, shape.rows) if isinstance(tiling, Gemv) else 1
            wanted.append((tiling, splits, dims.all_of([dims.equal(place, position), suits])))
    if tuning.pinned.tiling is not None:
        wanted.append((tuning.pinned.tiling, tuning.pinned.splits, 1))
    by_name = {tiling.name: tiling for tiling in catalogue(target)}
    for winner in tuning.winners.get(shape.key, ()):
        if winner.tiling in by_name:
            applies = dims.all_of([dims.at_least(rows, winner.fewest_rows), dims.at_least(winner.most_rows, rows)])
            wanted.append((by_name[winner.tiling], winner.splits, applies))
    is_labelled = (tuning.trial or tuning.observed) and tuning.convolver is None

    def choice(listed: Tiling, fit: Tiling, splits: Dim) -> TileChoice:
        label = tuner_label(shape.key, rows, listed.name) if is_labelled else Label()
        return TileChoice(listed, fit, _usable_splits(fit, shape, splits), label)

    candidates = [
        (choice(tiling, fit, splits), applies)
        for tiling, splits, applies in (*wanted, *_by_rule(criteria, shape, minor.share_of(shape)))
        if (fit := fitted(tiling, shape, target)) is not None
    ]
    return list(first_that_applies(candidates))


def _usable_splits(tiling: Tiling, shape: GemmShape, wanted: Dim) -> Dim:
    """No more than leaves each block a step, and each tile a counter."""
    if isinstance(tiling, Gemv) or not tiling.may_split or wanted == 1:
        return 1
    steps = dims.maximum(tiling.steps(shape), 1)
    share = dims.maximum(dims.ceil_div(steps, dims.maximum(wanted, 1)), 1)
    return dims.select(dims.at_least(COUNTER_COUNT, tiling.count(shape)), dims.ceil_div(steps, share), 1)


def _by_rule(criteria: Criteria, shape: GemmShape, share: Share) -> list[tuple[Tiling, Dim, Dim]]:
    """The first that applies is taken. The last applies to whatever is left, and splits K to fill the GPU."""
    target = criteria.target
    units = criteria.units_to_fill
    rules = find_rules(target, shape)
    wanted: list[tuple[Tiling, Dim, Dim]] = []
    # An image's pixels are never that few, whether its size is free or fixed, and one kernel less is compiled.
    is_free_image = any(isinstance(factor, Operation) for monomial, _ in terms(shape.rows) for factor in monomial)
    is_image = is_free_image or any(len(monomial) >= _IMAGE_AXES for monomial, _ in terms(shape.rows))
    may_be_few = not is_image and math.gcd(*(scale for _, scale in terms(shape.rows))) <= _MOST_ROWS_FOR_A_GEMV
    if may_be_few and not rules.smallest.winograd:  # or the weights would be kept in both forms
        suits = 1 if share is Share.NEGLIGIBLE else dims.at_least(_MOST_ROWS_FOR_A_GEMV, shape.rows)
        wanted.append((RULED_GEMV, 1, suits))
    # The general variant finds each pixel in 64-bit arithmetic, which makes a large tile's code several times as long.
    is_cumbersome = is_free_image and shape.unit.is_staged and not criteria.is_optimistic
    # On AMD, so many divisions at once leave a large tile's sums no registers.
    is_cumbersome |= shape.scattered and target.vendor == "amd"
    for rule in () if is_cumbersome or share is not Share.REAL else rules.larger:
        if isinstance(tile := fitted(rule.tile, shape, target), Tile):
            splits = _filling_splits(tile, shape, rules.filled * units, rule.split_chunks) if rule.split_chunks else 1
            blocks = 8 * tile.count(shape) * splits
            conditions = [dims.at_least(blocks, rule.fewest * units), dims.less(tile.rows, 2 * tile.seen(shape).rows)]
            if rule.most is not None:
                conditions.append(dims.at_least(rule.most * units, blocks))
            wanted.append((rule.tile, splits, dims.all_of(conditions)))
    smallest = fitted(rules.smallest, shape, target)
    assert isinstance(smallest, Tile)
    return [*wanted, (rules.smallest, _filling_splits(smallest, shape, rules.filled * units, rules.fewest_chunks), 1)]


def _filling_splits(tile: Tile, shape: GemmShape, eighths: Dim, fewest_chunks: int) -> Dim:
    """Up to that many eighths of a block in all, as long as each block keeps that much of K."""
    filling = dims.floor_div(eighths, 8 * dims.maximum(tile.count(shape), 1))
    deep_enough = dims.floor_div(tile.seen(shape).depth, fewest_chunks * shape.unit.chunk)
    # One block adds up all the parts, so many of them must each be longer.
    most = dims.clamp(dims.floor_div(deep_enough, _LONGER), _USUAL_SPLITS, _MOST_SPLITS)
    return 1 if bounds(deep_enough)[1] < 2 else dims.maximum(dims.minimum(dims.minimum(filling, deep_enough), most), 1)
