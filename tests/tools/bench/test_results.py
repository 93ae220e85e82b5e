from xml.etree import ElementTree

import numpy as np
import pytest

from rocm_ep._tools.bench.benchmark import BenchReport
from rocm_ep._tools.bench.chart import draw_chart
from rocm_ep._tools.bench.reference import ExpectedOutputs
from rocm_ep._tools.bench.results import FASTEST_PEER, BenchResult, Start, geometric_means, with_figures, with_ratios
from rocm_ep._tools.bench.tables import make_notes, make_tables
from rocm_ep._tools.bench.timing import Measurement

RIGHT, WRONG = [np.ones(4)], [np.full(4, 1.02)]


def timed(milliseconds, runtime="rocm-ep", workload="net", batch="1", outputs=(RIGHT, RIGHT), repeated=None):
    timing = Measurement([value / 1e3 for value in milliseconds], *outputs, {}, repeated)
    return with_figures(BenchResult(workload, batch, runtime, "gpu"), timing, ExpectedOutputs(RIGHT, RIGHT, None))


def test_ratios_are_of_medians():
    ours, cautious, peer = with_ratios([timed([1, 2, 90]), timed([4], "as-amd"), timed([5, 6, 7], "peer")])
    assert (ours.median_ms, ours.ratio, cautious.ratio) == (2, None, None)
    assert (peer.p10_ms, peer.p90_ms, peer.ratio, peer.ratio_as_amd) == pytest.approx((5.2, 6.8, 3, 1.5))


@pytest.mark.parametrize("outputs", [(WRONG, RIGHT), (RIGHT, WRONG)])
def test_wrong_outputs_get_no_time(outputs):
    ours, peer = with_ratios([timed([1], outputs=outputs), timed([5], "peer")])
    assert "Wrong outputs" in ours.failure
    assert (ours.median_ms, peer.median_ms, peer.ratio) == (None, 5, None)


def test_means_are_for_each_peer_and_for_the_fastest_of_each_row():
    medians = {"a": {"rocm-ep": 1, "x": 2, "y": 18}, "b": {"rocm-ep": 1, "x": 32, "y": 8}}
    results = with_ratios([timed([ms], runtime, name) for name, row in medians.items() for runtime, ms in row.items()])
    means = geometric_means(results)
    assert {mean.peer: mean.ratio for mean in means} == pytest.approx({"x": 8, "y": 12, FASTEST_PEER: 4})
    assert {mean.peer: mean.least for mean in means} == pytest.approx({"x": 2, "y": 8, FASTEST_PEER: 2})


def test_the_tables_and_notes_show_figures_and_failures():
    results = [
        timed([4, 6], batch="decode"),
        BenchResult("net", "decode", "peer", "gpu", "It broke."),
        timed([1, 9, 2], batch="changing", repeated=3e-3),
    ]
    report = BenchReport(None, None, results, [Start("net", "rocm-ep", False, 0.5), Start("net", "rocm-ep", True, 4)])
    times, starts = make_tables(report, [])
    assert times.rows[0][:4] == ["net", "decode", "5.000 ±16%", "failed"]
    assert dict(zip(starts.columns, *starts.rows, strict=True))["rocm-ep, empty cache"] == "4.00"
    notes = "\n".join(make_notes(report))
    assert all(words in notes for words in ("200 tokens a second", "9.000 ms, 3.0x a repeated run", "It broke."))


def test_the_chart_has_a_bar_in_proportion_for_each_time():
    results = with_ratios([timed([1], workload="<net>"), timed([4], "peer", "<net>")])
    chart = ElementTree.fromstring(draw_chart(results, "A & B"))
    ours, peer = (float(bar.get("width")) for bar in chart.findall("{*}rect")[-2:])
    assert peer == 4 * ours
    assert all(words in "".join(chart.itertext()) for words in ("A & B", "<net>", "4.0x"))
