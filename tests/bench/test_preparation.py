import threading
from pathlib import Path

import numpy as np
import pytest

from rocm_ep._bench import preparation
from rocm_ep._bench.preparation import prepare
from rocm_ep._bench.timing import Case, Contender
from rocm_ep._isolation import WorkerError

RIGHT, WRONG = [np.ones(4)], [np.full(4, 1.02)]
OURS = Contender("ROCMExecutionProvider", ours=True)


def fail():
    raise WorkerError("it broke")


@pytest.fixture
def prepare_here(monkeypatch):
    """Prepares cases in this process. Each behaves as its name says."""

    def reference(case):
        return fail() if case.name == "no-reference" else (RIGHT, RIGHT)

    def run_once(case, contender):
        return fail() if case.name == "crashes" else (WRONG if case.name == "wrong" else RIGHT, 3, 0.5)

    monkeypatch.setattr(preparation, "run_isolated", lambda function, *arguments, timeout: function(*arguments))
    monkeypatch.setattr(preparation, "compute_reference", reference)
    monkeypatch.setattr(preparation, "run_once", run_once)
    return lambda names, exporters: prepare(
        [Case(name, "1", Path(name), []) for name in names], exporters, OURS, 1, print
    )


def test_a_failure_costs_only_its_own_workload(prepare_here):
    prepared = prepare_here(["no-export", "no-reference", "crashes", "wrong", "right"], {Path("no-export"): fail})
    assert [(item.reference is not None, item.failure) for item in prepared] == [
        (False, "PyTorch could not export it: it broke"),
        (False, "the CPU provider gave no reference: it broke"),
        (True, "it broke"),
        (True, "wrong outputs: the relative error is 2.0e-02, and the limit 1e-02"),
        (True, None),
    ]


def test_models_are_exported_side_by_side_and_once(prepare_here, monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda pid: {0, 1})
    both_started = threading.Barrier(2, timeout=10)
    prepared = prepare_here(["a", "a", "b"], dict.fromkeys([Path("a"), Path("b")], both_started.wait))
    assert [(item.case.name, item.failure) for item in prepared] == [("a", None), ("a", None), ("b", None)]
