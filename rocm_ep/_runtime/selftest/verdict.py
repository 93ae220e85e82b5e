"""Decides which kernels a device can be trusted with, and remembers it."""

import contextlib
import json
import logging
import os
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from rocm_ep._base import cache
from rocm_ep._base.errors import CompileError, ProviderError
from rocm_ep._base.targets import Target, scalar_target
from rocm_ep._base.threads import try_to_start
from rocm_ep._toolchain.build import toolchain_identity

_KIND = "self-tests"
_REPORT = "Please report it, with the output of `rocm-ep doctor`."
# To import the compiler and hand out the probes. Beside a thread that computes, each file would wait 5 ms for the GIL.
_HEAD_START_SECONDS = 0.35

_Built = TypeVar("_Built")

_log = logging.getLogger("rocm_ep")
_lock = threading.Lock()


@dataclass(frozen=True)
class Verdict:
    fault: str | None = None  # what went wrong with the target's own kernels
    scalar_fault: str | None = None  # and then with the scalar ones
    obstacle: str | None = None  # why the test could not be run
    repeatable: bool = True  # it would be the same next time


_known: dict[str, Verdict] = {}


def trusted_target(target: Target, device_id: int) -> Target:
    """`target`, or its scalar form where its own kernels fail on the device. Raises ProviderError if both do."""
    key = _key(target)
    with _lock:
        stored = _recall(key)
        if key not in _known:
            _known[key] = stored or _examine_once(target, device_id)
            _warn(target, _known[key])
        elif stored is None:  # the cache has been cleared or moved since
            _store(key, _known[key])
    verdict = _known[key]
    if verdict.scalar_fault:
        raise ProviderError(
            f"{target.name} failed its self-test, even with scalar kernels. {verdict.scalar_fault} {_REPORT}"
        )
    return scalar_target(target) if verdict.fault else target


def build_trusted(target: Target, device_id: int, build: Callable[[Target], _Built]) -> _Built:
    """`build(trusted_target(...))`. A first self-test nearly always passes, so the two go side by side."""
    if start_examining(target, device_id):
        with contextlib.suppress(CompileError):  # an old compiler may lack an atom's instruction
            built = build(target)
            if trusted_target(target, device_id) == target:
                return built
    return build(trusted_target(target, device_id))


def start_examining(target: Target, device_id: int) -> bool:
    """Starts a first self-test in the background. False if the verdict is in already, or no thread starts."""
    key = _key(target)
    if key in _known or _recall(key) is not None:
        return False
    if not _lock.locked():
        examiner = threading.Thread(target=_examine_quietly, args=(target, device_id), daemon=True)
        if not try_to_start(examiner):
            return False
        examiner.join(_HEAD_START_SECONDS)
    return True


def _examine_quietly(target: Target, device_id: int) -> None:
    with contextlib.suppress(Exception):  # whoever asks next is told
        trusted_target(target, device_id)


def rejects_compiled_plans(target: Target, device_id: int) -> bool:
    """Whether plans that were compiled elsewhere use atoms that fail here. With no working compiler we cannot tell."""
    try:
        return trusted_target(target, device_id) != target
    except CompileError:
        return False
    except ProviderError:  # which compiling their source then reports
        return True


def examine(target: Target, device_id: int) -> Verdict:
    """Runs the self-test now, and stores a verdict that would be the same next time."""
    from rocm_ep._runtime.selftest.device import InconclusiveError
    from rocm_ep._runtime.selftest.trial import Trial, try_target

    key, scalar = _key(target), scalar_target(target)
    try:
        try:
            first = try_target(target, device_id)
        except CompileError as error:  # an old compiler may lack an atom's instruction
            if scalar == target:
                raise
            first = Trial(f"Its kernels do not compile: {str(error).splitlines()[0].rstrip(':.')}.", repeatable=False)
        second = try_target(scalar, device_id) if first.fault and scalar != target else first
    except InconclusiveError as error:
        return Verdict(obstacle=str(error), repeatable=False)
    verdict = Verdict(first.fault, second.fault, repeatable=first.repeatable and second.repeatable)
    _store(key, verdict)
    return verdict


def _examine_once(target: Target, device_id: int) -> Verdict:
    with cache.taking_turns(_KIND):
        return _recall(_key(target)) or examine(target, device_id)


def _key(target: Target) -> str:
    # The override makes one card pass for another.
    return repr((toolchain_identity(target), os.environ.get("HSA_OVERRIDE_GFX_VERSION", "")))


def _store(key: str, verdict: Verdict) -> None:
    if verdict.repeatable:
        cache.write_entry(_KIND, key, json.dumps([verdict.fault, verdict.scalar_fault]).encode())


def _recall(key: str) -> Verdict | None:
    entry = cache.read_entry(_KIND, key)
    return None if entry is None else Verdict(*json.loads(bytes(entry)))


def _warn(target: Target, verdict: Verdict) -> None:
    if verdict.obstacle:
        _log.warning("The self-test could not run, so %s is used unchecked. %s", target.name, verdict.obstacle)
    elif verdict.fault and not verdict.scalar_fault:
        message = "%s failed its self-test. %s It will use scalar FMA, which passed and is slower. %s"
        _log.warning(message, target.name, verdict.fault, _REPORT)
