"""What each main loop did on a device. The process remembers it, and so does the cache if it is repeatable."""

import json
import os
import zlib
from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass

from rocm_ep._base import cache
from rocm_ep._base.targets import Target
from rocm_ep._toolchain.build import toolchain_identity

_KIND = "self-tests"
_TURNS = 32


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
    if not stored and any(verdict.repeatable for verdict in known.values()):
        _store(key, known)  # the cache has been cleared or moved since
    return stored | known


def remember(target: Target, verdicts: Mapping[str, Verdict], *, alone: bool = False) -> None:
    """Beside the earlier verdicts, unless `alone`."""
    key = _key(target)
    with cache.taking_turns(_KIND):
        _known[key] = {**({} if alone else recall(target)), **verdicts}
        _store(key, _known[key])


def turn_to_try(names: Collection[str]) -> AbstractContextManager[None]:
    """Of processes that need the same main loops, one tries them. Those with other models seldom wait for it."""
    return cache.taking_turns(f"{_KIND}/turn-{zlib.crc32(repr(sorted(names)).encode()) % _TURNS}")


def _key(target: Target) -> str:
    # The first makes one card pass for another.
    settings = [os.environ.get(name, "") for name in ("HSA_OVERRIDE_GFX_VERSION", "ROCM_EP_MAP_TENSORS")]
    return repr(("main loops", toolchain_identity(target), settings))


def _store(key: str, verdicts: Mapping[str, Verdict]) -> None:
    faults = {name: verdict.fault for name, verdict in verdicts.items() if verdict.repeatable}
    cache.write_entry(_KIND, key, json.dumps(faults).encode())


def _stored(key: str) -> dict[str, Verdict]:
    entry = cache.read_entry(_KIND, key)
    return {} if entry is None else {name: Verdict(fault) for name, fault in json.loads(bytes(entry)).items()}
