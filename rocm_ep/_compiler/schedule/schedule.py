"""Makes a schedule."""

from collections.abc import Sequence

from rocm_ep._compiler.primitives.dataflow import Branch, Readback, Region, Repeat
from rocm_ep._compiler.primitives.tensor import Tensor
from rocm_ep._compiler.schedule.bundles import bundle_before_attention
from rocm_ep._compiler.schedule.concatenation import join_in_place
from rocm_ep._compiler.schedule.fusion import fuse
from rocm_ep._compiler.schedule.gating import fuse_gates
from rocm_ep._compiler.schedule.gemv_fusion import fuse_into_gemvs
from rocm_ep._compiler.schedule.narrowing import narrowed_operands
from rocm_ep._compiler.schedule.steps import Control, Schedule
from rocm_ep._compiler.schedule.tallies import shared_sums, tally_in_gemms
from rocm_ep._compiler.schedule.updates import place_updates


def schedule(region: Region, *, fp16_enable: bool, is_timed: bool = False) -> Schedule:
    """Where a tuner times the GEMMs, each does its own work and no other's."""
    return _schedule(region, fp16_enable, is_timed, region.results)[0]


def _schedule(
    region: Region, fp16_enable: bool, is_timed: bool, outputs: Sequence[Tensor] = ()
) -> tuple[Schedule, list[Tensor]]:
    barriers = [b if isinstance(b, Readback) else _control(b, fp16_enable, is_timed) for b in region.barriers]
    steps, older = fuse(region, barriers)
    steps = fuse_gates(steps, region.results, region.checks)
    if not is_timed:
        steps = fuse_into_gemvs(steps, region.results)
    steps, lodgers = place_updates(region, steps, outputs)
    narrowed = narrowed_operands(region, steps) if fp16_enable else {}
    if not is_timed:
        steps = tally_in_gemms(steps, narrowed)
        lodgers |= shared_sums(steps)
    steps = bundle_before_attention(join_in_place(region, steps, narrowed))
    return Schedule(region, steps, narrowed, lodgers), older


def _control(flow: Branch | Repeat, fp16_enable: bool, is_timed: bool) -> Control:
    bodies = [_schedule(region, fp16_enable, is_timed) for region in flow.regions]
    reads = dict.fromkeys(tensor for _, older in bodies for tensor in older)
    for item in flow.carried if isinstance(flow, Repeat) else ():
        reads.pop(item.current, None)
        reads[item.first] = None
    return Control(flow, tuple(body for body, _ in bodies), tuple(reads))
