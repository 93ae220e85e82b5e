"""Turns a graph's nodes into primitives."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from rocm_ep._errors import CompileError, NeedsInputShapesError
from rocm_ep._graph.model import Graph, Node, ValueType
from rocm_ep._operators.context import Context
from rocm_ep._operators.declaration import DeclinedError, find_operator
from rocm_ep._operators.values import RunTimeValues
from rocm_ep._primitives.build import from_array, stored
from rocm_ep._primitives.dataflow import Dataflow
from rocm_ep._primitives.origins import Origins
from rocm_ep._primitives.tensor import Tensor
from rocm_ep._symbolic.checks import Checks


class Lowerer:
    """The tensors of one variant, as its nodes are lowered one by one."""

    def __init__(self, graph: Graph, *, optimistic: bool) -> None:
        self.checks = Checks(optimistic=optimistic)
        self.run_time = RunTimeValues(self.checks)
        self.inputs: list[Tensor] = []
        self.origins = Origins()
        self._constants = graph.constants
        self._tensors: dict[str, Tensor] = {}
        self._copies: dict[tuple[Tensor, int], Tensor] = {}

    def knows(self, name: str) -> bool:
        return name in self._tensors or name in self._constants

    def tensor(self, name: str) -> Tensor:
        if name not in self._tensors:
            self._tensors[name] = from_array(self._constants[name])
        return self._tensors[name]

    def add_input(self, name: str, declared: ValueType) -> None:
        self._tensors[name] = self.run_time.new_input(len(self.inputs), name, declared)
        self.inputs.append(self._tensors[name])

    def add_node(self, node: Node) -> None:
        operator = find_operator(node)
        assert operator is not None
        inputs = [self.tensor(name) if name else None for name in node.inputs]
        while inputs and inputs[-1] is None:
            inputs.pop()
        context = Context(node, self.checks, self.run_time, self._copies)
        results = operator.lower(context, *inputs, **node.attributes)
        outputs: Sequence[Tensor | None] = [results] if isinstance(results, Tensor) else results
        self.origins.add_node(node, outputs)
        for position, name in enumerate(node.outputs):
            if name:
                if position >= len(outputs) or (output := outputs[position]) is None:
                    raise DeclinedError(f"output {position} is not supported")
                self._tensors[name] = output


def lower(graph: Graph, *, optimistic: bool) -> Dataflow:
    """An optimistic lowering guesses under guards. The other assumes only its inputs' ranks and types."""
    dataflow = _lower(graph, graph.types, optimistic=optimistic)
    # A free size that the operators fix, such as a number of channels, is worth knowing from the start.
    types = dict(graph.types)
    for name, tensor in zip(graph.inputs, dataflow.inputs, strict=True):
        sizes = tuple(map(dataflow.checks.simplest, tensor.shape))
        if optimistic and any(
            isinstance(size, int) and size != old for size, old in zip(sizes, tensor.shape, strict=True)
        ):
            types[name] = replace(types[name], shape=tuple(size if isinstance(size, int) else None for size in sizes))
    return dataflow if types == graph.types else _lower(graph, types, optimistic=optimistic)


def _lower(graph: Graph, types: Mapping[str, ValueType], *, optimistic: bool) -> Dataflow:
    lowerer = Lowerer(graph, optimistic=optimistic)
    for name in graph.inputs:
        if types[name].shape is None:
            raise NeedsInputShapesError(f"The rank of {name!r} is not declared.")
        lowerer.add_input(name, types[name])
    for node in graph.nodes:
        try:
            lowerer.add_node(node)
        except DeclinedError as error:
            raise CompileError(
                f"{node.op_type} node {node.name!r} cannot run on the GPU with these inputs: {error}. "
                "Declare the shapes of the model's inputs, so that such a node falls back to the CPU."
            ) from error
    run_time = lowerer.run_time
    outputs = tuple(stored(lowerer.tensor(name)) for name in graph.outputs)
    lowerer.origins.add_copies(zip(graph.outputs, outputs, strict=True))
    return Dataflow(
        tuple(lowerer.inputs),
        outputs,
        tuple(run_time.sizes),
        tuple(run_time.input_elements.values()),
        tuple(run_time.readbacks),
        lowerer.checks,
        lowerer.origins,
    )
