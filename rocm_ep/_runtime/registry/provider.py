"""An open provider: one library, one device and one set of options."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from rocm_ep._base.errors import ProviderError
from rocm_ep._compiler import Capability
from rocm_ep._graph.model import Graph
from rocm_ep._runtime.registry.executable import Compiled, Executable
from rocm_ep._runtime.registry.host import Blob, PlanCompiler, request_for
from rocm_ep._runtime.registry.library import find_library
from rocm_ep._runtime.registry.memory import ProviderHandle
from rocm_ep._toolchain.source import Progress

if TYPE_CHECKING:
    from rocm_ep._compiler.lowered import Lowered


def open_provider(name: str, options: Mapping[str, str] | None = None) -> "Provider":
    """Raises ProviderError where the provider cannot be used on this machine, and InputError for a bad option value."""
    return Provider(find_library(name), options or {})


class Provider(ProviderHandle):
    """Safe to share between threads. It closes once it, and all that it made, have been dropped."""

    def get_capability(self, graph: Graph, service: PlanCompiler) -> Capability:
        """The provider may answer by itself, or pass the question on to `service`."""
        with request_for(graph, service=service) as request:
            self.library.check(self.library.api.get_capability(self.handle, request.handle))
        return Capability(tuple(request.reasons), request.lowered)

    def compile(
        self,
        graph: Graph,
        service: PlanCompiler,
        *,
        complete: bool = False,
        progress: Progress | None = None,
        lowered: "Lowered | None" = None,
    ) -> Compiled:
        """Compiles a partition whose nodes the provider took. What the compiler raises comes through unchanged."""
        with request_for(graph, progress, service, lowered) as request:
            self.library.check(self.library.api.compile(self.handle, request.handle, complete))
        if request.blob is None:
            raise ProviderError(f"{self.name} returned from compile without calling set_blob.")
        return Compiled(request.blob, request.kernels_compiled)

    def load(self, blob: Blob, output_count: int) -> Executable:
        """Loads a blob that was compiled with `complete=True`. The blob is not needed afterwards."""
        return Executable(self, Compiled(blob, 0), output_count)
