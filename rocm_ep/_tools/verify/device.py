"""Runs a model on the device under test, in a process that a GPU fault may end."""

import logging.handlers
import queue
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rocm_ep._base import cache
from rocm_ep._base.isolation import Worker, WorkerError, WorkerStartError
from rocm_ep._session.session import InferenceSession
from rocm_ep._tools.verify.cases import plain_options


@dataclass(frozen=True)
class Attempt:
    outputs: list[Any] = field(default_factory=list)
    failure: str | None = None  # why there are none
    nodes_on_device: int = 0
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class DeviceUnderTest:
    provider: str
    options: Mapping[str, str]
    timeout: float
    worker: Worker

    def run(self, model: Path, feeds: Mapping[str, Any], *, is_throwaway: bool) -> Attempt:
        arguments = (model, self.provider, self.options, feeds, is_throwaway)
        try:
            return self.worker.call(_run, *arguments, timeout=self.timeout)
        except WorkerStartError:
            raise
        except WorkerError as error:
            return Attempt(failure=str(error))


def _run(
    model: Path, provider: str, options: Mapping[str, str], feeds: Mapping[str, Any], is_throwaway: bool
) -> Attempt:
    if is_throwaway:
        cache.stop_storing("capabilities", "graphs", "plans")
    records: queue.SimpleQueue[logging.LogRecord] = queue.SimpleQueue()
    logging.getLogger("rocm_ep").handlers = [logging.handlers.QueueHandler(records)]
    session = InferenceSession(model, plain_options(), [(provider, dict(options))], enable_fallback=0)
    outputs = session.run(None, feeds)
    nodes = sum(item.provider == provider for item in session.get_placement())
    return Attempt(outputs, None, nodes, tuple(records.get().getMessage() for _ in range(records.qsize())))
