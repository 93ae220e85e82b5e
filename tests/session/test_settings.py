"""Each of SessionOptions and RunOptions, ours or onnxruntime's, works or warns once."""

import pickle
import queue
import threading

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest

import rocm_ep
from rocm_ep._base.errors import InputError, ProviderError
from rocm_ep._session.supervision import Supervision
from tests.support.operators import assert_close, noise
from tests.support.settings import LOOP, SHIFT, adaptable, load_adapter, turns
from tests.support.small_models import CPU, encoded, on_cpu, on_device, parse, reference

pytestmark = pytest.mark.host_code

X, OTHER = {"x": noise(2, 3)}, np.array([7, 8, 9], np.float32)
SHRINKAGE = "memory.enable_memory_arena_shrinkage"


@pytest.fixture(params=[rocm_ep, onnxruntime], ids=["ours", "onnxruntime's"])
def library(request):
    return request.param


def with_external_weight():
    model = parse("g (float[n, 3] x) => (float[n, 3] y) { y = Add(x, w) }")
    model.graph.initializer.add(name="w", data_type=1, dims=[3], data_location=1).external_data.add(
        key="location", value="w.bin"
    )
    return model


@pytest.mark.parametrize("last", ["y = Identity(z)", "[on_cpu] y = Abs(z)"], ids=["whole", "split"])
def test_adapters_apply_to_their_run(device, library, tmp_path, last):
    model, given, options = adaptable(last), {"x": noise(3, 4)}, library.RunOptions()
    session = on_device(model, device, **({"cpu_nodes": "on_cpu"} if "on_cpu" in last else {}))
    plain = reference(model).run(None, given)[0]
    for _ in range(2):
        assert_close(session.run(None, given, options)[0], plain)
    adapters = [load_adapter(tmp_path / "a", a=noise(4, 2)), load_adapter(tmp_path / "b", b=noise(2, 4))]
    for adapter in adapters:
        options.add_active_adapter(adapter)
    adapted = reference(model).run(None, given, options)[0]
    assert not np.allclose(adapted, plain)

    results, binding = queue.Queue(), session.io_binding()
    session.run_async(None, given, lambda outputs, *_: results.put(outputs[0]), None, options)
    binding.bind_cpu_input("x", given["x"])
    binding.bind_output("y")
    session.run_with_iobinding(binding, options)
    for actual in (*session.run(None, given, options), results.get(timeout=30), *binding.copy_outputs_to_cpu()):
        assert_close(actual, adapted)
    assert_close(session.run(None, given)[0], plain)


def test_an_adapter_of_bfloat16(library, tmp_path):
    model = parse("g (bfloat16[r] a) => (float[r] y) { y = Cast<to = 1>(a) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.zeros(0, ml_dtypes.bfloat16), "a"))
    file, adapter, options = onnxruntime.AdapterFormat(), onnxruntime.LoraAdapter(), library.RunOptions()
    bits = OTHER.astype(ml_dtypes.bfloat16).view(np.uint16)
    file.set_parameters({"a": onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, onnx.TensorProto.BFLOAT16)})
    file.export_adapter(str(tmp_path / "a"))
    adapter.Load(str(tmp_path / "a"))
    options.add_active_adapter(adapter)
    np.testing.assert_array_equal(on_cpu(model).run(None, {}, options)[0], OTHER)


@pytest.mark.parametrize("model", [SHIFT, adaptable()], ids=["no adaptable weight", "others"])
def test_an_adapter_for_another_model_is_refused(library, tmp_path, model):
    options, adapter = library.RunOptions(), load_adapter(tmp_path / "a", other=noise(2))
    options.add_active_adapter(adapter)
    with pytest.raises(InputError, match=r"adapter does not fit.*other"):
        on_cpu(model).run(None, X, options)


@pytest.mark.parametrize("entry", ["", "gpu:0"])
def test_terminate_stops_a_loop_on_the_cpu(library, entry):
    options = library.RunOptions()
    options.add_run_config_entry(SHRINKAGE, entry)
    threading.Timer(0.1, setattr, (options, "terminate", True)).start()
    with pytest.raises(ProviderError, match="terminate"):
        on_cpu(LOOP).run(None, turns(2**40), options)


def test_shrinkage_frees_the_arena(device, library):
    session, options = on_device(SHIFT, device), library.RunOptions()
    options.add_run_config_entry(SHRINKAGE, "cpu:0;gpu:0")
    session.run(None, {"x": noise(400_000, 3)}, options)
    large = session.get_stats()["arena_bytes"]
    session.run(None, X)
    assert session.get_stats()["arena_bytes"] < large / 2
    options = library.RunOptions()
    options.add_run_config_entry(SHRINKAGE, "all")
    with pytest.raises(InputError, match=SHRINKAGE):
        session.run(None, X, options)


def test_a_run_entry_without_an_effect_warns_once(library, caplog):
    session, options = on_cpu(SHIFT), library.RunOptions()
    options.add_run_config_entry("gpu_graph_id", "2")
    for _ in range(3):
        session.run(None, X, options)
    assert caplog.messages == ["The run entry gpu_graph_id has no effect in rocm-ep."]


def test_add_initializer_replaces_a_weight(device, library, tmp_path, caplog):
    onnx.save(parse(SHIFT), path := tmp_path / "m.onnx")
    options, value = library.SessionOptions(), library.OrtValue.ortvalue_from_numpy(OTHER)
    options.add_initializer("w", value)
    own, replaced = (rocm_ep.InferenceSession(path, item, device.providers()) for item in (None, options))
    for session in (replaced, pickle.loads(pickle.dumps(replaced)), onnxruntime.InferenceSession(path, options, [CPU])):
        np.testing.assert_array_equal(session.run(None, X)[0], X["x"] + OTHER)
    np.testing.assert_array_equal(own.run(None, X)[0], X["x"] + np.float32([1, 2, 3]))
    assert not caplog.messages


def test_an_initializer_must_fit(library):
    options, value = library.SessionOptions(), onnxruntime.OrtValue.ortvalue_from_numpy(OTHER[:2])
    options.add_initializer("w", value)
    with pytest.raises(InputError, match=r"float32\[3\] in the model"):
        on_cpu(SHIFT, options)


@pytest.mark.parametrize("way", ["tensor", "file"])
def test_external_initializers_need_no_file_but_need_our_options(tmp_path, way):
    ours, theirs, value = (
        rocm_ep.SessionOptions(),
        onnxruntime.SessionOptions(),
        onnxruntime.OrtValue.ortvalue_from_numpy(OTHER),
    )
    for options in (ours, theirs):
        if way == "tensor":
            options.add_external_initializers(["w"], [value])
        else:
            options.add_external_initializers_from_files_in_memory(["w.bin"], [OTHER.view(np.uint8)], [OTHER.nbytes])
    np.testing.assert_array_equal(on_cpu(with_external_weight(), ours).run(None, X)[0], X["x"] + OTHER)
    (tmp_path / "m.onnx").write_bytes(encoded(with_external_weight()))
    (tmp_path / "w.bin").write_bytes(bytes(OTHER.nbytes))
    with pytest.raises(InputError, match=r"rocm_ep\.SessionOptions"):
        rocm_ep.InferenceSession(tmp_path / "m.onnx", theirs, [CPU])
    plain = rocm_ep.InferenceSession(tmp_path / "m.onnx", onnxruntime.SessionOptions(), [CPU])
    np.testing.assert_array_equal(plain.run(None, X)[0], X["x"])


def test_dimension_overrides(library):
    model, options = parse("g (float[n, m] x) => (float[n, m] y) { y = Neg(x) }"), library.SessionOptions()
    model.graph.input[0].type.tensor_type.shape.dim[1].denotation = "DATA_CHANNEL"
    options.add_free_dimension_override_by_name("n", 2)
    options.add_free_dimension_override_by_denotation("DATA_CHANNEL", 3)
    assert on_cpu(model, options).get_inputs()[0].shape == [2, 3]


def test_settings_without_an_effect_warn_once_and_write_nothing(library, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    options = library.SessionOptions()
    options.optimized_model_filepath = "optimized.onnx"
    entries = {"ep.context_enable": "1", "session.strict_shape_type_inference": "1"}
    for key, value in (entries | {"ep.share_ep_contexts": "0", "session.disable_prepacking": "1"}).items():
        options.add_session_config_entry(key, value)
    session = rocm_ep.InferenceSession(encoded(SHIFT), options, [CPU], disabled_optimizers=["A"])
    session.set_providers([CPU])
    named = [message.removesuffix(" has no effect in rocm-ep.").split()[-1] for message in caplog.messages]
    assert named == ["SessionOptions.optimized_model_filepath", *entries, "disabled_optimizers"]
    assert not list(tmp_path.iterdir())


def test_unknown_entries_and_initializers_warn(caplog):
    options = rocm_ep.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_fallback", "1")
    options.add_initializer("absent", rocm_ep.OrtValue.ortvalue_from_numpy(OTHER))
    on_cpu(SHIFT, options)
    entry, initializer = caplog.messages
    assert ("unknown session entry session.disable_cpu_fallback" in entry, "'absent'" in initializer) == (True, True)


def test_profiling_writes_one_file(library, tmp_path):
    options = library.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "p")
    assert ([on_cpu(SHIFT, options).end_profiling()], options.enable_profiling) == (
        list(map(str, tmp_path.iterdir())),
        True,
    )


def test_a_cancelled_load_fails(library):
    options = library.SessionOptions()
    options.set_load_cancellation_flag(True)
    with pytest.raises(InputError, match="cancelled"):
        on_cpu(SHIFT, options)


def test_a_load_may_be_cancelled_in_mid_compile(device, tmp_path, monkeypatch):
    monkeypatch.setenv("ROCM_EP_CACHE_DIR", str(tmp_path))
    options = rocm_ep.SessionOptions()
    supervision = Supervision(lambda *_: options.set_load_cancellation_flag(True))
    with pytest.raises(InputError, match="cancelled"):
        rocm_ep.InferenceSession(encoded(SHIFT), options, device.providers(), _supervision=supervision)
    assert not (tmp_path / "plans").exists()
