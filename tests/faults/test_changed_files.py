"""A model's files, and the cache's, are overwritten or truncated while a session lives."""

import os
import signal

import numpy as np
import onnx
import pytest

import rocm_ep
from rocm_ep._base import cache, cache_upkeep
from rocm_ep._base.errors import ModelError
from rocm_ep._base.targets import find_target
from rocm_ep._compiler import pipeline
from rocm_ep._graph import digest
from rocm_ep._runtime.compiled_model import save as saving
from rocm_ep._runtime.compiled_model.compile import compile_model
from rocm_ep._runtime.registry import open_provider
from tests.support.plugin import registered
from tests.support.small_models import CPU, parse

pytestmark = pytest.mark.host_code

SIZE = 300_000  # enough for a pack in the cache
ONE = {"x": np.ones(1, np.float32)}
ADD = "g (float[1] x) => (float[m] y) { y = Add(x, w) }"
CHANGES = {
    "overwritten": lambda path: path.write_bytes(b"\x40" * path.stat().st_size),
    "truncated": lambda path: os.truncate(path, 0),
}


@pytest.fixture
def weights():
    """No cache has a plan for them."""
    return np.random.default_rng().standard_normal(SIZE, np.float32)


@pytest.fixture(params=CHANGES)
def change(request):
    return CHANGES[request.param]


@pytest.fixture(params=["session", "plugin"])
def open_in_host(request, device):
    if request.param == "session":
        yield lambda path: open_session(path, device)
    else:
        with registered(device) as plugin:
            yield plugin.open


def save(folder, weights, text=ADD):
    model = parse(text)
    model.doc_string = weights[:4].tobytes().hex()  # or the cache may remember the model from another test
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    (folder / "m.data").unlink(missing_ok=True)
    onnx.save(model, folder / "m.onnx", save_as_external_data=True, location="m.data")
    return folder / "m.onnx"


def open_session(path, device):
    return rocm_ep.InferenceSession(path, providers=device.providers(), enable_fallback=0)


def test_a_weight_that_is_an_output_or_on_the_cpu_keeps_its_value(device, tmp_path, weights, change):
    path = save(tmp_path, weights, f"g (float[1] x) => (float[m] y, float[{SIZE}] w) {{ y = Add(x, w) }}")
    sessions = [open_session(path, device), rocm_ep.InferenceSession(path, providers=[CPU])]
    change(tmp_path / "m.data")
    change(path)
    for session in sessions:
        np.testing.assert_array_equal(session.run(None, ONE), [weights + 1, weights])


@pytest.mark.parametrize(
    ("module", "step"),
    [(digest, "_hash_chunks"), (pipeline, "draft_plan"), (cache, "can_keep")],
    ids=lambda item: getattr(item, "__name__", item),
)
def test_a_change_in_mid_compile_is_an_error_and_leaves_nothing_wrong_in_the_cache(
    open_in_host, tmp_path, monkeypatch, weights, change, module, step
):
    path, data, original = save(tmp_path, weights), tmp_path / "m.data", getattr(module, step)

    def change_first(*arguments, **keywords):
        if str(data) in open("/proc/self/maps").read():  # noqa: PTH123, SIM115
            monkeypatch.setattr(module, step, original)
            change(data)
        return original(*arguments, **keywords)

    monkeypatch.setattr(module, step, change_first)
    with pytest.raises(Exception, match=r"m\.data was overwritten"):
        open_in_host(path)
    np.testing.assert_array_equal(open_in_host(save(tmp_path, weights)).run(None, ONE)[0], weights + 1)


def test_a_late_compile_needs_the_same_bytes_or_a_cached_plan(device, tmp_path, weights, change):
    path, data = save(tmp_path, weights, "g (float[] x) => (float[] y) { y = Add(x, w) }"), tmp_path / "m.data"
    first, second = open_session(path, device), open_session(path, device)
    before = data.stat()
    change(data)
    os.utime(data, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(ModelError, match="overwritten"):
        first.run(None, ONE)
    data.write_bytes(weights.tobytes())
    np.testing.assert_array_equal(first.run(None, ONE)[0], weights + 1)
    change(data)
    np.testing.assert_array_equal(second.run(None, ONE)[0], weights + 1)


def test_a_compiled_model_outlives_its_files(open_in_host, device, tmp_path, monkeypatch, weights, change):
    monkeypatch.setattr(saving, "ONE_FILE_BYTES", 0)
    target = find_target(open_provider(device.provider, device.options).target)
    files = compile_model(save(tmp_path, weights), tmp_path / "c.onnx", [target], device.options).files
    assert len(files) > 1
    session = open_in_host(files[0])
    for file in files:
        change(file)
    np.testing.assert_array_equal(session.run(None, ONE)[0], weights + 1)


def test_decoded_weights_in_the_cache_may_change(tmp_path, monkeypatch, change):
    monkeypatch.setenv("ROCM_EP_CACHE_DIR", str(tmp_path / "cache"))
    values = np.arange(4 * SIZE, dtype=np.float32)
    model = parse("g (float[1] x) => (float[m] y, float[m] w) { y = Add(x, w) }")
    model.graph.initializer.add(name="w", data_type=1, dims=values.shape, float_data=values.tolist())
    onnx.save(model, tmp_path / "m.onnx")
    _, warm = (rocm_ep.InferenceSession(tmp_path / "m.onnx", providers=[CPU]) for _ in range(2))
    for file in cache_upkeep.list_files(tmp_path / "cache"):
        change(file.path)
    np.testing.assert_array_equal(warm.run(None, ONE), [values + 1, values])
    with pytest.raises(ModelError, match="overwritten"):
        warm.set_providers([CPU])


def test_only_our_own_bus_errors_are_caught(application):
    process = application("""
        import faulthandler, mmap, os, pathlib
        from rocm_ep._graph.mapping import find_file, map_file
        file = open("data", "w+b", buffering=0)
        file.write(b"x" * 99999)
        ours, theirs = map_file(file.fileno(), pathlib.Path("data")), mmap.mmap(file.fileno(), 0)
        faulthandler.enable()
        find_file(ours).guard()
        file.truncate(0)
        print(ours[-1], find_file(ours).stamp().has_faulted, flush=True)
        theirs[-1]
    """)
    output, errors = process.communicate(timeout=60)
    assert (output, errors.count("Fatal Python error"), process.returncode) == ("0 True\n", 1, -signal.SIGBUS)
