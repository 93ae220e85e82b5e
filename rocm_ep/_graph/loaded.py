"""A model that has been read. Using one does not import onnx, which takes longer than the rest of a warm start."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from rocm_ep._base.errors import ModelError
from rocm_ep._graph.digest import Digester
from rocm_ep._graph.files import ModelFolder
from rocm_ep._graph.metadata import Metadata
from rocm_ep._graph.model import Graph, ValueType


@dataclass(frozen=True)
class Model:
    declared: Graph  # with the types that the file declares, where it does
    typed: Graph  # with inferred types, and no digest yet
    opsets: Mapping[str, int]
    metadata: Metadata
    file_nodes: tuple[tuple[str, str, tuple[str, ...]], ...]  # name, operator and outputs, by Node.index
    overridable: tuple[str, ...]  # constants that a run may feed
    folder: ModelFolder
    digester: Digester = field(default_factory=Digester, repr=False)

    @cached_property
    def graph(self) -> Graph:
        return self.digester.stamp(self.typed)

    def with_graph(self, declared: Graph) -> "Model":
        from rocm_ep._graph.infer import infer_types

        return replace(self, declared=declared, typed=infer_types(declared))

    def with_inputs(self, names: Collection[str]) -> "Model":
        """This model with the overridable constants in `names` as inputs, and with any shape for the scalars in it."""
        graph = self.declared
        inputs = graph.inputs + tuple(name for name in self.overridable if name in names)
        constants = {name: array for name, array in graph.constants.items() if name not in names}
        freed = {name: replace(graph.types[name], shape=None) for name in names if graph.types[name].shape == ()}
        return self.with_graph(replace(graph, inputs=inputs, constants=constants, types={**graph.types, **freed}))

    def output_types(self) -> tuple[ValueType, ...]:
        """As declared, with inferred types and sizes in the gaps."""
        declared, inferred = self.declared.types, self.typed.types
        return tuple(_merged(name, declared[name], inferred[name]) for name in self.declared.outputs)


def _merged(name: str, declared: ValueType, inferred: ValueType) -> ValueType:
    if not declared.description or not inferred.description:
        return declared if declared.description else inferred
    if declared.description not in (inferred.description, f"optional({inferred.description})"):
        raise ModelError(
            f"The model declares its output {name!r} as {declared.description}, and computes a "
            f"{inferred.description}. Correct the declaration, or export the model again."
        )
    if declared.shape is None or inferred.shape is None or len(declared.shape) != len(inferred.shape):
        return inferred if declared.shape is None else declared
    sizes = zip(declared.shape, inferred.shape, strict=True)
    return replace(declared, shape=tuple(new if old is None or isinstance(new, int) else old for old, new in sizes))
