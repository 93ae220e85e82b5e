"""The plugin's conversation with the compile service, in its own process and with a child."""

import gc
import os
import runpy
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import Fail

from rocm_ep._base.process import ChildProcess, command_for
from rocm_ep._plugin import conversation, loan
from rocm_ep._plugin.conversation import Conversation
from tests.support.lowerings import SHUFFLED, count_lowerings, shuffled_feeds, uncached
from tests.support.plugin import assert_runs_on_gpu, session_options
from tests.support.small_models import SPLIT, feeds, parse

pytestmark = pytest.mark.host_code

UNRANKED = "g (float[] x) => (float[] y) { y = Relu(x) }"


def live_conversations():
    gc.collect()
    return [item for item in gc.get_objects() if type(item) is Conversation]


@pytest.mark.parametrize("writes_contexts", [False, True])
def test_a_cold_start_lowers_once_and_keeps_nothing(plugin, monkeypatch, tmp_path, writes_contexts):
    text, lowerings = uncached(SHUFFLED), count_lowerings(monkeypatch)
    entries = {"ep.context_enable": int(writes_contexts), "ep.context_file_path": tmp_path / "compiled.onnx"}
    session = plugin.open(text, session_options(entries))
    assert not live_conversations()
    assert [lowered() for lowered in lowerings] == [None]
    assert_runs_on_gpu(session, text, shuffled_feeds())
    if writes_contexts:
        assert_runs_on_gpu(plugin.open(tmp_path / "compiled.onnx"), text, shuffled_feeds())


def test_a_failure_keeps_nothing_that_was_lent(plugin, monkeypatch, caplog):
    error = RuntimeError("It broke.")

    def fail(*arguments, **keywords):
        raise error

    caplog.set_level("DEBUG", "rocm_ep")
    monkeypatch.setattr(conversation.CompileService, "compile", fail)
    with pytest.raises(Fail, match="It broke"):
        plugin.open(SHUFFLED)
    assert "in fail" in caplog.text
    assert not live_conversations()


def test_a_warm_start_neither_lowers_nor_copies_a_weight(plugin, monkeypatch):
    plugin.open(SHUFFLED)
    lowerings = count_lowerings(monkeypatch)
    monkeypatch.setattr(loan._CopiedOnUse, "__getitem__", lambda *_: pytest.fail("It copied."))
    assert_runs_on_gpu(plugin.open(SHUFFLED), SHUFFLED, shuffled_feeds())
    assert not lowerings


def test_a_child_gives_the_same_replies(plugin, monkeypatch):
    exchanges, answer = [], Conversation.answer

    def record(self, question):
        reply = answer(self, question)
        exchanges.append(([*map(bytes, question)], [*map(bytes, reply)]))
        return reply

    def without_source(reply):  # a pickle's bytes depend on which objects are shared
        return [item for item in zip(reply[::2], reply[1::2], strict=True) if item[0] != b"source"]

    monkeypatch.setattr(Conversation, "answer", record)
    plugin.open(SPLIT, session_options(cpu_fallback=True))
    assert sum(b"plan" in reply for _, reply in exchanges) == 2
    child = ChildProcess(Path(conversation.__file__).with_name("child.py"), os.environ, quiet=True)
    try:
        for question, reply in exchanges:
            child.send(question)
            assert without_source(child.receive(60)) == without_source(reply)
        child.send([b"not JSON"])
        assert child.receive(60)[0] == b"error"
    finally:
        child.stop()


def test_a_run_compiles_with_weights_that_onnxruntime_has_freed(plugin):
    model = parse("g (float[] x) => (float[] y) { y = Add(x, w) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.arange(100_000, dtype=np.float32), "w"))
    session = plugin.open(model)
    for shape in ((1,), (2, 1), (100_000,)):
        assert_runs_on_gpu(session, model, {"x": np.ones(shape, np.float32)})


def test_a_child_gets_the_variables_that_choose_its_compiler(plugin, monkeypatch):
    monkeypatch.setattr(conversation, "variables_for_child", lambda: {"CXX": "absent-compiler"})
    monkeypatch.setenv("ROCM_EP_EMULATE", "gfx942")
    with pytest.raises(Fail, match="absent-compiler"):
        plugin.open(UNRANKED).run(None, {"x": feeds()["x"]})


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (None, "python cannot be started: No such file"),
        ("echo last words; exit 3", "Its process died: exit status 3: last words"),
        ("kill -KILL $$", "Its process died: Killed"),
    ],
    ids=["missing", "exit", "signal"],
)
def test_a_child_that_fails_is_an_error_and_the_next_run_tries_again(plugin, monkeypatch, tmp_path, script, message):
    def install(text):
        python.write_text(f"#!/bin/sh\n{text}\n")
        python.chmod(0o755)

    python = tmp_path / "python"
    with monkeypatch.context() as patch:
        patch.setattr(sys, "executable", str(python))
        session = plugin.open(UNRANKED)
    if script:
        install(script)
    with pytest.raises(Fail, match=f"These inputs need a compile, which failed.*{message}"):
        session.run(None, {"x": feeds()["x"]})
    install(f'exec "{sys.executable}" "$@"')
    assert_runs_on_gpu(session, UNRANKED, {"x": feeds()["x"]})


CLEARS_THE_CACHE = """
import shutil
from rocm_ep._base.cache import cache_dir
from rocm_ep._plan.encoding import names_files
from rocm_ep._plugin.conversation import Conversation

def answer_and_clear(conversation, question, answer=Conversation.answer):
    reply = answer(conversation, question)
    if b"plan" in reply[::2]:
        assert names_files(reply[2 * reply[::2].index(b"plan") + 1])
        shutil.rmtree(cache_dir() / "weights")
    return reply

def answer(question):
    return answer_and_clear(Conversation(), question)
"""


@pytest.mark.parametrize("route", ["attached", "child"])
def test_a_plan_loads_though_its_packs_are_evicted_after_the_reply(plugin, monkeypatch, tmp_path, route):
    monkeypatch.setenv("ROCM_EP_CACHE_DIR", str(tmp_path / "cache"))
    (program := tmp_path / "program.py").write_text(CLEARS_THE_CACHE)
    if route == "child":
        monkeypatch.setattr(conversation, "command_for", lambda _: command_for(program))
    else:
        monkeypatch.setattr(Conversation, "answer", runpy.run_path(program)["answer_and_clear"])
    model = parse(f"g (float[{'' if route == 'child' else 1}] x) => (float[] y) {{ y = Add(x, w) }}")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.arange(1 << 19, dtype=np.float32), "w"))
    assert_runs_on_gpu(plugin.open(model), model, {"x": np.ones(1, np.float32)})
    assert (tmp_path / "cache/plans").exists()
    assert not (tmp_path / "cache/weights").exists()
