"""Strings and maps, and sequences and optionals that a model takes or gives, run on the CPU beside the GPU's parts."""

import numpy as np
import pytest
from onnx import TensorProto, helper

import rocm_ep
from tests.support.operators import Builder, cpu_provider, noise

pytestmark = pytest.mark.host_code
FLOATS = helper.make_tensor_type_proto(TensorProto.FLOAT, [None])


def declare(model, name, kind, value):
    model.inputs.append(helper.make_value_info(name, kind))
    model.feeds[name] = value
    return name


def check(model, device, *outputs, also=()):
    """Every Neg must run on the GPU."""
    proto = model.proto(*outputs)
    session = rocm_ep.InferenceSession(proto.SerializeToString(), providers=device.providers())
    assert {item.provider for item in session.get_placement() if item.op_type == "Neg"} == {device.provider}
    for feeds in (model.feeds, *also):
        for actual, expected in zip(session.run(None, feeds), cpu_provider(proto)(feeds), strict=True):
            assert type(actual) is type(expected)
            np.testing.assert_equal(actual, expected)


def test_strings(device):
    model = Builder()
    words = model.input(np.array(["1.5", "-2", "8"], object), free=True)
    numbers = model.Neg(model.Cast(words, to=TensorProto.FLOAT))
    chosen = model.Gather(model.StringConcat(words, np.array("é", object)), model.ArgMax(numbers))
    outputs = words, chosen, model.Neg(model.Shape(words)), model.Cast(numbers, to=TensorProto.STRING)
    check(model, device, *outputs, also=[{words: np.array(["7"])}])


def test_sequences(device):
    model = Builder()
    given = declare(model, "given", helper.make_sequence_type_proto(FLOATS), [noise(2), noise(0), noise(5)])
    longer = model.SequenceInsert(given, model.Neg(model.SequenceAt(given, -1)))
    joined = model.Neg(model.ConcatFromSequence(longer, axis=0))
    check(model, device, longer, joined, model.Identity(given), model.SplitToSequence(joined), given)


def test_a_loop_that_carries_a_sequence(device):
    model = Builder()
    x, body = model.Neg(model.input(noise(3))), model.body()
    _, proceeds = body.parameter(np.int64, ()), body.parameter(bool, ())
    so_far = declare(body, "so_far", helper.make_sequence_type_proto(FLOATS), None)
    graph = body.graph(proceeds, body.SequenceInsert(so_far, x))
    pieces = model.Loop(model.input(2), np.True_, model.SequenceEmpty(), body=graph)
    check(model, device, model.Neg(model.ConcatFromSequence(pieces, axis=0, new_axis=1)))


def test_maps(device):
    model, kind = Builder(), helper.make_tensor_type_proto(TensorProto.FLOAT, [])
    given = declare(model, "given", helper.make_map_type_proto(TensorProto.STRING, kind), {"b": 2.0})
    scores = model.Neg(model.DictVectorizer(given, string_vocabulary=["a", "b"], domain="ai.onnx.ml"))
    check(model, device, model.ZipMap(scores, classlabels_int64s=[3, 7], domain="ai.onnx.ml"))


def test_optionals(device):
    model = Builder()
    given = declare(model, "given", helper.make_optional_type_proto(FLOATS), noise(3))
    wrapped = model.Optional(model.Neg(model.input(noise(2))))
    count = model.Neg(model.Cast(model.OptionalHasElement(given), to=TensorProto.INT32))
    outputs = count, wrapped, model.Neg(model.OptionalGetElement(wrapped)), model.Identity(given)
    check(model, device, *outputs, also=[model.feeds | {given: None}, {"x1": noise(2)}])
