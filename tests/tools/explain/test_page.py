"""The page, in Chromium."""

import os
import shutil
import time
from itertools import pairwise

import pytest
from selenium import webdriver
from selenium.webdriver import Keys
from selenium.webdriver.support.ui import Select, WebDriverWait

from rocm_ep._tools.explain.page import render_page
from tests.support.hostile_names import NAMES, with_hostile_names
from tests.support.large_models import stacked_blocks
from tests.support.small_models import SPLIT, parse
from tests.tools.explain.models import DECIDED, DECLINED, NESTED

_FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-first-run",
    "--window-size=1400,900",
)


@pytest.fixture(scope="module")
def browser():
    program, driver = shutil.which("chromium") or shutil.which("chromium-browser"), shutil.which("chromedriver")
    if not (program and driver):
        pytest.skip("chromium and chromedriver are not on the PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in (*_FLAGS, *["--no-sandbox"] * (os.geteuid() == 0)):
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as running:
        yield running


class Page:
    def __init__(self, browser, path):
        self.browser, self.script = browser, browser.execute_script
        browser.get(path.as_uri())

    def __getitem__(self, selector):
        return self.browser.find_element("css selector", selector)

    def texts(self, selector):
        return self.script("return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector)

    def show(self, view):
        Select(self["#view"]).select_by_value(view)

    def edges(self):
        """Each end is a title, after the attribute of its subgraph."""
        return set(
            self.script("""
            const name = ({ scope, title }) => (scope === null ? "" : `${report.subgraphs[scope].attribute}:`) + title;
            const { items, edges } = state.view;
            return [...edges.values()].map(({ from, to }) => `${name(items[from])} ${name(items[to])}`);
            """)
        )

    def wait_for(self, condition):
        WebDriverWait(self.browser, 10, 0.02).until(lambda _: condition())


@pytest.fixture
def open_page(browser, tmp_path):
    def open_(report):
        (tmp_path / "page.html").write_text(render_page(report), encoding="utf-8")
        return Page(browser, tmp_path / "page.html")

    yield open_
    assert browser.get_log("browser") == []
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []


@pytest.mark.ci
def test_it_draws_the_partitions_and_says_why(open_page, report_on):
    page = open_page(report_on(SPLIT, x=(5, 3)))
    assert page["#summary"].text == "3 nodes on the GPU in 2 kernels, 1 on the CPU, 3 partitions"
    assert page.texts(".item.gpu text:first-of-type") == ["Add", "Relu", "Mul"]
    assert page[".edges.copy"].get_attribute("d").count("M") == 6
    assert "early to the host, 60 B" in page["#details"].text
    page[".item.cpu"].click()
    assert "Declined: operator ai.onnx.ml.TreeEnsembleRegressor is not implemented" in page["#details"].text
    page[".item.gpu"].click()
    assert page.texts(".item.related") == ["Relurelu"]
    page.show("kernels")
    assert page.texts(".item.gpu") == ["pointwiseAdd+Relu", "pointwiseMul"]
    page.show("partitions")
    assert page.texts(".item.cpu") == ["CPU partition 11 node"]


@pytest.mark.ci
def test_names_are_shown_and_never_run(open_page, report_on):
    model, renamed = with_hostile_names()
    page = open_page(report_on(model, title=NAMES[3]))
    assert page.texts("h1") == [f"{NAMES[3]} on gfx1100"]
    shown = []
    for view in ("nodes", "kernels", "partitions"):
        page.show(view)
        for index in page.script("return [...document.querySelectorAll('.item')].map(e => e.dataset.item)"):
            page[f"[data-item='{index}']"].click()
            shown += page.texts("#details *")
    assert all(any(name in text for text in shown) for name in renamed.values() if name != renamed["b"])
    assert page.script("return [window.escaped, document.scripts.length, document.images.length]") == [None, 2, 0]


@pytest.mark.ci
def test_subgraphs_are_framed_and_wired(open_page, report_on):
    page = open_page(report_on(NESTED))
    assert page.edges() == {
        *("x Softmax", "c If", "If y"),
        *("Softmax then_branch:Exp", "then_branch:Loop If"),
        *("turns body:i", "then_branch:Exp body:v", "body:v body:Mul", "body:Mul body:Add", "Softmax body:Add"),
        "body:Add then_branch:Loop",
        *("x else_branch:Exp", "else_branch:Exp else_branch:Tanh", "else_branch:Tanh If"),
    }
    for view in ("kernels", "nodes"):
        page.show(view)
        assert page.script("""return state.size.frames.length === 3 && state.size.frames.every((frame) =>
            state.view.items.every(({ x, y, scope }) => scopesFrom(scope).includes(frame.scope) ===
                (x > frame.x && x < frame.x + frame.width && y > frame.y && y < frame.y + frame.height)))""")
    for attribute in ("then_branch", "else_branch"):
        page["#search"].send_keys("first" if attribute == "then_branch" else Keys.ENTER)
        assert f"{attribute} of If pick" in page["#details"].text
        assert f"{attribute} of If pick" in page.texts(".frame text")
    page.show("kernels")
    assert page.texts(".item.selected") == ["pointwiseExp+Tanh"]
    assert {"body:v body:pointwise", "body:pointwise then_branch:Loop", "else_branch:pointwise If"} <= page.edges()
    page.show("partitions")
    assert page.texts(".item.gpu") == ["GPU partition 09 nodes"]


@pytest.mark.ci
def test_it_shows_a_branch_that_is_never_taken_and_the_node_to_blame(open_page, report_on):
    page = open_page(report_on(DECIDED))
    page[".item.untaken"].click()
    assert "1 node, never taken" in page["#details"].text
    page["#search"].send_keys("dead")
    assert "its branch is never taken" in page["#details"].text

    page = open_page(report_on(DECLINED))
    page["#search"].send_keys("pick")
    assert "BECAUSE OF\nTreeEnsembleRegressor scale" in page["#details"].text


@pytest.mark.ci
@pytest.mark.parametrize("text", [NESTED, DECLINED], ids=["gpu", "cpu"])
def test_names_within_subgraphs_are_shown_and_never_run(open_page, report_on, text):
    model, renamed = parse(text), {"": ""}

    def rename(name):
        return renamed.setdefault(name, NAMES[len(renamed) % len(NAMES)] + "'" * (len(renamed) // len(NAMES)))

    graphs = [model.graph]
    for graph in graphs:
        for node in graph.node:
            node.name = rename(node.name)
            node.input[:], node.output[:] = map(rename, node.input[:]), map(rename, node.output[:])
            graphs += (attribute.g for attribute in node.attribute if attribute.HasField("g"))
        for value in (*graph.input, *graph.output, *graph.initializer):
            value.name = rename(value.name)
    page = open_page(report_on(model))
    shown = []
    for view in ("nodes", "kernels", "partitions"):
        page.show(view)
        shown += page.script("""return state.view.items.flatMap((item, index) => {
            select(index);
            centreOn(item);
            return [...details.children].map((element) => element.textContent);
        })""")
    assert all(any(renamed[name] in text for text in shown) for name in ("pick", "repeat", "first", "v", "u", "r"))
    assert page.script("return [window.escaped, document.scripts.length, document.images.length]") == [None, 2, 0]


@pytest.mark.full
def test_it_stays_usable_at_6000_nodes(open_page, report_on):
    report = report_on(stacked_blocks(6000, declined_every=100))
    assert len(report.nodes) == 6000
    start = time.monotonic()
    page = open_page(report)
    assert time.monotonic() - start < 5
    assert 5 < len(page.texts(".item")) < 200

    page["#search"].send_keys("block437/")
    assert page["#matches"].text == "1 of 12"
    page["#search"].send_keys(Keys.ENTER, Keys.ENTER)
    assert page.texts(".item.selected") == ["MatMulblock437/MatMul_5246"]
    assert page[".item.selected"].is_displayed()
    assert 0 < page[".item.selected"].rect["y"] < 900
    page["#next-cpu"].click()
    assert page.texts(".item.selected.cpu") == ["TreeEnsembleRegressor…reeEnsembleRegressor_5997"]  # the box cuts it

    page["#map"].click()
    page.wait_for(lambda: any("block250/" in text for text in page.texts(".item")))
    for _ in range(8):
        page["#zoom-out"].click()
    assert len(page.texts(".item")) > 200
    for action in ("showView()", "draw()"):
        milliseconds = page.script(f"const start = performance.now(); {action}; return performance.now() - start")
        assert milliseconds < (1000 if action == "showView()" else 200)
    rows = page.script("return state.size.rows.map(row => row.map(index => state.view.items[index].x))")
    assert min(right - left for row in rows for left, right in pairwise(sorted(row))) >= page.script("return BOX.width")
