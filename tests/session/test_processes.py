"""Sessions in other processes, and on the GPUs that those may see."""

import copy
import os
import pickle
import subprocess
import sys
import textwrap

import pytest

import rocm_ep
from rocm_ep._base.errors import InputError
from tests.support.native import CHECKOUT
from tests.support.small_models import (
    CPU,
    SPLIT,
    WHOLE,
    assert_runs_as_reference,
    encoded,
    feeds,
    no_fallback,
    on_device,
)

pytestmark = pytest.mark.host_code

PCI_BUS_ID = 67  # a device attribute, which is the card's own number on the emulated machine


class Labelled(rocm_ep.InferenceSession):
    def __init__(self, path, providers):
        options = no_fallback()
        options.add_free_dimension_override_by_name("n", 2)
        options.intra_op_num_threads = 1
        super().__init__(path, options, providers)
        self.label = "mine"


def run_script(folder, text, **variables):
    script = folder / "script.py"
    script.write_text(textwrap.dedent(text))
    environment = os.environ | {"PYTHONPATH": str(CHECKOUT)} | variables
    done = subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True, cwd=folder)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_pickle_keeps_the_class_the_options_and_the_providers(device, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.onnx").write_bytes(encoded(WHOLE))
    original = Labelled("m.onnx", device.providers(gpu_mem_limit=2**30))
    monkeypatch.chdir("/")
    for session in (pickle.loads(pickle.dumps(original)), copy.deepcopy(original)):
        assert (type(session), session.label, session.get_inputs()[0].shape) == (Labelled, "mine", [2, 3])
        assert session.get_provider_options() == original.get_provider_options()
        assert session.get_session_options().intra_op_num_threads == 1
        assert_runs_as_reference(session, WHOLE, feeds())
        assert session.get_stats()["launches"] > 0


def test_a_pickle_follows_set_providers_and_holds_no_address(device):
    session = on_device(SPLIT, device)
    session.set_providers([CPU])
    assert pickle.loads(pickle.dumps(session)).get_providers() == [CPU]
    session.set_providers(device.providers(user_compute_stream=4096))
    with pytest.raises(InputError, match="user_compute_stream is an address in this process"):
        pickle.dumps(session)


def test_a_session_survives_spawn_and_refuses_after_fork(device, tmp_path):
    (tmp_path / "m.onnx").write_bytes(encoded(WHOLE))
    script = f"""
        import multiprocessing, rocm_ep

        def work(session):
            try:
                outputs = session.run(None, dict(x=[[1, -5, 3]], b=[1, 1, 1]))
                print(outputs[0], session.get_stats()["launches"], flush=True)
            except rocm_ep.Error as error:
                print(error, flush=True)

        if __name__ == "__main__":
            session = rocm_ep.InferenceSession("m.onnx", providers={device.providers()!r})
            for method in ("spawn", "fork"):
                child = multiprocessing.get_context(method).Process(target=work, args=(session,))
                child.start()
                child.join()
                assert child.exitcode == 0
            work(session)
    """
    spawned, forked, parent = run_script(tmp_path, script).splitlines()
    assert spawned == parent == "[[2. 0. 4.]] 1"
    assert "forked after its parent had used the GPU" in forked
    assert "'spawn'" in forked


@pytest.mark.parametrize(
    ("variables", "cards"),
    [
        ({"HIP_VISIBLE_DEVICES": "1"}, [1]),
        ({"ROCR_VISIBLE_DEVICES": "1,0"}, [1, 0]),
        ({"ROCR_VISIBLE_DEVICES": "1,0", "HIP_VISIBLE_DEVICES": "1"}, [0]),
        ({"ROCR_VISIBLE_DEVICES": "-1"}, []),
    ],
    ids=str,
)
def test_device_id_counts_the_visible_devices(tmp_path, variables, cards):
    """Schedulers set the variables after the import, and before the first use."""
    script = f"""
        import ctypes, os, rocm_ep
        from rocm_ep._runtime.registry import open_provider
        from tests.support.emulated_hip import EmulatedHip

        os.environ.update({variables!r})
        for device_id in range(3):
            try:
                provider = open_provider("ROCMExecutionProvider", dict(device_id=str(device_id)))
            except rocm_ep.Error:
                break
            array, bus = provider.empty([1], "i4"), ctypes.c_int()
            _, ordinal = provider.library.locate(array.address, 4)
            EmulatedHip.under(provider).hipDeviceGetAttribute(ctypes.byref(bus), {PCI_BUS_ID}, ordinal)
            print(bus.value)
    """
    assert list(map(int, run_script(tmp_path, script, ROCM_EP_EMULATE="gfx942").split())) == cards
