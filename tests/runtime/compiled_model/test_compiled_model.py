import json
import struct
import zlib

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import rocm_ep
from rocm_ep import _compiler
from rocm_ep._base.errors import InputError, ModelError
from rocm_ep._base.targets import find_target
from rocm_ep._runtime.compiled_model import save
from rocm_ep._runtime.compiled_model.compile import compile_model
from rocm_ep._runtime.registry import open_provider
from tests.support.small_models import (
    CPU,
    SCALE,
    SPLIT,
    WHOLE,
    assert_runs_as_reference,
    encoded,
    feeds,
    no_fallback,
    on_cpu,
    on_device,
    parse,
)

WEIGHT = np.linspace(-1, 1, 2000, dtype=np.float32)
WIDE = {"x": np.tile(WEIGHT[::-1] ** 2, (2, 1))}


def weighted():
    """Has a large weight on the GPU, and one that stays outside."""
    model = parse("g (float[n, 2000] x) => (float[n, 2000] y, float[2000] v) { y = Add(x, w) }")
    model.graph.initializer.extend(map(numpy_helper.from_array, (WEIGHT, -WEIGHT), "wv"))
    helper.set_model_props(model, {"character": "abc"})
    return model


@pytest.fixture
def compiled(device, tmp_path):
    """Compiles a model for the device, removes the original, and gives the compiled file."""

    def compile_for_device(model, *targets, **options):
        source, destination = tmp_path / "source.onnx", tmp_path / "compiled.onnx"
        source.write_bytes(encoded(model))
        targets = targets or [open_provider(device.provider).target]
        compile_model(source, destination, list(map(find_target, targets)), device.options | options)
        source.unlink()
        return destination

    return compile_for_device


def open_on(device, path, options=None, **provider_options):
    return rocm_ep.InferenceSession(path, options, device.providers(**provider_options), enable_fallback=0)


def forbid_compiling(monkeypatch):
    monkeypatch.setattr(_compiler, "compile_partition", lambda *_, **__: pytest.fail("It compiled."))


@pytest.mark.parametrize("text", [WHOLE, SPLIT], ids=["whole", "split"])
def test_it_runs_at_any_shape_with_no_compile(device, compiled, text, monkeypatch):
    path = compiled(text)
    onnx.checker.check_model(path)
    forbid_compiling(monkeypatch)
    for source in (path, path.read_bytes()):
        session = open_on(device, source, no_fallback() if text is WHOLE else None)
        for rows in (1, 0, 37):
            assert_runs_as_reference(session, text, feeds(rows))
    assert session.get_stats()["kernels_compiled"] == 0
    expected = ["EPContext"] if text is WHOLE else ["EPContext", "TreeEnsembleRegressor", "EPContext"]
    assert [item.op_type for item in session.get_placement()] == expected
    assert all((item.provider == CPU) == (item.op_type == "TreeEnsembleRegressor") for item in session.get_placement())


def test_it_describes_itself_as_the_original_does(device, compiled):
    ours, original = open_on(device, compiled(weighted())), on_cpu(weighted())
    for getter in ("get_inputs", "get_outputs", "get_modelmeta"):
        assert getattr(ours, getter)() == getattr(original, getter)()


def test_another_version_compiles_it_again(device, compiled, monkeypatch, caplog):
    with monkeypatch.context() as patch:
        patch.setattr(_compiler, "compiler_version", lambda: "long ago")
        path = compiled(weighted())
    session = open_on(device, path, no_fallback())
    assert "by another version" in caplog.text
    assert_runs_as_reference(session, weighted(), WIDE)


def test_the_wrong_target_is_an_error_that_names_both_and_the_cpu_runs_its_source(device, compiled):
    own = open_provider(device.provider).target
    other = "emulated-gfx1201" if device.emulate == "gfx942" else "emulated-gfx942"
    path = compiled(SPLIT, other)
    with pytest.raises(ModelError, match=f"compiled for {other}, and this device is {own}.*--target {own}"):
        rocm_ep.InferenceSession(path, providers=device.providers())
    assert_runs_as_reference(rocm_ep.InferenceSession(path, providers=[CPU]), SPLIT, feeds())


def test_one_file_serves_several_targets(tmp_path, monkeypatch):
    source, path, architectures = tmp_path / "m.onnx", tmp_path / "compiled.onnx", ("gfx942", "gfx1201")
    source.write_bytes(encoded(SPLIT))
    compile_model(source, path, [find_target(f"emulated-{arch}") for arch in architectures], {})
    forbid_compiling(monkeypatch)
    for arch in architectures:
        monkeypatch.setenv("ROCM_EP_EMULATE", arch)
        session = rocm_ep.InferenceSession(path, providers=["ROCMExecutionProvider"], enable_fallback=0)
        assert_runs_as_reference(session, SPLIT, feeds())
        assert session.get_stats()["launches"] > 0
    with pytest.raises(InputError, match="one vendor"):
        compile_model(source, path, [find_target("gfx1100"), find_target("sm_90")], {})


def test_its_options_are_the_defaults(device, compiled, monkeypatch, caplog):
    path = compiled(WHOLE, fp16_enable="1")
    assert_runs_as_reference(open_on(device, path, no_fallback(), fp16_enable=0), WHOLE, feeds())
    assert "with fp16_enable=1" in caplog.text
    forbid_compiling(monkeypatch)
    assert open_on(device, path).get_provider_options()[device.provider]["fp16_enable"] == "1"


def test_a_compiled_model_can_be_compiled_again(device, compiled, monkeypatch):
    path = compiled(onnx.load(compiled(weighted(), "emulated-gfx1201")))
    forbid_compiling(monkeypatch)
    assert_runs_as_reference(open_on(device, path, no_fallback()), weighted(), WIDE)


def test_a_part_of_unknown_rank_waits_for_the_first_run(device, compiled):
    text = f"""g (float[n, 3] x, float[] z) => (y, late, k) <float[3] w = {{1, 2, 3}}> {{
        k = Neg(w) total = Add(x, k) y = {SCALE}(total) scaled = Mul(y, k) late = Add(scaled, z) }}"""
    session = open_on(device, compiled(text))
    assert [item.op_type for item in session.get_placement()].count("EPContext") == 1
    assert_runs_as_reference(session, text, {"x": feeds()["x"], "z": feeds()["b"]})


def test_a_large_model_is_several_files(device, compiled, monkeypatch):
    monkeypatch.setattr(save, "ONE_FILE_BYTES", 1000)
    path = compiled(weighted())
    assert sorted(file.name for file in path.parent.iterdir()) == [path.name, f"{path.name}.0.bin", f"{path.name}.data"]
    forbid_compiling(monkeypatch)
    assert_runs_as_reference(open_on(device, path, no_fallback()), weighted(), WIDE)
    assert_runs_as_reference(rocm_ep.InferenceSession(path, providers=[CPU]), weighted(), WIDE)
    path.with_name(f"{path.name}.0.bin").unlink()
    with pytest.raises(ModelError, match="Put that file beside"):
        open_on(device, path)


def test_what_cannot_be_compiled(compiled):
    with pytest.raises(ModelError, match="no node of it would run on the GPU"):
        compiled(f"g (float[1, 3] x) => (y) {{ y = {SCALE}(x) }}")
    with pytest.raises(ModelError, match="known only at run time"):
        compiled("g (float[] x) => (y) { y = Relu(x) }")
    with pytest.raises(InputError, match="does not change what is compiled"):
        compiled(WHOLE, device_id="1")
    with pytest.raises(InputError, match="0 or 1"):
        compiled(WHOLE, fp16_enable="maybe")


# What follows spells out format 1 from docs/compiled-models.md, without the product's writer. It must pass for ever.


def container(
    *, target="gfx1100", version=1, description=None, source=None, plan=b"a plan that nobody can read", extra=()
):
    if description is None:
        description = json.dumps({"target": target, "compiler": "0", "options": {}, "added later": 1}).encode()
    sections = [description, source or source_with_weights_in("weights"), WEIGHT.tobytes(), plan, *extra]
    table, body, start = b"", b"", 16 + 24 * len(sections)
    for section in sections:
        body += bytes(-(start + len(body)) % 64)
        table += struct.pack("<QQII", start + len(body), len(section), zlib.crc32(section), 0)
        body += section
    return b"ROCMEPCX" + struct.pack("<II", version, len(sections)) + table + body


def source_with_weights_in(location):
    model = parse("g (float[n, 2000] p) => (float[n, 2000] q) { q = Add(p, w) }")
    weight = model.graph.initializer.add(name="w", data_type=1, dims=[2000], data_location=onnx.TensorProto.EXTERNAL)
    weight.external_data.add(key="location", value=location)
    return model.SerializeToString()


def holding(content, inputs=("x",), **attributes):
    model = parse("g (float[n, 2000] x) => (float[n, 2000] y) { }")
    attributes |= {"source": "ROCMExecutionProvider", "ep_cache_context": content}
    model.graph.node.append(helper.make_node("EPContext", inputs, ["y"], domain="com.microsoft", **attributes))
    return model


@pytest.mark.parametrize("extra", [(), (b"a section added later",)])
def test_format_1_is_read(device, extra):
    model = holding(container(target=open_provider(device.provider).target, extra=extra))
    for session in (on_cpu(model), on_device(model, device, no_fallback())):
        np.testing.assert_array_equal(session.run(None, WIDE)[0], WIDE["x"] + WEIGHT)


def flipped(content, position):
    return content[:position] + bytes([content[position] ^ 1]) + content[position + 1 :]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (holding(container(version=2)), "format 2.*Upgrade"),
        (holding(b"something else entirely"), "does not start"),
        (holding(container()[:40]), "table of sections"),
        (holding(container()[:-1]), "truncated"),
        (holding(flipped(container(), 130)), "checksum of its description"),
        (holding(flipped(container(), 4000)), "checksum of its weights"),
        (holding(container(description=b"[" * 100_000)), "description is unreadable"),
        (holding(container(description=b'{"target": 1}')), "description is unreadable"),
        (holding(container(source=b"\xff\xff")), "not ONNX"),
        (holding(container(source=source_with_weights_in("other.bin"))), "names the file"),
        (holding(container(), inputs=("x", "x")), "differ in their inputs"),
        (holding(3), "no ep_cache_context"),
        (holding("../outside.bin", embed_mode=0), "outside its folder"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_file(model, message, tmp_path):
    (tmp_path / "m.onnx").write_bytes(encoded(model))
    with pytest.raises(ModelError, match=message):
        rocm_ep.InferenceSession(tmp_path / "m.onnx", providers=[CPU])


def test_a_damaged_plan_is_never_run(device):
    options = {"fp16_enable": "0", "device_id": "99"}
    target = open_provider(device.provider).target
    description = json.dumps({"target": target, "compiler": _compiler.compiler_version(), "options": options}).encode()
    content = container(description=description)
    with pytest.raises(ModelError, match="checksum of its plan"):
        on_device(holding(flipped(content, len(content) - 1)), device)
    with pytest.raises(rocm_ep.Error, match="plan"):
        on_device(holding(content), device)
