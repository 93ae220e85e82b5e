import sys

import pytest

from rocm_ep._tools.cli import execution
from rocm_ep._tools.zoo.catalogue import find_model, model_names

NAME = "ocr-classifier"


def test_with_no_name_it_lists_the_models(command):
    assert [model["name"] for model in command("zoo", "--json").report()["models"]] == model_names()


def test_with_no_gpu_it_emulates_and_says_so(command, zoo_folder, no_gpu):
    outcome = command("zoo", NAME, "--models", zoo_folder(NAME).parent)
    assert outcome.status == 0, outcome.err
    assert "Using the emulated device" in outcome.err
    assert "emulated-gfx942, a GPU emulated" in outcome.out
    assert find_model(NAME).feeds.expect in outcome.out
    assert "matches ONNX Runtime's CPU provider" in outcome.out
    assert "CPUExecutionProvider" not in outcome.out
    assert "ms a run" not in outcome.out


def test_wrong_outputs_fail_the_command(command, zoo_folder, monkeypatch):
    execute = execution.execute

    def slightly_wrong(*arguments):
        outputs, report = execute(*arguments)
        return {name: output * 1.001 for name, output in outputs.items()}, report

    monkeypatch.setattr(execution, "execute", slightly_wrong)
    outcome = command("zoo", NAME, "--models", zoo_folder(NAME).parent, "--provider", "CPUExecutionProvider")
    assert "wrong outputs" in outcome.error()
    assert "DIFFERS" in outcome.out


def test_a_missing_package_names_its_extra(command, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    outcome = command("zoo", "minilm", "--models", tmp_path, "--provider", "CPUExecutionProvider")
    assert '".[zoo]"' in outcome.error()


@pytest.mark.ci
def test_a_table_from_outlines_needs_no_network_and_a_failure_costs_one_row(command, zoo_folder, monkeypatch, tmp_path):
    names = [NAME, "minilm"]
    root, _ = (zoo_folder(name).parent for name in names)
    assert command("zoo", *names, "--models", root, "--save-outlines", "small").status == 0
    assert sum(file.stat().st_size for file in (tmp_path / "small").glob("*/*")) < 3e6
    (tmp_path / "small" / "light-vgg19").mkdir()
    (tmp_path / "small" / "light-vgg19" / "model.onnx").write_bytes(b"not a model")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("ROCM_EP_EMULATE", "gfx942")

    outcome = command("zoo", *names, "light-vgg19", "--models=small", "--no-fallback", "--sweep=1", "--jobs=2")
    assert outcome.error().endswith("above: light-vgg19.")
    broken, outlined, copied = (line.split() for line in outcome.out.splitlines()[2:])
    assert broken[:2] == ["light-vgg19", "FAILED:"]
    assert [(row[1], row[3], row[-1]) for row in (copied, outlined)] == [
        ("trained", "0", "matches"),
        ("seeded", "0", "matches"),
    ]


@pytest.mark.parametrize("arguments", [("--all", NAME), ("--save-outlines", "small")])
def test_the_models_must_be_chosen_one_way(command, arguments):
    assert command("zoo", *arguments).status == 2
