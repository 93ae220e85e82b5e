"""Makes sure that what is read from a mapped file is what the model was loaded with."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager

import numpy as np

from rocm_ep._base.errors import ModelError
from rocm_ep._graph.digest import digest_bytes
from rocm_ep._graph.mapping import MappedFile, Stamp, find_file
from rocm_ep._graph.model import Graph
from rocm_ep._graph.splice import subgraphs


@contextmanager
def reading(files: Collection[MappedFile]) -> Iterator[Callable[[], None]]:
    """Raises ModelError, in place of any other outcome, if a file changes before or within the block.

    `files` may grow meanwhile. It gives the same check as a function, to call before anything is stored.
    """
    before = {file: _confirm(file) for file in list(files)}

    def confirm_again() -> None:
        for file in list(files):
            if _was_written(before.get(file, file.trusted), _confirm(file)):
                raise overwritten(file.path) from None

    try:
        yield confirm_again
    except Exception:
        confirm_again()
        raise
    confirm_again()


def files_of(graph: Graph) -> set[MappedFile]:
    files, graphs = set(), [graph]
    while graphs:
        graph = graphs.pop()
        attributes = (value for node in graph.nodes for value in node.attributes.values())
        arrays = (*graph.constants.values(), *(value for value in attributes if isinstance(value, np.ndarray)))
        files |= {file for array in arrays if (file := find_file(array))}
        graphs += (body for node in graph.nodes for body in subgraphs(node))
    return files


def digest_file(data: memoryview) -> str:
    """Of a whole file that has just been mapped. From then on, touching it or writing the same bytes does no harm."""
    digest = digest_bytes(data)
    if file := find_file(data):
        file.digest = file.digest or digest
    return digest


def overwritten(what: object) -> ModelError:
    return ModelError(f"{what} was overwritten after the model was loaded. Create a new session.")


def _confirm(file: MappedFile) -> Stamp:
    file.guard()
    now = file.stamp()
    if now == file.trusted:
        return now
    if file.digest is None:
        is_same = not _was_written(file.trusted, now)
    else:
        is_same = now.size == file.trusted.size and digest_bytes(file.view()) == file.digest
    if not is_same:
        raise overwritten(file.path) from None
    file.trusted = now
    return now


def _was_written(before: Stamp, after: Stamp) -> bool:
    return before._replace(changed=0) != after._replace(changed=0)
