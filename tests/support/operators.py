"""Builds small models, runs them with no CPU fallback, and compares them with an outside reference.

A compile costs far more than a run, so put many nodes in one model rather than one node in many.
"""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import rocm_ep

# An element may differ by this much of itself, plus this much of the tensor's root mean square.
TOLERANCES = {"float64": 1e-12, "float32": 2e-5, "float16": 4e-3, "bfloat16": 3e-2}
_IR_VERSION = 10


def noise(*shape, dtype=np.float32, seed=None):
    """Seeded by the shape, unless a seed is given."""
    rng = np.random.default_rng([*shape, len(shape)] if seed is None else seed)
    if np.dtype(dtype).kind in "iub":
        return rng.integers(0 if np.dtype(dtype).kind != "i" else -9, 2 if dtype is bool else 10, shape).astype(dtype)
    return rng.standard_normal(shape).astype(dtype)


class Builder:
    """`model.Add(x, array, ...)` adds a node and gives its output's name. An array becomes a constant."""

    def __init__(self, opset=21, prefix=""):
        self.opsets, self.prefix, self.bodies = {"": opset}, prefix, 0
        self.nodes, self.inputs, self.constants, self.feeds = [], [], [], {}

    def input(self, array, free=()):
        """`free` lists the axes that the model leaves open, or is True for all of them."""
        array = np.asarray(array)
        name = f"x{len(self.inputs)}"
        shape = [f"{name}_{axis}" if free is True or axis in free else size for axis, size in enumerate(array.shape)]
        self.inputs.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shape))
        self.feeds[name] = array
        return name

    def node(self, op_type, *inputs, outputs=1, domain="", **attributes):
        """Gives a list where there are several outputs. None omits an input."""
        self.opsets.setdefault(domain, 1)
        names = [f"{self.prefix}y{len(self.nodes)}_{op_type}_{i}" for i in range(outputs)]
        self.nodes.append(helper.make_node(op_type, [*map(self._name, inputs)], names, domain=domain, **attributes))
        return names[0] if outputs == 1 else names

    def __getattr__(self, op_type):
        if not op_type[0].isupper():
            raise AttributeError(op_type)
        return lambda *inputs, **attributes: self.node(op_type, *inputs, **attributes)

    def _name(self, value):
        if value is None or isinstance(value, str):
            return value or ""
        array = np.asarray(value, np.float32 if isinstance(value, float) else None)
        self.constants.append(numpy_helper.from_array(array, f"{self.prefix}c{len(self.constants)}"))
        return self.constants[-1].name

    def body(self):
        """A builder of a subgraph, which may use this one's names."""
        self.bodies += 1
        return Builder(self.opsets[""], f"{self.prefix}b{self.bodies}_")

    def parameter(self, dtype, shape=None):
        """An input of a subgraph."""
        name = f"{self.prefix}x{len(self.inputs)}"
        self.inputs.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape))
        return name

    def graph(self, *outputs):
        """The subgraph, as an attribute."""
        results = [onnx.ValueInfoProto(name=self.Identity(name)) for name in outputs]
        return helper.make_graph(self.nodes, self.prefix, self.inputs, results, self.constants)

    def proto(self, *outputs):
        results = [onnx.ValueInfoProto(name=name) for name in outputs]
        graph = helper.make_graph(self.nodes, "test", self.inputs, results, self.constants)
        opsets = [helper.make_opsetid(domain, version) for domain, version in self.opsets.items()]
        return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)

    def check(self, device, *outputs, also=(), reference=None, open_session=None, **options):
        """Runs the inputs' own arrays, then each list of arrays in `also`. Gives the session."""
        proto = self.proto(*outputs)
        session = open_session(proto, **options) if open_session else gpu_session(proto, device, **options)
        expect = (reference or cpu_provider)(proto)
        for feeds in (self.feeds, *(dict(zip(self.feeds, arrays, strict=True)) for arrays in also)):
            for name, actual, expected in zip(outputs, session.run(None, feeds), expect(feeds), strict=True):
                assert_close(actual, expected, name, "float16" if options.get("fp16_enable") else None)
        return session


def gpu_session(proto, device, **options):
    settings = rocm_ep.SessionOptions()
    settings.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    return rocm_ep.InferenceSession(proto.SerializeToString(), settings, providers=device.providers(**options))


def cpu_provider(proto):
    """A reference: ONNX Runtime's CPU provider, with its rewrites off."""
    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    settings.intra_op_num_threads = 1
    settings.log_severity_level = 3
    session = onnxruntime.InferenceSession(proto.SerializeToString(), settings, providers=["CPUExecutionProvider"])
    return lambda feeds: session.run(None, feeds)


def onnx_reference(proto):
    """A reference: ONNX's own evaluator."""
    evaluator = ReferenceEvaluator(proto)
    return lambda feeds: evaluator.run(None, feeds)


def in_float32(proto):
    """A reference for a model of one short float: the CPU provider in float32, with its results rounded."""
    wide, short = onnx.ModelProto(), (onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16)
    wide.CopyFrom(proto)
    dtypes = []
    for value in wide.graph.input:
        if value.type.tensor_type.elem_type in short:
            dtypes.append(helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type))
            value.type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    for tensor in wide.graph.initializer:
        if tensor.data_type in short:
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float32), tensor.name))
    run, dtype = cpu_provider(wide), dtypes[0] if dtypes else np.float32

    def expect(feeds):
        results = run({name: x.astype(np.float32) if x.dtype == dtype else x for name, x in feeds.items()})
        return [y.astype(dtype) if y.dtype == np.float32 else y for y in results]

    return expect


def known(*arrays):
    """A reference: results that were worked out some other way."""
    return lambda proto: lambda feeds: arrays


def assert_close(actual, expected, name="", precision=None):
    """Integers must be equal. NaN and infinity must be in the same places."""
    expected = np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), name
    if expected.dtype.name not in TOLERANCES:
        exact = (x if x.dtype.kind in "iub" else x.astype(np.float64) for x in (actual, expected))
        np.testing.assert_array_equal(*exact, err_msg=name)
        return
    tolerance = TOLERANCES[precision or expected.dtype.name]
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    finite = expected[np.isfinite(expected)]
    scale = np.sqrt(np.mean(np.square(np.minimum(abs(finite), 1e150)))) if finite.size else 0
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance * scale, err_msg=name)
