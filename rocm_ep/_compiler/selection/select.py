"""Rewrites the primitives for one target. Every choice of algorithm is made from here."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from rocm_ep._base.targets import Target
from rocm_ep._compiler.options import CompileOptions
from rocm_ep._compiler.primitives.dataflow import Dataflow, InputElements
from rocm_ep._compiler.primitives.dtypes import INT64
from rocm_ep._compiler.primitives.origins import Origins
from rocm_ep._compiler.primitives.tensor import (
    Contraction,
    Input,
    Normalization,
    Normalizer,
    Output,
    Prefix,
    Reduction,
    Tensor,
)
from rocm_ep._compiler.primitives.timeline import timeline
from rocm_ep._compiler.primitives.whole import Accumulation, Fourier, Recurrence, Sort
from rocm_ep._compiler.selection.accumulation import select_accumulation
from rocm_ep._compiler.selection.attention_pattern import recognise_attention
from rocm_ep._compiler.selection.criteria import Criteria, as_staged
from rocm_ep._compiler.selection.fourier import select_fourier
from rocm_ep._compiler.selection.gemm import Tilings, select_gemm
from rocm_ep._compiler.selection.minor_products import MinorProducts
from rocm_ep._compiler.selection.moments import split_standardization
from rocm_ep._compiler.selection.rebuild import NewRegion, rebuild
from rocm_ep._compiler.selection.recurrence import select_recurrence
from rocm_ep._compiler.selection.sorting import select_sort
from rocm_ep._compiler.selection.splitting import is_long_softmax, split_prefix, split_reduction, split_softmax
from rocm_ep._compiler.selection.tile_choice import choose_tilings
from rocm_ep._compiler.selection.tiles import GemmShape
from rocm_ep._compiler.selection.tuning import Tuning
from rocm_ep._compiler.symbolic.polynomial import Symbol

_MOST_COMPUTE_UNITS = 1 << 16
_TRIAL_INPUT = "#trial"


@dataclass(frozen=True)
class Selection:
    """Each of its primitives has a kernel."""

    dataflow: Dataflow
    criteria: Criteria


def select(dataflow: Dataflow, target: Target, options: CompileOptions, tuning: Tuning) -> Selection:
    """`dataflow` is left as it is, so one lowering serves every target."""
    trial = None
    if tuning.trial:
        place, splits = Symbol("tiling", 0, 1 << 16), Symbol("splits", 1, 1 << 16)
        dataflow, trial = _with_trial_input(dataflow, (place, splits)), (place.dim, splits.dim)
    if tuning.observed:
        draws = tuple(replace(draw, fixed=True) for draw in dataflow.draws)
        dataflow = replace(dataflow, draws=draws, origins=Origins())
    units = Symbol("compute units", 1, _MOST_COMPUTE_UNITS)
    criteria = Criteria(as_staged(target, options), options, tuning, dataflow.region.checks.optimistic, units, trial)

    # What a whole primitive breaks down into has choices of its own, so that comes first.
    if any(
        isinstance(t, Tensor) and isinstance(t.primitive, Output | Fourier | Accumulation)
        for t in timeline(dataflow.region)
    ):
        dataflow = rebuild(dataflow, _break_down)
    minor = MinorProducts(dataflow.region)
    tilings_for = functools.cache(functools.partial(choose_tilings, criteria, minor))  # a network repeats its layers
    dataflow = rebuild(dataflow, lambda _, tensors: [_choose_kernel(criteria, t, tilings_for) for t in tensors])
    # A softmax that attention has taken in is gone by now.
    if any(isinstance(t, Tensor) and is_long_softmax(criteria.target, t) != 0 for t in timeline(dataflow.region)):
        dataflow = rebuild(dataflow, lambda scope, tensors: [split_softmax(criteria.target, scope, t) for t in tensors])
    return Selection(dataflow, criteria)


def _break_down(region: NewRegion, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    match tensors[0].primitive:
        case Output(producer=Sort() as sort):
            return select_sort(region, sort)
        case Output(producer=Recurrence() as recurrence):
            return select_recurrence(region, recurrence)
        case Fourier() as fourier:
            return [select_fourier(region, tensors[0], fourier)]
        case Accumulation() as accumulation:
            return [select_accumulation(region, tensors[0], accumulation)]
    return tensors


def _choose_kernel(criteria: Criteria, tensor: Tensor, tilings_for: Callable[[GemmShape], Tilings]) -> Tensor:
    match primitive := tensor.primitive:
        case Contraction():
            attention = recognise_attention(criteria, tensor, primitive)
            return attention or select_gemm(criteria, tensor, primitive, tilings_for)
        case Reduction():
            return split_reduction(criteria.target, tensor, primitive)
        case Normalization(normalizer=Normalizer.STANDARDIZE):
            return split_standardization(criteria.target, tensor, primitive)
        case Prefix():
            return split_prefix(criteria.target, tensor, primitive)
    return tensor


def _with_trial_input(dataflow: Dataflow, symbols: tuple[Symbol, ...]) -> Dataflow:
    position = len(dataflow.inputs)
    return replace(
        dataflow,
        input_names=(*dataflow.input_names, _TRIAL_INPUT),
        inputs=(*dataflow.inputs, Tensor((len(symbols),), INT64, Input(position), (0,))),
        input_elements=(*dataflow.input_elements, InputElements(position, symbols)),
    )
