"""A provider that cannot be used gives one warning, with the cause and the remedy, and the next one takes over."""

import ctypes.util
import os
import re
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import onnx.parser
import pytest

import rocm_ep
from rocm_ep._base import paths
from rocm_ep._runtime.registry import abi, open_provider
from rocm_ep._toolchain.installs import Origin, list_installs
from rocm_ep._toolchain.libraries import find_beside, find_hiprtc
from tests.support.native import build_library_from_text

ROCM, CUDA, CPU = "ROCMExecutionProvider", "CUDAExecutionProvider", "CPUExecutionProvider"
MODEL = onnx.parser.parse_model(
    '<ir_version: 10, opset_import: ["" : 19]> model (float[1] x) => (float[1] y) { y = Neg(x) }'
).SerializeToString()
NO_DEVICE = 100  # hipErrorNoDevice, and CUDA_ERROR_NO_DEVICE


def warning_for(name, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        session = rocm_ep.InferenceSession(MODEL, providers=[(name, options), CPU])
        assert session.run(None, {"x": np.float32([2])})[0].tolist() == [-2]
    assert session.get_providers() == [CPU]
    (warning,) = caught
    assert str(warning.message).startswith(f"{name} cannot be used, so {CPU} takes over.")
    return str(warning.message)


def cause_in_new_process(name, *, rocm_path="", loader_path=None, preload=None):
    """Why the provider does not open. A process keeps the first runtime that it loads, hence a new one."""
    script = f"""if True:
        import ctypes, rocm_ep._runtime.registry as registry
        ctypes.CDLL({preload and str(preload)!r})
        assert {name!r} not in registry.available_providers()
        registry.open_provider({name!r})
    """
    environment = os.environ | {"ROCM_PATH": str(rocm_path)}
    if loader_path:
        environment["LD_LIBRARY_PATH"] = f"{loader_path}:{os.environ.get('LD_LIBRARY_PATH', '')}".rstrip(":")
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    kind, _, cause = done.stderr.splitlines()[-1].partition(": ")
    assert kind == "rocm_ep._base.errors.ProviderError", done.stderr
    return cause


def build_driver_with_no_gpu(path, vendor, version=6, without=None):
    """Every function that the provider looks for is there, and says that there is no device."""
    library = (paths.library_dir() / f"librocm_ep_{vendor}.so").read_bytes()
    names = {name.decode() for name in re.findall(rb"((?:hip|cu)[A-Z]\w{3,})\0", library)}
    bodies = dict.fromkeys(names, f"(void) {{ return {NO_DEVICE}; }}")
    bodies["hipRuntimeGetVersion"] = f"(int* version) {{ *version = {version}0300000; return 0; }}"
    path.parent.mkdir(parents=True)
    return build_library_from_text(
        path, "\n".join(f"int {n}{body}" for n, body in bodies.items() if n != without) + "\n"
    )


@pytest.fixture
def _no_installed_rocm():
    wheels = [install for install in list_installs() if install.origin in (Origin.TORCH, Origin.ROCM_SDK, Origin.CONDA)]
    if ctypes.util.find_library("amdhip64") or Path("/opt/rocm").exists() or wheels:
        pytest.skip("this machine has a HIP runtime where the provider always looks")


def test_an_unknown_name():
    assert "There is no provider called 'Absent'. Choose from ROCMExecutionProvider" in warning_for("Absent")


def test_our_library_is_missing(monkeypatch, tmp_path):
    monkeypatch.setattr(paths, "library_dir", lambda: tmp_path)
    assert f"{tmp_path}/librocm_ep_rocm.so, does not exist. Reinstall rocm-ep." in warning_for(ROCM)


def test_a_registered_library_is_missing_or_is_no_library(tmp_path):
    rocm_ep.register_provider_library("Other", tmp_path / "other.so")
    assert "does not exist. Check the path that it was registered with." in warning_for("Other")
    (tmp_path / "other.so").write_text("text" * 99)
    assert re.search("could not be loaded: .*ELF.* Rebuild it", warning_for("Other"))
    assert "Other" not in rocm_ep.get_available_providers()


def returning(table):
    return f"const RocmEpProviderApi* rocm_ep_get_provider_api(uint32_t version) {{ (void)version; {table}; }}"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("int unrelated;", "is not a provider: it does not export rocm_ep_get_provider_api. Rebuild it"),
        (returning("return NULL"), f"has another version of the provider ABI, and rocm-ep needs {abi.VERSION}."),
        (
            returning("static const RocmEpProviderApi api = {.abi_version = 99}; return &api"),
            f"has version 99 of the provider ABI, and rocm-ep needs {abi.VERSION}. Rebuild it against",
        ),
        (
            returning("static const RocmEpProviderApi api = {.abi_version = ROCM_EP_ABI_VERSION}; return &api"),
            "does not implement last_error, count_devices, open,",
        ),
    ],
    ids=["no entry point", "no table", "wrong version", "empty table"],
)
def test_a_library_that_does_not_keep_to_the_abi(source, message, tmp_path):
    library = build_library_from_text(tmp_path / "other.so", f"#include <rocm_ep_provider.h>\n{source}\n")
    rocm_ep.register_provider_library("Other", library)
    assert message in warning_for("Other")


@pytest.mark.parametrize(("name", "path"), [(ROCM, "a.so"), (CPU, "a.so"), ("", "a.so"), (3, "a.so"), ("Other", None)])
def test_a_bad_registration_is_an_error(name, path):
    with pytest.raises(rocm_ep.Error, match=r"is built in|takes the provider's name"):
        rocm_ep.register_provider_library(name, path)


def test_there_is_no_such_gpu(monkeypatch):
    monkeypatch.setenv("ROCM_EP_EMULATE", "gfx942")
    assert "device_id is 2, and this process sees 2 GPUs. Choose a device_id below 2." in warning_for(ROCM, device_id=2)


def test_the_emulated_architecture_is_unknown(monkeypatch):
    monkeypatch.setenv("ROCM_EP_EMULATE", "yes")
    assert "ROCM_EP_EMULATE is 'yes'; set it to an AMD architecture" in warning_for(ROCM)


@pytest.mark.usefixtures("_no_installed_rocm")
def test_there_is_no_hip_runtime(tmp_path):
    cause = cause_in_new_process(ROCM)
    assert re.search(r"libamdhip64.so, is not in .*ROCM_PATH.* Install ROCm 6.0 .* set ROCM_EP_EMULATE=gfx942", cause)
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/libamdhip64.so.6").write_text("text" * 99)
    cause = cause_in_new_process(ROCM, rocm_path=tmp_path)
    assert f"{tmp_path}/lib/libamdhip64.so.6 could not be loaded" in cause
    assert f"put {tmp_path}/lib first in LD_LIBRARY_PATH" in cause


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "found no GPU: .* you may open /dev/kfd"),
        ({"version": 5}, "is HIP 5, which is too old. Install ROCm 6.0 or later"),
        ({"without": "hipGraphLaunch"}, "has no hipGraphLaunch. Install ROCm 6.0 or later"),
    ],
)
def test_the_hip_runtime_cannot_be_used(settings, message, tmp_path):
    runtime = build_driver_with_no_gpu(tmp_path / "lib/libamdhip64.so.6", "rocm", **settings)
    assert re.match(f"{re.escape(str(runtime))} {message}", cause_in_new_process(ROCM, rocm_path=tmp_path))


def test_a_runtime_that_is_already_loaded_comes_before_rocm_path(tmp_path):
    build_driver_with_no_gpu(tmp_path / "rocm/lib/libamdhip64.so", "rocm")
    loaded = build_driver_with_no_gpu(tmp_path / "torch/lib/libamdhip64.so", "rocm")
    assert cause_in_new_process(ROCM, preload=loaded, rocm_path=tmp_path / "rocm").startswith(f"{loaded} found no GPU")


@pytest.mark.usefixtures("_no_installed_rocm")
def test_the_loaders_path_is_searched(tmp_path):
    runtime = build_driver_with_no_gpu(tmp_path / "lib/libamdhip64.so.7", "rocm", version=7)
    assert cause_in_new_process(ROCM, loader_path=runtime.parent).startswith(f"{runtime} found no GPU")


@pytest.mark.ci
def test_the_real_hip_runtime_has_every_function_that_we_use():
    runtime = (hiprtc := find_hiprtc()) and find_beside(hiprtc, "libamdhip64.so")
    if not runtime or Path("/dev/kfd").exists():
        pytest.skip("needs a HIP runtime, and no AMD GPU")
    if (runtime.parent / "libc.so.6").exists():  # a distribution's, which is on the loader's path already
        cause = cause_in_new_process(ROCM, rocm_path=os.environ.get("ROCM_PATH"))
    else:  # conda-forge's build needs the libstdc++ beside it
        cause = cause_in_new_process(ROCM, rocm_path=runtime.parents[1], loader_path=runtime.parent)
    assert re.search(r"found no GPU: hipError\w+ \(", cause)


def test_the_nvidia_driver_is_broken_or_has_no_gpu(tmp_path):
    driver = build_driver_with_no_gpu(tmp_path / "lib/libcuda.so.1", "cuda")
    assert re.search("found no GPU: .* nvidia-smi", cause_in_new_process(CUDA, loader_path=driver.parent))
    driver.write_text("text" * 99)
    cause = cause_in_new_process(CUDA, loader_path=driver.parent)
    assert re.search("The NVIDIA driver could not be loaded: .* Install an NVIDIA driver", cause)


@pytest.mark.parametrize(
    "options",
    [{"device_id": "-1"}, {"device_id": "1x"}, {"device_id": ""}, {"device_id": "9" * 20}, {"fp16_enable": "2"}],
)
def test_a_bad_option_is_the_callers_error(options, device):
    ((key, value),) = options.items()
    with pytest.raises(ValueError, match=f"The option {key} is '{value}'. Set it to"):
        open_provider(device.provider, options)
