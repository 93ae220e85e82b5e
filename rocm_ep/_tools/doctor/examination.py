"""Takes the checks in order, from the system up."""

import os
from collections.abc import Iterator, Mapping

from rocm_ep._base.isolation import Worker, WorkerError
from rocm_ep._base.targets import PROVIDER_NAMES
from rocm_ep._tools.doctor.driver import check_driver, check_variables, find_cards
from rocm_ep._tools.doctor.findings import Diagnosis, Speeds, ok, problem
from rocm_ep._tools.doctor.installs import check_installs
from rocm_ep._tools.doctor.packages import check_onnxruntime, check_system
from rocm_ep._tools.doctor.runtime import GpuRuntime, inspect_runtime
from rocm_ep._tools.doctor.storage import check_cache

_RUNTIME_SECONDS = 60


def examine_machine(
    provider: str | None, options: Mapping[str, str], *, runs_kernels: bool, measures: bool
) -> Iterator[Diagnosis | Speeds]:
    """Kernels run on the first GPU of each architecture, or on the one that the option device_id names."""
    yield from check_system()
    with Worker(quiet=True) as worker:
        yield check_onnxruntime(worker)
        yield check_cache()
        cards = find_cards()
        runtime = _inspect(provider or PROVIDER_NAMES["amd"], worker)
        is_emulating = bool(os.environ.get("ROCM_EP_EMULATE"))
        if not (provider or runtime.gpus or cards or is_emulating):
            runtime = max(runtime, _inspect(PROVIDER_NAMES["nvidia"], worker), key=lambda found: len(found.gpus))
        if runtime.provider == PROVIDER_NAMES["amd"] and not is_emulating:
            yield from check_driver(cards)
            yield from check_variables(cards)
            yield from check_installs(runtime)
        yield from _describe(runtime)

        wanted = [gpu for gpu in runtime.gpus if options.get("device_id", str(gpu.device_id)) == str(gpu.device_id)]
        if runtime.gpus and not wanted:
            yield problem("GPU", f"there is no device {options['device_id']}", "Choose a device_id from those above.")
        if runs_kernels:
            from rocm_ep._tools.doctor.kernels import check_gpu

            for target in dict.fromkeys(gpu.target for gpu in wanted):
                device_id = next(gpu.device_id for gpu in wanted if gpu.target == target)
                yield from check_gpu(target, device_id, options, worker, measures=measures)


def _inspect(provider: str, worker: Worker) -> GpuRuntime:
    try:
        return worker.call(inspect_runtime, provider, timeout=_RUNTIME_SECONDS)
    except WorkerError as error:
        return GpuRuntime(
            provider, "", (), f"Reinstall the runtime, or set ROCM_PATH to another. It failed to start. {error}"
        )


def _describe(runtime: GpuRuntime) -> Iterator[Diagnosis]:
    if runtime.description:
        yield ok("Runtime", runtime.description)
    if runtime.failure:
        yield problem(
            "GPU" if runtime.description else "Runtime", f"{runtime.provider} cannot be used", runtime.failure
        )
    for gpu in runtime.gpus:
        yield ok(f"GPU {gpu.device_id}", ", ".join(filter(None, (gpu.target, gpu.description))))
