import importlib

import onnxruntime
import pytest

from rocm_ep._base.errors import InputError
from rocm_ep._tools.zoo.catalogue import MODEL_FILE, find_model, model_names
from tests.support.zoo import by_speed


@pytest.mark.parametrize("name", model_names())
def test_entry_is_pinned_and_has_new_shapes(name):
    model = find_model(name)
    assert MODEL_FILE in model.files
    for source in model.files.values():
        assert len(source.sha256) == 64
        assert len(source.revision) == 40 if source.hub else source.package or "==" in source.wheel
    fewest = 20 if model.tests == "thorough" else 0 if model.task == "untrained_classification" else 1
    assert len(set(map(tuple, model.feeds.sweep)) - {tuple(model.feeds.example)}) >= fewest
    assert callable(importlib.import_module(f"rocm_ep._tools.zoo.tasks.{model.task}").make_sample)


@pytest.mark.parametrize("name", ["nothing", "../bench/vit-fp16"])
def test_unknown_name_lists_the_models(name):
    with pytest.raises(InputError, match=r"It has .*minilm"):
        find_model(name)


@pytest.mark.parametrize("name", by_speed("thorough", "quick", "slow"))
def test_the_cpu_gives_the_expected_result(name, zoo_folder):
    model, folder = find_model(name), zoo_folder(name)
    sample = model.sample(folder)
    session = onnxruntime.InferenceSession(folder / MODEL_FILE)
    outputs = sample.drive(session) if sample.drive else session.run(None, sample.feeds)
    assert model.feeds.expect in "\n".join(sample.describe(outputs))
    shapes = {tuple(array.shape for array in model.sample(folder, shape).feeds.values()) for shape in model.feeds.sweep}
    assert len(shapes) == len(model.feeds.sweep)
