"""The process that compiles during one of the plugin's runs. providers/onnxruntime/late_compiler.cpp starts it."""

import json
import mmap
import os
import pickle
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import IO

from rocm_ep._base.errors import Error, NeedsInputShapesError
from rocm_ep._graph.custom_operators import REGISTERED
from rocm_ep._graph.digest import Digester
from rocm_ep._graph.model import Graph
from rocm_ep._runtime.service import CompileService, InputPattern
from rocm_ep._runtime.service.ranks import _narrowed

_BOOT = f"import sys; sys.path[:] = sys.argv[1:-1]; from {__name__} import main; main(sys.argv[-1])"
_STDIN, _STDOUT, _STDERR = 0, 1, 2


def command() -> list[bytes]:
    """All but the last argument."""
    folders = (os.path.abspath(folder) for folder in sys.path)  # noqa: PTH100 (the application may change its folder)
    return [os.fsencode(word) for word in (sys.executable or "", "-P", "-c", _BOOT, *folders)]


@contextmanager
def store_source(graph: Graph, target: str, options: Mapping[str, str]) -> Iterator[IO[bytes]]:
    """ONNX Runtime frees the weights once the partition is compiled, so the plugin keeps this file in memory."""
    with os.fdopen(os.memfd_create("rocm-ep source"), "wb") as file:
        pickle.dump((graph, target, dict(options), REGISTERED), file, pickle.HIGHEST_PROTOCOL)
        file.flush()
        yield file


def main(request: str) -> None:
    """Prints the plan, or "needs shapes". `request` has the inputs' shapes, and whether the plan must be complete."""
    output = os.fdopen(os.dup(_STDOUT), "wb")
    os.dup2(_STDERR, _STDOUT)  # what libraries print must not end up in the plan
    graph, target, options, operators = pickle.loads(mmap.mmap(_STDIN, 0, access=mmap.ACCESS_READ))
    REGISTERED.update(operators)
    shapes, complete = json.loads(request)
    if shapes is not None:
        graph = Digester().stamp(_narrowed(graph, [InputPattern(len(shape), *shape[:1]) for shape in shapes]))
    with output:
        try:
            output.write(CompileService().compile(graph, target, options, complete=complete).blob)
        except Error as error:
            if complete or not isinstance(error, NeedsInputShapesError):
                sys.exit(str(error))
            output.write(b"needs shapes")
