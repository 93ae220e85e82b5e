"""Trained models on real inputs, wholly on the device, against ONNX Runtime's CPU provider."""

import onnxruntime
import pytest

import rocm_ep
from rocm_ep._bench.accuracy import relative_error
from rocm_ep._zoo.catalogue import MODEL_FILE, find_model, model_names

QUICK_MODELS = ["minilm", "ocr-classifier"]


class Trial:
    def __init__(self, name, folder, device, precision):
        self.model = find_model(name)
        self.folder = folder
        self.tolerance = self.model.tolerance[precision]
        self.reference = onnxruntime.InferenceSession(folder / MODEL_FILE, providers=["CPUExecutionProvider"])
        options = rocm_ep.SessionOptions()
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        providers = device.providers(fp16_enable=str(int(precision == "float16")))
        self.session = rocm_ep.InferenceSession(folder / MODEL_FILE, options, providers=providers)
        assert {item.provider for item in self.session.get_placement()} == {device.provider}

    def run(self, shape):
        """What the outputs say, and the largest of their errors, which must be within the tolerance."""
        sample = self.model.sample(self.folder, shape)
        outputs = self.session.run(None, sample.feeds)
        error = relative_error(outputs, self.reference.run(None, sample.feeds))
        assert error <= self.tolerance, f"at shape {shape}"
        return "\n".join(sample.describe(outputs)), error

    def check_example(self):
        result, _ = self.run(self.model.feeds.example)
        assert self.model.feeds.expect in result

    def check_new_shapes(self, shapes):
        compiled = self.session.get_stats()["kernels_compiled"]
        for shape in shapes:
            self.run(shape)
        assert self.session.get_stats()["kernels_compiled"] == compiled


@pytest.mark.parametrize("name", QUICK_MODELS)
def test_quick_model(name, zoo_folder, device):
    trial = Trial(name, zoo_folder(name), device, "float32")
    trial.check_example()
    trial.check_new_shapes(trial.model.feeds.sweep[::7])


def test_fp16_enable_takes_effect(zoo_folder, device):
    """Or the float16 tests could pass by computing in float32."""
    trial = Trial("minilm", zoo_folder("minilm"), device, "float16")
    _, error = trial.run([1, 8])
    assert error > 1e-4


def test_minilm_takes_at_most_60_launches(zoo_folder, device):
    trial = Trial("minilm", zoo_folder("minilm"), device, "float32")
    trial.run([1, 16])
    assert 0 < trial.session.get_stats()["launches"] <= 60


@pytest.mark.ci
@pytest.mark.parametrize("name", model_names())
def test_float32_then_20_new_shapes(name, zoo_folder, every_device):
    trial = Trial(name, zoo_folder(name), every_device, "float32")
    trial.check_example()
    trial.check_new_shapes(trial.model.feeds.sweep)


@pytest.mark.ci
@pytest.mark.parametrize("name", model_names())
def test_float16(name, zoo_folder, every_device):
    Trial(name, zoo_folder(name), every_device, "float16").check_example()


@pytest.mark.full
@pytest.mark.parametrize("name", model_names())
def test_float16_at_20_new_shapes(name, zoo_folder, every_device):
    trial = Trial(name, zoo_folder(name), every_device, "float16")
    trial.check_example()
    trial.check_new_shapes(trial.model.feeds.sweep)
