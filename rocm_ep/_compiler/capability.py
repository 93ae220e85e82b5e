"""Which nodes the compiler can run. Most models run wholly on the GPU, and lowering one proves it."""

import contextlib
import json
from dataclasses import dataclass
from typing import TYPE_CHECKING

from rocm_ep._base import cache
from rocm_ep._base.threads import short_turns
from rocm_ep._compiler.collector import collector_paused
from rocm_ep._compiler.containment import keep_containers_inside
from rocm_ep._compiler.version import lowering_key
from rocm_ep._graph.model import Graph
from rocm_ep._graph.unchanged import files_of, reading

if TYPE_CHECKING:
    from rocm_ep._compiler.lowered import Lowered


@dataclass(frozen=True)
class Capability:
    reasons: tuple[str | None, ...]  # for each node, why it cannot run on the GPU, or None
    lowered: "Lowered | None" = None  # for the compile of the same graph, which then need not lower it again


def get_capability(graph: Graph) -> Capability:
    """The answer is the same for every target and every set of options."""
    key = lowering_key(graph)
    if graph.digest and (entry := cache.read_entry("capabilities", key)) is not None:
        return Capability(tuple(json.loads(bytes(entry))))
    with reading(files_of(graph)):  # or a file that is overwritten meanwhile would leave wrong reasons in the cache
        capability = _examine(graph)
    if graph.digest:
        cache.write_entry("capabilities", key, json.dumps(capability.reasons).encode())
    return capability


@collector_paused()
@short_turns()
def _examine(graph: Graph) -> Capability:
    from rocm_ep._compiler.lowered import lower_graph
    from rocm_ep._compiler.lowering.capability import is_declared, reasons_to_decline

    reasons = keep_containers_inside(graph, [None] * len(graph.nodes))
    with contextlib.suppress(Exception):  # going node by node finds the one to blame
        if not any(reasons) and is_declared(graph) and (lowered := lower_graph(graph)).optimistic:
            return Capability(reasons, lowered)
    return Capability(keep_containers_inside(graph, reasons_to_decline(graph)))
