"""Answers the two questions that a host has: which nodes can run on the GPU, and with what plan."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from rocm_ep import _compiler
from rocm_ep._base import cache
from rocm_ep._base.errors import CompileError, reporting_exhaustion
from rocm_ep._base.targets import Target, find_target
from rocm_ep._compiler import Capability, CompiledPartition
from rocm_ep._compiler.version import lowering_key
from rocm_ep._graph.model import Graph
from rocm_ep._runtime.partition.exclusions import exclude_nodes
from rocm_ep._runtime.registry.host import read_compile_options
from rocm_ep._runtime.selftest import Announce, build_trusted, interrupting_self_tests, start_examining
from rocm_ep._toolchain.source import Progress

if TYPE_CHECKING:
    from rocm_ep._compiler.lowered import Lowered

_KIND = "capabilities"
_NODES_THAT_TAKE_A_WHILE = 100  # to lower, on one core. Meanwhile the others can compile a first self-test.


@dataclass(frozen=True)
class CompileService:
    """`target` and `options` are as a provider describes them: its target's name, and its options in effect."""

    has_device: bool = True  # the target is a GPU of this machine, whose self-test says which kernels to trust

    @reporting_exhaustion("partition the model")
    @interrupting_self_tests()
    def get_capability(self, graph: Graph, target: str, options: Mapping[str, str]) -> Capability:
        if self.has_device and len(graph.nodes) >= _NODES_THAT_TAKE_A_WHILE:
            with suppress(Exception):  # it is only a guess, and the compile that follows reports what is wrong
                start_examining(
                    graph, find_target(target), read_compile_options(options), int(options.get("device_id", 0))
                )
        capability = _compiler.get_capability(graph)
        reasons = tuple(exclude_nodes(graph, capability.reasons, options))
        # With a node left out, no partition is the graph that was lowered.
        return replace(capability, reasons=reasons, lowered=None if any(reasons) else capability.lowered)

    @reporting_exhaustion("partition the model")
    def declines_outright(self, graph: Graph, options: Mapping[str, str]) -> bool:
        """Whether a node is declined for its operator, types or attributes, which no weight or outer node can alter."""
        if any(exclude_nodes(graph, [None] * len(graph.nodes), options)):
            return True
        key = f"declared {lowering_key(graph)}"
        if (entry := cache.read_entry(_KIND, key)) is not None:
            return not entry[0]
        from rocm_ep._compiler.lowering.capability import is_declared

        answer = False
        with suppress(Exception):  # as `get_capability` declines a node that the compiler fails on
            answer = is_declared(graph)
        cache.write_entry(_KIND, key, bytes([answer]))
        return not answer

    @reporting_exhaustion("compile the model")
    def compile(
        self,
        graph: Graph,
        target: str,
        options: Mapping[str, str],
        *,
        complete: bool,
        progress: Progress | None = None,
        lowered: "Lowered | None" = None,
    ) -> CompiledPartition:
        """`lowered` is from `get_capability`. It saves lowering again if it is this graph's, and is ignored if not."""
        asked, compile_options = find_target(target), read_compile_options(options)

        def build(trusted: Target, announce: Announce = lambda main_loops: None) -> CompiledPartition:
            return _compiler.compile_partition(
                graph,
                trusted,
                compile_options,
                complete=complete,
                progress=progress,
                lowered=lowered,
                announce=announce,
            )

        try:
            return build_trusted(asked, int(options.get("device_id", 0)), build) if self.has_device else build(asked)
        except (ArithmeticError, AssertionError, AttributeError, LookupError, TypeError) as error:
            raise CompileError(
                f"rocm-ep's compiler failed with {error!r}. Please report it, with the model."
            ) from error
