"""Runs every probe of the self-test on a GPU, and then times it."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from rocm_ep._base.errors import CompileError, InputError
from rocm_ep._base.isolation import Worker, WorkerError
from rocm_ep._base.targets import PROVIDER_NAMES, Target, find_target
from rocm_ep._runtime.registry.host import read_compile_options
from rocm_ep._runtime.selftest.survey import FamilyResult, survey
from rocm_ep._toolchain.compilers import find_compiler
from rocm_ep._tools.doctor.findings import REPORT_IT, Diagnosis, Speeds, ok, problem, warning
from rocm_ep._tools.doctor.speed import measure_speeds

_SECONDS = 600


def check_gpu(
    name: str, device_id: int, options: Mapping[str, str], worker: Worker, *, measures: bool
) -> Iterator[Diagnosis | Speeds]:
    """It stops at the first stage that all the later ones need."""
    try:
        target = find_target(name)
        yield ok("Compiler", find_compiler(target).description)
        # Each precision has probes of its own.
        families = survey(target, replace(read_compile_options(options), fp16_enable=False), device_id)
    except (CompileError, InputError) as error:
        yield problem("Compiler", f"nothing can be compiled for {name}", str(error))
        return
    verdicts = (verdict for result in families.values() for verdict in result.verdicts.values())
    if obstacle := next(filter(None, (verdict.obstacle for verdict in verdicts)), None):
        yield problem("Self-test", f"it could not run on {name}", obstacle)
        return
    lines = [_describe(family, result) for family, result in families.items()]
    yield (summary := _summarise(target, lines))
    yield from lines
    if measures and summary.status != "problem":
        chosen = {**options, "device_id": str(device_id)}
        try:
            yield worker.call(measure_speeds, PROVIDER_NAMES[target.vendor], chosen, timeout=_SECONDS)
        except WorkerError as error:
            yield warning("Speed", f"it could not be measured. {error}", REPORT_IT)


def _summarise(target: Target, lines: list[Diagnosis]) -> Diagnosis:
    statuses = {line.status for line in lines}
    if "problem" in statuses:
        return problem("Self-test", f"{target.name} fails, and scalar kernels are no way round", REPORT_IT)
    if "warning" in statuses:
        return warning("Self-test", f"{target.name} will use scalar FMA for some models, which is slower", REPORT_IT)
    tried = (target.half_atom, target.group_atom, target.float_atom, target.tf32_atom, target.byte_atom)
    atoms = ", ".join(atom.name for atom in tried if atom)
    return ok("Self-test", f"{target.name} passes, with waves of {target.wave_size} and {atoms}")


def _describe(family: str, result: FamilyResult) -> Diagnosis:
    verdicts = result.verdicts.values()
    if faults := "\n".join(dict.fromkeys(verdict.fault for verdict in verdicts if verdict.fault)):
        if result.has_fallback:
            return warning(family, faults, f"{REPORT_IT} Meanwhile, a model that needs these gets scalar kernels.")
        fix = f"{REPORT_IT} Meanwhile, `rocm-ep verify` shows whether a model is affected, and the way round."
        return problem(family, faults, fix)
    error = max(verdict.error for verdict in verdicts)
    count = f"{len(verdicts)} probe{'s' * (len(verdicts) > 1)}"
    return ok(family, f"{count}, within {error:.1e} of NumPy" if error else f"{count}, equal to NumPy")
