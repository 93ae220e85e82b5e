"""Tries a target's kernels once: compiled here, and run in a child process, which a GPU fault would abort."""

from dataclasses import dataclass

from rocm_ep._base.errors import ProviderError
from rocm_ep._base.isolation import Worker, WorkerCrashError, WorkerError, WorkerStoppedError
from rocm_ep._base.targets import PROVIDER_NAMES, Target
from rocm_ep._compiler.pipeline import draft_plan
from rocm_ep._plan.encoding import encode_plan
from rocm_ep._runtime.selftest.device import InconclusiveError, open_device, run_plan
from rocm_ep._runtime.selftest.probes import probes_for
from rocm_ep._toolchain.installs import variables_for_child

_SECONDS = 120.0


@dataclass(frozen=True)
class Trial:
    fault: str | None = None
    repeatable: bool = True  # false where a busy machine could be to blame


def try_target(target: Target, device_id: int) -> Trial:
    """Raises CompileError, or InconclusiveError."""
    probes = probes_for(target)
    drafts = [draft_plan(probe.graph, target, probe.options, complete=False) for probe in probes]
    place = (PROVIDER_NAMES[target.vendor], device_id)
    variables = (
        {"ROCM_EP_EMULATE": target.arch} if target.emulated else {"ROCM_EP_EMULATE": "", **variables_for_child()}
    )
    wrong: list[str] = []
    try:
        with Worker(quiet=True, variables=variables) as worker:
            worker.warm_up(open_device, *place)
            blobs = [encode_plan(draft.build()[0]) for draft in drafts]
            for probe, blob in zip(probes, blobs, strict=True):
                inputs, count = list(probe.inputs.values()), len(probe.graph.outputs)
                wrong += probe.wrong_parts(worker.call(run_plan, *place, blob, inputs, count, timeout=_SECONDS))
    except WorkerStoppedError as error:
        return Trial(str(error), repeatable=False)
    except WorkerError as error:
        if isinstance(error, WorkerCrashError) or isinstance(error.__cause__, ProviderError):
            return Trial(str(error))
        raise InconclusiveError(str(error)) from None
    return Trial(f"Wrong results came from {' and '.join(wrong)}." if wrong else None)
