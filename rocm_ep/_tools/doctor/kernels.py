"""Runs the self-test and each family of kernels on a GPU."""

from collections.abc import Iterator, Mapping
from typing import Any

from rocm_ep._base.errors import CompileError, InputError
from rocm_ep._base.isolation import Worker, WorkerError
from rocm_ep._base.targets import PROVIDER_NAMES, Target, find_target
from rocm_ep._runtime.selftest import examine
from rocm_ep._session.session import InferenceSession
from rocm_ep._session.settings import DISABLE_CPU_FALLBACK
from rocm_ep._toolchain.compilers import find_compiler
from rocm_ep._tools.doctor.families import FAMILIES, Family
from rocm_ep._tools.doctor.findings import REPORT_IT, Diagnosis, ok, problem, warning
from rocm_ep._tools.verify.cases import plain_options
from rocm_ep._tools.zoo.accuracy import relative_error

_CPU = "CPUExecutionProvider"
_FLOAT16_TOLERANCE = 1e-2
_SECONDS = 300


def check_gpu(name: str, device_id: int, options: Mapping[str, str], worker: Worker) -> Iterator[Diagnosis]:
    """It stops at the first stage that all the later ones need."""
    try:
        target = find_target(name)
        yield ok("Compiler", find_compiler(target).description)
        verdict = _check_atoms(target, device_id)
    except (CompileError, InputError) as error:
        yield problem("Compiler", f"nothing can be compiled for {name}", str(error))
        return
    yield verdict
    provider = PROVIDER_NAMES[target.vendor]
    for family in FAMILIES if verdict.status != "problem" else ():
        for fp16 in (False, True)[: 1 + family.uses_atom]:
            chosen = {**options, "device_id": str(device_id), "use_tf32": "0", "fp16_enable": str(int(fp16))}
            yield _check_family(family, (provider, chosen), worker, fp16=fp16)


def _check_atoms(target: Target, device_id: int) -> Diagnosis:
    verdict = examine(target, device_id)
    if verdict.obstacle:
        return problem("Self-test", f"it could not run on {target.name}", verdict.obstacle)
    if verdict.scalar_fault:
        return problem("Self-test", f"{target.name} fails even with scalar kernels. {verdict.scalar_fault}", REPORT_IT)
    if verdict.fault:
        return warning("Self-test", f"{target.name} will use scalar FMA, which is slower. {verdict.fault}", REPORT_IT)
    tried = (target.half_atom, target.float_atom, target.tf32_atom, target.byte_atom)
    atoms = ", ".join(atom.name for atom in tried if atom)
    return ok("Self-test", f"{target.name} passes, with waves of {target.wave_size} and {atoms}")


def _check_family(family: Family, provider: tuple[str, dict[str, str]], worker: Worker, *, fp16: bool) -> Diagnosis:
    topic = family.name + ", float16" * fp16
    model, feeds = family.build()
    operators = sorted({node.op_type for node in model.graph.node} - {"Constant"})
    fix = f"{REPORT_IT} Meanwhile, `rocm-ep verify` shows whether a model is affected, and the way round."
    try:
        expected, actual = (
            worker.call(_run, model.SerializeToString(), feeds, chosen, timeout=_SECONDS)
            for chosen in ((_CPU, {}), provider)
        )
    except WorkerError as error:
        return problem(topic, f"{', '.join(operators)}: {error}", fix)
    difference, tolerance = relative_error(actual, expected), _FLOAT16_TOLERANCE if fp16 else family.tolerance
    if difference > tolerance:
        return problem(topic, f"{', '.join(operators)}: {difference:.1e} from the CPU, of {tolerance:g} allowed", fix)
    return ok(topic, f"{difference:.1e} from the CPU" if difference else "equal to the CPU")


def _run(model: bytes, feeds: Mapping[str, Any], provider: tuple[str, dict[str, str]]) -> list[Any]:
    settings = plain_options()
    if provider[0] != _CPU:
        settings.add_session_config_entry(DISABLE_CPU_FALLBACK, "1")
    return InferenceSession(model, settings, [provider]).run(None, feeds)
