"""What each main loop did on a device. The process remembers it, and so does the cache if it is repeatable."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass

from rocm_ep._base import cache
from rocm_ep._base.targets import Target
from rocm_ep._toolchain.build import toolchain_identity

KIND = "self-tests"


@dataclass(frozen=True)
class Verdict:
    fault: str | None = None  # what went wrong, as a sentence
    obstacle: str | None = None  # why the probe could not be run
    error: float = 0.0  # as `SolvedGraph.error_of` gives it
    repeatable: bool = True  # false where a busy machine or an old compiler could be to blame

    @property
    def passed(self) -> bool:
        return not (self.fault or self.obstacle)


_known: dict[str, dict[str, Verdict]] = {}


def recall(target: Target) -> dict[str, Verdict]:
    """By the main loop's name."""
    key = _key(target)
    stored, known = _stored(key), _known.get(key, {})
    if not stored and any(
        verdict.repeatable for verdict in known.values()
    ):  # the cache has been cleared or moved since
        _store(key, known)
    return stored | known


def remember(target: Target, verdicts: Mapping[str, Verdict], *, alone: bool = False) -> None:
    """Beside the earlier verdicts, unless `alone`."""
    key = _key(target)
    _known[key] = {**({} if alone else recall(target)), **verdicts}
    _store(key, _known[key])


def _key(target: Target) -> str:
    # The override makes one card pass for another.
    return repr(("main loops", toolchain_identity(target), os.environ.get("HSA_OVERRIDE_GFX_VERSION", "")))


def _store(key: str, verdicts: Mapping[str, Verdict]) -> None:
    faults = {name: verdict.fault for name, verdict in verdicts.items() if verdict.repeatable}
    cache.write_entry(KIND, key, json.dumps(faults).encode())


def _stored(key: str) -> dict[str, Verdict]:
    entry = cache.read_entry(KIND, key)
    return {} if entry is None else {name: Verdict(fault) for name, fault in json.loads(bytes(entry)).items()}
