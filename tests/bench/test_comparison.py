from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from rocm_ep._bench import comparison
from rocm_ep._bench.comparison import Mean, Result, compare, geometric_means
from rocm_ep._bench.preparation import Prepared
from rocm_ep._bench.timing import Case, Contender, Timing
from rocm_ep._bench.workloads import find_workload, workload_names
from rocm_ep._isolation import WorkerError

RIGHT, WRONG = [np.ones(4)], [np.full(4, 1.02)]
OURS, PEER = Contender("ROCMExecutionProvider", ours=True), Contender("MIGraphXExecutionProvider")
PREPARED = Prepared(Case("net", "1", Path(), []), (RIGHT, RIGHT))


def compare_with(monkeypatch, ours, peer, prepared=PREPARED):
    """Compares two runtimes whose processes give these timings, or raise these errors."""

    def run(function, case, contender, timeout):
        outcome = ours if contender.ours else peer
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    monkeypatch.setattr(comparison, "run_isolated", run)
    return list(compare(prepared, OURS, [PEER], 1))


def timing(milliseconds, outputs=(RIGHT, RIGHT)):
    return Timing(1.0, [value / 1e3 for value in milliseconds], outputs, {})


def test_the_ratio_is_of_medians(monkeypatch):
    ours, peer = compare_with(monkeypatch, timing([1, 2, 90]), timing([5, 6, 7]))
    assert (ours.median_ms, peer.median_ms, peer.ratio) == pytest.approx((2, 6, 3))
    assert (peer.runtime, peer.p10_ms, peer.p90_ms) == ("ORT MIGraphX", pytest.approx(5.2), pytest.approx(6.8))


@pytest.mark.parametrize("outputs", [(WRONG, RIGHT), (RIGHT, WRONG)])
def test_wrong_outputs_get_no_time(monkeypatch, outputs):
    ours, peer = compare_with(monkeypatch, timing([1], outputs), timing([5]))
    assert "wrong outputs" in ours.failure
    assert (ours.median_ms, peer.ratio) == (None, None)


def test_a_failing_peer_costs_only_its_own_result(monkeypatch):
    ours, peer = compare_with(monkeypatch, timing([1]), WorkerError("no driver"))
    assert (ours.median_ms, peer.failure, peer.ratio) == (1, "no driver", None)


def test_a_failed_check_leaves_the_peer_timed(monkeypatch):
    ours, peer = compare_with(monkeypatch, timing([1]), timing([5]), replace(PREPARED, failure="wrong outputs"))
    assert (ours.failure, ours.median_ms, peer.median_ms, peer.ratio) == ("wrong outputs", None, 5, None)


def test_with_no_reference_nothing_is_timed(monkeypatch):
    (ours,) = compare_with(monkeypatch, timing([1]), timing([5]), Prepared(PREPARED.case, None, "no model"))
    assert (ours.failure, ours.median_ms) == ("no model", None)


def test_geometric_means_are_per_batch():
    ratios = [("1", 2.0), ("1", 8.0), ("1", None), ("32", 0.5)]
    means = geometric_means([Result("net", batch, "peer", ratio=ratio) for batch, ratio in ratios])
    assert means == [Mean("peer", "1", pytest.approx(4), 2), Mean("peer", "32", pytest.approx(0.5), 1)]


@pytest.mark.parametrize("name", workload_names())
def test_a_workload_has_seeded_feeds_at_the_chosen_batch(name):
    (first,), (second,) = (find_workload(name).cases(Path(), [3]) for _ in range(2))
    for key, array in first.feeds[0].items():
        assert len(array) == 3
        np.testing.assert_array_equal(array, second.feeds[0][key])


def test_changing_shapes_never_repeat():
    *_, case = find_workload("minilm-fp32").cases(Path())
    assert len({feeds["ids"].shape for feeds in case.feeds}) == len(case.feeds) == 211
