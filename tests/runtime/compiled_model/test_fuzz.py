"""Random damage to a compiled model is refused or harmless, in Python's reader and in the plugin's."""

import json
import random

import onnx
import pytest

import rocm_ep
from rocm_ep._base.targets import find_target
from rocm_ep._runtime.compiled_model import save
from rocm_ep._runtime.compiled_model.compile import compile_model
from rocm_ep._runtime.compiled_model.container import Container, Section, encode
from rocm_ep._runtime.registry import open_provider
from tests.support.plugin import registered
from tests.support.small_models import WHOLE, assert_same, encoded, feeds, no_fallback, reference

pytestmark = pytest.mark.host_code

COUNTS = [60, pytest.param(3000, marks=pytest.mark.full)]
ODD_VALUES = (None, -1, 1e400, "", "\0", "gfx1", "1", [], [[]], {}, {"fp16_enable": []}, "x" * 5000)


@pytest.fixture
def compiled(device, tmp_path, monkeypatch):
    """The model, and the file beside it that holds its container."""
    monkeypatch.setattr(save, "ONE_FILE_BYTES", 0)
    (tmp_path / "m.onnx").write_bytes(encoded(WHOLE))
    target = find_target(open_provider(device.provider).target)
    compile_model(tmp_path / "m.onnx", tmp_path / "c.onnx", [target], device.options)
    return tmp_path / "c.onnx", tmp_path / "c.onnx.0.bin"


@pytest.fixture(params=["session", "plugin"])
def attempt(request, device):
    """Whether a file ran. It must give the right answer or the reader's own error."""
    expected = reference(WHOLE).run(None, feeds())

    def attempt_with(open_session, is_its_error):
        def run(path):
            try:
                outputs = open_session(path).run(None, feeds())
            except Exception as error:
                assert is_its_error(error), repr(error)  # noqa: PT017
                return False
            assert_same(outputs, expected)
            return True

        return run

    if request.param == "session":
        yield attempt_with(
            lambda path: rocm_ep.InferenceSession(path, no_fallback(), device.providers()),
            lambda error: isinstance(error, rocm_ep.Error),
        )
    else:
        with registered(device) as plugin:
            yield attempt_with(plugin.open, lambda error: type(error).__module__.startswith("onnxruntime"))


def spoil(content, chance):
    """Half of the damage falls on the start, where the tables are."""
    at = chance.randrange(min(len(content), chance.choice([400, len(content)])))
    size = chance.choice([1, 1, 4, 8])
    patch = chance.choice([bytes([content[at] ^ 1 << chance.randrange(8)]), bytes(size), b"\xff" * size])
    overwritten = content[:at] + patch + content[at + len(patch) :]
    return chance.choice([overwritten] * 4 + [content[:at], content[:at] + content[at + size :]])


def overwrite(path, content):
    path.unlink()  # an earlier session may still map it
    path.write_bytes(content)


@pytest.mark.parametrize("count", COUNTS)
def test_any_damage_to_the_container(compiled, attempt, count):
    (model, container), chance = compiled, random.Random(0)
    good, ran = container.read_bytes(), 0
    for _ in range(count):
        overwrite(container, spoil(good, chance))
        ran += attempt(model)
    assert ran < count / 2
    overwrite(container, good)
    assert attempt(model)


@pytest.mark.parametrize("count", COUNTS)
def test_a_wrong_description_under_a_right_checksum(compiled, attempt, count):
    (model, container), chance = compiled, random.Random(1)
    text, *others = (bytes(Container(memoryview(container.read_bytes())).read(section)) for section in Section)
    description, outcomes = json.loads(text), set()
    for _ in range(count):
        changed = json.dumps({**description, chance.choice(list(description)): chance.choice(ODD_VALUES)}).encode()
        wrong = chance.choice([changed, changed, spoil(text, chance), b"[" * 50_000, b'{"options":' * 50_000])
        overwrite(container, b"".join(encode([[wrong], *([section] for section in others)])))
        outcomes.add(attempt(model))
    assert outcomes == {True, False}


def test_a_container_outside_the_models_folder_is_not_read(compiled, attempt, tmp_path):
    model = onnx.load(compiled[0])
    (location,) = (item for item in model.graph.node[0].attribute if item.name == "ep_cache_context")
    (tmp_path / "inner").mkdir()
    for outside in (f"../{compiled[1].name}", str(compiled[1])):
        location.s = outside.encode()
        onnx.save(model, tmp_path / "inner" / "c.onnx")
        assert not attempt(tmp_path / "inner" / "c.onnx")
