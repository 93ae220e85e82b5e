"""What applications call, beside onnxruntime's own behaviour."""

import inspect
import queue
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest

import rocm_ep
from rocm_ep._base.errors import InputError, ProviderError
from tests.support.small_models import (
    CPU,
    SPLIT,
    WHOLE,
    assert_runs_as_reference,
    assert_same,
    encoded,
    feeds,
    on_cpu,
    parse,
    reference,
)


def public_methods(cls):
    return [name for name, member in inspect.getmembers(cls, inspect.isroutine) if not name.startswith("_")]


@pytest.mark.parametrize("name", ["InferenceSession", "IOBinding", "OrtValue"])
def test_signatures_are_onnxruntimes(name):
    ours, theirs = getattr(rocm_ep, name), getattr(onnxruntime, name)
    methods = set(public_methods(ours)) - {"get_placement", "get_stats"}
    for method in methods | ({"__init__"} if name == "InferenceSession" else set()):
        mine, original = (
            [(p.name, p.kind, p.default) for p in inspect.signature(getattr(cls, method)).parameters.values()]
            for cls in (ours, theirs)
        )
        assert mine == original[: len(mine)], method
        assert all(default is not inspect.Parameter.empty for _, _, default in original[len(mine) :]), method


def test_importing_the_package_imports_no_dependency():
    code = "import sys, rocm_ep; print(*{'numpy', 'onnx', 'onnxruntime'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"
    assert all(getattr(rocm_ep, name) for name in rocm_ep.__all__)


def test_descriptions_match():
    model = parse("""g (float[n, 3, ?] x, int64 k, float[] any, seq(float[2]) s, float[3] w) => (float[n, 3, ?] y, c)
        <float[3] w = {1, 2, 3}> { y = Relu(x) c = Neg(w) }""")
    model.producer_name, model.doc_string, model.model_version, model.domain = "maker", "about", 7, "org"
    onnx.helper.set_model_props(model, {"character": "a\nb"})
    ours, theirs = on_cpu(model), reference(model)
    for getter in ("get_inputs", "get_outputs", "get_overridable_initializers"):
        assert list(map(str, getattr(ours, getter)())) == list(map(str, getattr(theirs, getter)()))
    for field, value in vars(ours.get_modelmeta()).items():
        assert value == getattr(theirs.get_modelmeta(), field)
    assert (ours.get_providers(), ours.get_provider_options()) == (
        theirs.get_providers(),
        theirs.get_provider_options(),
    )


def test_a_subclass_and_the_private_attributes(tmp_path):
    class Picklable(rocm_ep.InferenceSession):
        def __init__(self, model_path, **keywords):
            super().__init__(model_path, **keywords)
            self.model_path = model_path

    onnx.save(parse(WHOLE), tmp_path / "m.onnx")
    session = Picklable(tmp_path / "m.onnx", providers=[CPU])
    assert (session._model_path, session._providers) == (str(tmp_path / "m.onnx"), [CPU])
    assert session._provider_options == {CPU: {}}
    assert_runs_as_reference(session, WHOLE, feeds())


@pytest.mark.parametrize("names", [None, [], ["early"], ("early", "y"), ["y", "y"]])
def test_output_names(names):
    assert_runs_as_reference(on_cpu(SPLIT), SPLIT, feeds(), names)


def test_outputs_never_share_memory():
    text = "g (float[3] x) => (float[3] x, float[3] w, float[3] y) <float[3] w = {1, 2, 3}> { y = Identity(x) }"
    session, x = on_cpu(text), np.float32([4, 5, 6])
    outputs = session.run(["x", "w", "y", "y"], {"x": x})
    for output in outputs:
        output += 1
    assert [output[0] for output in outputs] == [5, 2, 5, 5]
    assert_runs_as_reference(session, text, {"x": x})
    assert x[0] == 4


@pytest.mark.parametrize("cls", [rocm_ep.SessionOptions, onnxruntime.SessionOptions])
def test_session_options_reach_the_cpu_provider(cls):
    options = cls()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = on_cpu(WHOLE, options)
    used = session._engine._pipeline.runners[0]._partition._session.get_session_options()
    assert (used.intra_op_num_threads, used.graph_optimization_level) == (1, options.graph_optimization_level)
    assert used.get_session_config_entry("session.intra_op.allow_spinning") == "0"
    assert session.get_session_options() is options


def test_free_dimension_overrides():
    options = rocm_ep.SessionOptions()
    options.add_free_dimension_override_by_name("n", 2)
    session = on_cpu(WHOLE, options)
    assert [session.get_inputs()[0].shape, session.get_outputs()[0].shape] == [[2, 3], [2, 3]]
    with pytest.raises(InputError, match="wrong size"):
        session.run(None, feeds(3))


def test_options_without_an_effect_say_so(caplog, tmp_path):
    options = rocm_ep.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "optimized.onnx")
    on_cpu(WHOLE, options)
    assert "optimized_model_filepath has no effect" in caplog.text
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"path_or_bytes": 3}, "Cannot load a model from int"),
        ({"sess_options": [CPU]}, "must be SessionOptions"),
        ({"providers": CPU}, "must be a list"),
        ({"providers": [3]}, "not a provider"),
        ({"providers": [(CPU, None)]}, "not a provider"),
        ({"providers": [CPU], "provider_options": [{}, {}]}, "same length"),
        ({"providers": [(CPU, {})], "provider_options": [{}]}, "list of names"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(InputError, match=message):
        rocm_ep.InferenceSession(**{"path_or_bytes": encoded(WHOLE)} | arguments)


def test_run_async():
    results, stop = queue.Queue(), rocm_ep.RunOptions()
    session = on_cpu(WHOLE)
    session.run_async(None, feeds(), lambda *arguments: results.put(arguments), "mine")
    assert_same(list(results.get(timeout=30)), [reference(WHOLE).run(None, feeds()), "mine", ""])
    stop.terminate = True
    session.run_async(None, feeds(), lambda *arguments: results.put(arguments), None, stop)
    assert "terminate" in results.get(timeout=30)[2]
    with pytest.raises(ProviderError, match="terminate"):
        session.run(None, feeds(), stop)
