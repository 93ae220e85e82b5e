"""The host's side of rocm_ep_provider.h."""

import ctypes

import numpy as np
import pytest

from rocm_ep._base.errors import ProviderError
from rocm_ep._graph.model import Graph, Node, ValueType
from rocm_ep._runtime.registry import abi, open_provider
from rocm_ep._runtime.registry.host import HOST, request_for
from tests.support.native import build_library_from_text

FLOAT32, INT64 = 1, 7
BODY = Graph((Node("inner", "Neg", "", 19, ("x",), ("z",)),), (), ("z",), {}, {})
ATTRIBUTES = {"i": 3, "ints": (1, -2), "none": (), "f": 0.5, "s": ("a", "é"), "t": np.arange(3), "g": BODY}
GRAPH = Graph(
    (Node("first", "Custom", "com.example", 2, ("x", "", "w"), ("y",), ATTRIBUTES), *BODY.nodes * 2),
    ("x",),
    ("y",),
    {"w": np.float32([[1, 2], [3, 4]]).T},
    {"x": ValueType(np.dtype("f4"), ("n", 4, None)), "y": ValueType(None, None)},
)


def ask(function, structure, *arguments):
    answer = structure()
    assert function(*arguments, answer) == abi.Status.OK
    return answer


def items_at(address, c_type, count):
    return list((c_type * count).from_address(address))


def names(listed):
    return listed.items[: listed.count]


def test_the_ctypes_declarations_are_the_headers(tmp_path):
    facts = [f"ROCM_EP_ABI_VERSION == {abi.VERSION}", f"ROCM_EP_MAX_RANK == {abi.MAX_RANK}"]
    for prefix, members in (("", abi.Status), ("MEMORY_", abi.Memory), ("ATTRIBUTE_", abi.AttributeKind)):
        facts += (f"ROCM_EP_{prefix}{member.name} == {member.value}" for member in members)
    structures = [value for value in vars(abi).values() if getattr(value, "_fields_", None)]
    assert len(structures) == 12
    for structure in structures:
        name = f"RocmEp{structure.__name__}"
        facts.append(f"sizeof({name}) == {ctypes.sizeof(structure)}")
        facts += (f"offsetof({name}, {field}) == {getattr(structure, field).offset}" for field, _ in structure._fields_)
    checks = "".join(f"char fact_{i}[{fact} ? 1 : -1];\n" for i, fact in enumerate(facts))
    build_library_from_text(tmp_path / "facts.so", f"#include <rocm_ep_provider.h>\n{checks}")


def test_a_provider_sees_the_nodes():
    with request_for(GRAPH) as request:
        info = ask(HOST.get_graph_info, abi.GraphInfo, request.handle)
        node = ask(HOST.get_node, abi.Node, request.handle, 0)
        assert (info.node_count, names(info.inputs), names(info.outputs)) == (3, [b"x"], [b"y"])
        assert (node.name, node.op_type, node.domain, node.opset) == (b"first", b"Custom", b"com.example", 2)
        assert (names(node.inputs), names(node.outputs)) == ([b"x", b"", b"w"], [b"y"])
        assert names(node.attributes) == [name.encode() for name in ATTRIBUTES]


def test_a_provider_sees_each_kind_of_attribute():
    with request_for(GRAPH) as request:

        def read(name, kind, c_type):
            attribute = ask(HOST.get_attribute, abi.Attribute, request.handle, 0, name)
            assert attribute.kind == abi.AttributeKind[kind]
            return items_at(attribute.items, c_type, attribute.count) if attribute.count else []

        assert [read(name, "INTS", ctypes.c_int64) for name in (b"i", b"ints", b"none")] == [[3], [1, -2], []]
        assert read(b"f", "FLOATS", ctypes.c_float) == [0.5]
        assert read(b"s", "STRINGS", ctypes.c_char_p) == [b"a", "é".encode()]
        assert read(b"absent", "ABSENT", None) == []
        (tensor,) = read(b"t", "TENSORS", abi.Tensor)
        assert (tensor.element_type, items_at(tensor.data, ctypes.c_int64, tensor.dims[0])) == (INT64, [0, 1, 2])
        (body,) = read(b"g", "GRAPHS", ctypes.c_void_p)
        assert ask(HOST.get_node, abi.Node, body, 0).name == b"inner"


def test_a_provider_sees_what_is_known_of_each_value():
    with request_for(GRAPH) as request:
        x, w, y, omitted = (ask(HOST.get_value, abi.Value, request.handle, name) for name in (b"x", b"w", b"y", b""))
        assert (x.is_constant, x.tensor.element_type, x.tensor.dims[: x.tensor.rank]) == (0, FLOAT32, [-1, 4, -1])
        assert (w.is_constant, items_at(w.tensor.data, ctypes.c_float, 4)) == (1, [1, 3, 2, 4])
        assert [(value.tensor.element_type, value.tensor.rank) for value in (y, omitted)] == [(0, -1)] * 2


def test_a_providers_answers_and_progress_reach_the_host():
    reports = []
    with request_for(GRAPH, lambda *report: reports.append(report)) as request:
        HOST.take_node(request.handle, 0)
        HOST.decline_node(request.handle, 1, b"too wide")
        HOST.report_progress(request.handle, 1, 2)
        HOST.set_blob(request.handle, b"a\0b", 3, 7)
    assert request.reasons == [None, "too wide", "the provider does not implement it"]
    assert (reports, request.blob, request.kernels_compiled) == ([(1, 2)], b"a\0b", 7)
    assert HOST.take_node(request.handle, 0) == abi.Status.FAILED  # the graph is closed


def test_a_providers_mistake_is_raised_once_it_returns():
    with pytest.raises(ProviderError, match="asked for node 3 of a graph that has 3"), request_for(GRAPH) as request:
        status = HOST.take_node(request.handle, 3)
    assert status == abi.Status.HOST_FAILED


def test_graph_replay_is_off_on_amd_until_it_is_asked_for(monkeypatch):
    monkeypatch.setenv("ROCM_EP_EMULATE", "gfx1100")
    defaults = open_provider("ROCMExecutionProvider", {"enable_cuda_graph": "1", "another_providers_option": "x"})
    expected = dict.fromkeys(["device_id", "enable_hip_graph", "fp16_enable", "use_tf32", "stage_tiles"], "0")
    assert defaults.options.items() >= expected.items()
    assert "enable_cuda_graph" not in defaults.options
    assert open_provider("ROCMExecutionProvider", {"enable_hip_graph": "True"}).options["enable_hip_graph"] == "1"


def test_emulated_architectures_live_side_by_side(monkeypatch):
    arrays = {}
    for number, arch in enumerate(("gfx942", "gfx1030", "gfx1201")):
        monkeypatch.setenv("ROCM_EP_EMULATE", arch)
        arrays[arch] = open_provider("ROCMExecutionProvider").to_device(np.array(number))
    seen = {array.provider.target: array.numpy().item() for array in arrays.values()}
    assert seen == {"emulated-gfx942": 0, "emulated-gfx1030": 1, "emulated-gfx1201": 2}
