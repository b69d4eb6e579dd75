"""The report, as a reader uses it in Chromium."""

import shutil

import networkx as nx
import pytest
from playwright.sync_api import expect, sync_playwright

import bayeslpm as lpm

MARKUP = "</script><img src=x onerror=\"document.title='changed'\">"
# Where a node lies on the screen.
PIXELS = """(node) => {
    const model = (name) => Bokeh.documents[0].get_model_by_name(name);
    const view = Bokeh.index.find_one(model("map"));
    const box = view.canvas_view.el.getBoundingClientRect();
    const { x, y } = model("nodes").data;
    const { x_scale, y_scale } = view.frame;
    return [box.x + x_scale.compute(x[node]), box.y + y_scale.compute(y[node])];
}"""


@pytest.fixture
def visit(tmp_path):
    if not (path := next(filter(None, map(shutil.which, ["chromium", "google-chrome"])), None)):
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        browser, trouble = playwright.chromium.launch(executable_path=path), []

        def opened(fit, width=1100, **options):
            check = lpm.posterior_predictive_check(fit, 10, random_seed=1)
            lpm.write_report(fit, file := tmp_path / "report.html", check=check, **options)
            page = browser.new_page(viewport={"width": width, "height": 1400}, offline=True)
            page.on("pageerror", trouble.append)
            page.on("request", lambda x: x.url.startswith("http") and trouble.append(x.url))
            page.goto(file.as_uri())
            expect(page.locator("#details")).to_contain_text("Point at a node", timeout=30_000)
            return page

        yield opened
        browser.close()
    assert not trouble


def read(page, name, attribute):
    return page.evaluate(f"Bokeh.documents[0].get_model_by_name('{name}').{attribute}")


def test_finding_pointing_and_zooming(visit, karate_fit):
    page = visit(karate_fit, color="club")
    expect(page.locator("#findings")).to_contain_text("The chains converged.")
    page.mouse.move(*page.evaluate(PIXELS, 16))
    expect(page.locator("#details h3")).to_have_text("16")
    likeliest = karate_fit.top_ties(1, node=16).iloc[0]
    partner = likeliest["source"] + likeliest["target"] - 16
    expect(page.locator("#details li").first).to_contain_text(
        f"{partner:.0f}: {likeliest['expected']:.0%}"
    )
    cloud = read(page, "cloud", "data.x.reduce((a, b) => a + b) / 200")
    assert cloud == pytest.approx(karate_fit.draws(200)["position"][:, 16, 0].mean(), abs=0.01)
    before = read(page, "map", "x_range.start")
    page.mouse.wheel(0, -300)
    page.wait_for_function(f"Bokeh.documents[0].get_model_by_name('map').x_range.start > {before}")
    page.fill("#find", "33")
    expect(page.locator("#details")).to_contain_text("Ties: 17.")


def test_waves_in_a_narrow_window_with_markup_for_labels(visit):
    graphs = {t: nx.relabel_nodes(nx.cycle_graph(5 + t), {5: MARKUP}) for t in (0, 1)}
    law = lpm.positions.Autoregressive(2.0, 0.8)
    fit = lpm.Model(lpm.as_networks(graphs, time=True), positions=law).find_map(random_seed=1)
    page = visit(fit, 360, title=MARKUP)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.fill("#find", "onerror")
    expect(page.locator("#details h3")).to_have_text(MARKUP)
    expect(page.locator("#details")).to_contain_text("Absent from this time.")
    page.locator("#step").press("ArrowRight")
    expect(page.locator("#when")).to_have_text("time 1")
    expect(page.locator("#details")).to_contain_text("Ties: 2.")
    assert read(page, "nodes", "data.x[0]") == pytest.approx(
        fit.positions.loc[1, 0]["z1"], abs=1e-5
    )
    assert page.title() == MARKUP
