"""Tries probes once: compiled here, and run in a child process, which a GPU fault would abort."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from rocm_ep._base.errors import CompileError, InputError, ProviderError
from rocm_ep._base.isolation import Worker, WorkerCrashError, WorkerError, WorkerStoppedError
from rocm_ep._base.targets import PROVIDER_NAMES, Target, scalar_target
from rocm_ep._compiler.pipeline import Draft
from rocm_ep._compiler.selection.main_loops import SimpleLoop
from rocm_ep._plan.encoding import encode_plan
from rocm_ep._runtime.selftest.device import open_device, run_plan
from rocm_ep._runtime.selftest.probes import Probe, probe_for
from rocm_ep._runtime.selftest.verdict import Verdict
from rocm_ep._toolchain.build import KernelBuilder
from rocm_ep._toolchain.installs import variables_for_child
from rocm_ep._toolchain.source import KernelSource

_SECONDS = 120.0


def try_probes(
    probes: Sequence[Probe], target: Target, device_id: int, builder: KernelBuilder | None = None
) -> dict[str, Verdict]:
    """For each probe, and for the main loops that one which passes implies. Raises CompileError if nothing compiles.

    Through a new `builder` of its own, the caller can cancel the compiles.
    """
    verdicts: dict[str, Verdict] = {}
    with builder or KernelBuilder(target) as building:
        for probe, verdict in zip(probes, _verdicts(probes, target, device_id, building), strict=True):
            verdicts |= dict.fromkeys((probe.name, *(() if verdict.fault else probe.implies)), verdict)
    return verdicts


def _verdicts(probes: Sequence[Probe], target: Target, device_id: int, builder: KernelBuilder) -> Iterator[Verdict]:
    place = (PROVIDER_NAMES[target.vendor], device_id)
    variables = (
        {"ROCM_EP_EMULATE": target.arch} if target.emulated else {"ROCM_EP_EMULATE": "", **variables_for_child()}
    )
    with Worker(quiet=True, variables=variables) as worker:
        with suppress(WorkerError):  # which the first call reports
            worker.warm_up(open_device, *place)
        drafted = [probe.draft(target, builder.offer) for probe in probes]
        images = _build_together([draft for _, draft in drafted], target, builder)
        for position, (probe, (solved, draft)) in enumerate(zip(probes, drafted, strict=True)):
            try:
                plan = (
                    draft.plan([images[s] for s in draft.sources], draft.tables.weights.arrays)
                    if images
                    else draft.build()[0]
                )
                arguments = (encode_plan(plan), list(solved.inputs.values()), len(plan.outputs))
                yield _judge(probe, solved.error_of(worker.call(run_plan, *place, *arguments, timeout=_SECONDS)))
            except CompileError as error:
                cause = str(error).splitlines()[0].rstrip(":.")
                yield Verdict(f"The kernel for {probe.name} does not compile: {cause}.", repeatable=False)
            except WorkerError as error:
                verdict = _after_failure(probe, error)
                if not verdict.repeatable:  # the others would only wait as long, or fail to start as well
                    yield from [verdict] * (len(probes) - position)
                    return
                yield verdict
        worker.dismiss()


def _build_together(drafts: Sequence[Draft], target: Target, builder: KernelBuilder) -> dict[KernelSource, bytes]:
    """Nothing, if one of them does not compile."""
    sources = [source for draft in drafts for source in draft.sources]
    try:
        return dict(zip(sources, builder.build(sources).images, strict=True))
    except CompileError:  # an old compiler may lack an atom's instruction, but it builds the plainest kernel
        scalar = scalar_target(target)
        probe_for(SimpleLoop.POINTWISE, scalar).draft(scalar)[1].build()
        return {}


def _judge(probe: Probe, error: float) -> Verdict:
    return Verdict(None if error <= probe.tolerance else f"Wrong results came from {probe.name}.", error=error)


def _after_failure(probe: Probe, error: WorkerError) -> Verdict:
    is_stopped = isinstance(error, WorkerStoppedError)
    # A probe's input is valid, so only a wrong value can have made it seem otherwise.
    if is_stopped or isinstance(error, WorkerCrashError) or isinstance(error.__cause__, ProviderError | InputError):
        return Verdict(f"The probe of {probe.name} failed. {error}", repeatable=not is_stopped)
    return Verdict(obstacle=str(error), repeatable=False)
