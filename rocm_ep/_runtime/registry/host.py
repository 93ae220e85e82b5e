"""The functions that a provider calls while it answers get_capability or compile."""

import ctypes
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import numpy as np

from rocm_ep._base.errors import ProviderError
from rocm_ep._compiler import Capability, CompiledPartition
from rocm_ep._compiler.options import CompileOptions
from rocm_ep._graph.model import Array, Graph, Node
from rocm_ep._plan.element_types import ELEMENT_TYPES, has_element_type
from rocm_ep._runtime.registry import abi
from rocm_ep._toolchain.source import Progress

if TYPE_CHECKING:
    from rocm_ep._compiler.lowered import Lowered

Blob = bytes | bytearray | memoryview
_T = TypeVar("_T")


class PlanCompiler(Protocol):
    """What answers `plan_capability` and `plan_compile`. It is the compile service, which lies above the registry."""

    def get_capability(self, graph: Graph, target: str, options: Mapping[str, str]) -> Capability: ...

    def compile(
        self,
        graph: Graph,
        target: str,
        options: Mapping[str, str],
        *,
        complete: bool,
        progress: Progress | None,
        lowered: "Lowered | None",
    ) -> CompiledPartition: ...


@dataclass
class Request:
    """One call into a provider, and what it has answered so far."""

    progress: Progress | None
    service: PlanCompiler | None
    lowered: "Lowered | None"  # which plan_capability leaves here, and plan_compile takes
    reasons: list[str | None]
    handle: int = 0
    blob: Blob | None = None
    kernels_compiled: int = 0
    error: BaseException | None = None  # an exception cannot cross C, so it waits here
    handles: list[int] = field(default_factory=list)
    lent: list[object] = field(default_factory=list)  # what the provider holds pointers into


_views: dict[int, "_View"] = {}
_next_handle = itertools.count(1)


@contextmanager
def request_for(
    graph: Graph,
    progress: Progress | None = None,
    service: PlanCompiler | None = None,
    lowered: "Lowered | None" = None,
) -> Iterator[Request]:
    """Opens `graph` to a provider. What a host function raised meanwhile is raised again at the end."""
    request = Request(progress, service, lowered, ["the provider does not implement it"] * len(graph.nodes))
    request.handle = _View(graph, request).handle
    try:
        yield request
    finally:
        for handle in request.handles:
            del _views[handle]
        if request.error is not None:
            raise request.error from request.error.__cause__


class _View:
    """A RocmEpGraph. Each public method is the member of RocmEpHost that has its name."""

    def __init__(self, graph: Graph, request: Request) -> None:
        self.graph = graph
        self.request = request
        self.handle = next(_next_handle)
        request.handles.append(self.handle)
        _views[self.handle] = self

    def get_graph_info(self, info: Any) -> None:
        graph = self.graph
        info[0] = abi.GraphInfo(len(graph.nodes), self._names(graph.inputs), self._names(graph.outputs))

    def get_node(self, index: int, result: Any) -> None:
        node = self._node(index)
        texts = map(abi.encode_text, (node.name, node.op_type, node.domain))
        lists = map(self._names, (node.inputs, node.outputs, tuple(node.attributes)))
        result[0] = self._lend(abi.Node(*texts, node.opset, *lists))

    def get_attribute(self, index: int, name: bytes, result: Any) -> None:
        value = self._node(index).attributes.get(abi.decode_text(name))
        if value is None:
            result[0] = abi.Attribute(abi.AttributeKind.ABSENT)
            return
        kind, c_type, items = self._attribute_items(value if isinstance(value, tuple) else (value,))
        result[0] = abi.Attribute(kind, len(items), ctypes.addressof(self._lend((c_type * len(items))(*items))))

    def get_value(self, raw_name: bytes, result: Any) -> None:
        name = abi.decode_text(raw_name)
        if name in self.graph.constants:
            result[0] = abi.Value(self._tensor(self.graph.constants[name]), 1)
        elif known := self.graph.types.get(name):
            result[0] = abi.Value(_describe(known.dtype, known.shape), 0)
        else:  # an omitted input, or a value of an outer graph
            result[0] = abi.Value(_describe(None, None), 0)

    def take_node(self, index: int) -> None:
        self._answer(index, None)

    def decline_node(self, index: int, reason: bytes | None) -> None:
        self._answer(index, abi.decode_text(reason) or "the provider gave no reason")

    def set_blob(self, address: int | None, size: int, kernels_compiled: int) -> None:
        self.request.blob = bytes((ctypes.c_char * size).from_address(address)) if address else b""
        self.request.kernels_compiled = kernels_compiled

    def report_progress(self, done: int, total: int) -> None:
        if self.request.progress is not None:
            self.request.progress(done, total)

    def plan_capability(self, target: bytes, options: Any, count: int) -> None:
        capability = self._service().get_capability(self.graph, target.decode(), _as_text(options[:count]))
        for index, reason in enumerate(capability.reasons):
            self._answer(index, reason)
        self.request.lowered = capability.lowered

    def plan_compile(self, target: bytes, options: Any, count: int, complete: int) -> None:
        request, given = self.request, _as_text(options[:count])
        lowered, request.lowered = request.lowered, None
        compiled = self._service().compile(
            self.graph, target.decode(), given, complete=bool(complete), progress=request.progress, lowered=lowered
        )
        request.blob, request.kernels_compiled = compiled.blob, compiled.kernels_compiled

    def _service(self) -> PlanCompiler:
        if self.request.service is None:
            raise ProviderError("The provider asked for rocm-ep's compiler, which this request does not offer.")
        return self.request.service

    def _node(self, index: int) -> Node:
        if index >= len(self.graph.nodes):
            raise ProviderError(f"The provider asked for node {index} of a graph that has {len(self.graph.nodes)}.")
        return self.graph.nodes[index]

    def _answer(self, index: int, reason: str | None) -> None:
        self._node(index)
        if self.handle != self.request.handle:
            raise ProviderError("The provider answered for a node of a subgraph. It must take the whole outer node.")
        self.request.reasons[index] = reason

    def _lend(self, value: _T) -> _T:
        self.request.lent.append(value)
        return value

    def _names(self, names: Sequence[str]) -> abi.Names:
        return abi.Names(self._lend((ctypes.c_char_p * len(names))(*map(abi.encode_text, names))), len(names))

    def _tensor(self, array: Array) -> abi.Tensor:
        tensor = _describe(array.dtype, array.shape)
        if tensor.element_type:
            tensor.data = abi.address_of(self._lend(np.ascontiguousarray(array)))
        return tensor

    def _attribute_items(self, values: tuple[Any, ...]) -> tuple[abi.AttributeKind, Any, Sequence[Any]]:
        if all(isinstance(value, int) for value in values):
            return abi.AttributeKind.INTS, ctypes.c_int64, values
        if isinstance(values[0], str):
            return abi.AttributeKind.STRINGS, ctypes.c_char_p, [abi.encode_text(value) for value in values]
        if isinstance(values[0], np.ndarray):
            return abi.AttributeKind.TENSORS, abi.Tensor, [self._tensor(value) for value in values]
        if isinstance(values[0], Graph):
            return abi.AttributeKind.GRAPHS, ctypes.c_void_p, [_View(value, self.request).handle for value in values]
        return abi.AttributeKind.FLOATS, ctypes.c_float, values


def _describe(dtype: np.dtype[Any] | None, shape: Sequence[object] | None) -> abi.Tensor:
    tensor = abi.Tensor(rank=-1)
    if dtype is not None and has_element_type(dtype):
        tensor.element_type = ELEMENT_TYPES[dtype]
    if shape is not None and len(shape) <= abi.MAX_RANK:
        tensor.rank = len(shape)
        tensor.dims[: len(shape)] = [dim if isinstance(dim, int) else -1 for dim in shape]
    return tensor


def _as_text(options: Sequence[abi.Option]) -> dict[str, str]:
    return {abi.decode_text(option.key): abi.decode_text(option.value) for option in options}


def read_compile_options(options: Mapping[str, str]) -> CompileOptions:
    flags = {key: value == "1" for key, value in options.items()}
    return CompileOptions(**{name: flags[name] for name in CompileOptions.__dataclass_fields__ if name in flags})


def wants_tuning(options: Mapping[str, str]) -> bool:
    """As in ONNX Runtime, nothing is timed while winners are not used."""
    return options.get("tunable_op_enable") == options.get("tunable_op_tuning_enable") == "1"


def _callback(method: Callable[..., None]) -> Callable[..., int]:
    def call(handle: int, *arguments: object) -> int:
        view = _views.get(handle)
        if view is None:
            return abi.Status.FAILED
        try:
            method(view, *arguments)
        except BaseException as error:
            view.request.error = view.request.error or error
            return abi.Status.HOST_FAILED
        return abi.Status.OK

    return call


HOST = abi.Host(*(member[1](_callback(getattr(_View, member[0]))) for member in abi.Host._fields_))
