"""The report, in a real browser."""

import math
import shutil

import pytest
from playwright.sync_api import sync_playwright
from support import DAY_AHEAD, hours, load_source, weather_source

ODD_NAME = '</script><img src="x" onerror="console.error(1)"> & <b>'
PICTURES = [
    *("Models compared", "The split", "Forecast against actual", "Forecast fan", "The worst days"),
    *("Bias by hour and season", "Calibration", "Permutation importance", "Principal components"),
    *("Feature correlations", "Load and temperature over time", "Load by hour", "Load by month"),
    *("Load by weekday and season", "Load against temperature", "Autocorrelation"),
]
TIMES = hours("2024-01-01", 50 * 24)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=quiet)


def opened(browser, path, width=1200):
    """The page, once it has drawn every chart with no error and no request."""
    page, complaints = browser.new_page(viewport={"width": width, "height": 800}), []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)
    page.route(
        "**/*",
        lambda route: (
            route.continue_()
            if route.request.url == path.as_uri()
            else (complaints.append(route.request.url), route.abort())
        ),
    )
    page.goto(path.as_uri())
    page.wait_for_function(
        "[...document.querySelectorAll('.chart')].every(c => c.querySelector('svg'))"
    )
    assert complaints == []
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    return page


def built(project, names, **keys):
    project.configure(load={"all": load_source(series="zone")}, **{"task": DAY_AHEAD} | keys)
    rows = [
        (name, t, round((100 + size) * (3 + math.sin(n / 3.82) + 0.1 * math.sin(n / 17)), 1))
        for size, name in enumerate(names)
        for n, t in enumerate(TIMES)
    ]
    project.write("load.csv", "zone,time,mw", rows)
    project.write(
        "weather.csv", "time,temp", [(t, 5 * math.sin(n / 17)) for n, t in enumerate(TIMES)]
    )
    project.fs("build")
    return project


def test_it_opens_with_the_verdict_draws_everything_and_keeps_names_as_text(project, browser):
    built(project, ["plain", ODD_NAME], weather={"w": weather_source()})
    project.fs("train", "--model", "blend", "--weather", "perfect")
    path = project.folder / "out/page.html"
    project.fs("report", "-o", path)
    errors = dict(project.rows("select model, avg(mae) from scores group by model"))
    for width in (1200, 375):
        page = opened(browser, path, width)
        verdict = page.inner_text(".verdict")
        assert f"blend. It misses by {errors['blend']:.3g} MW" in verdict
        assert f"{errors['persistence']:.3g} for persistence" in verdict
        assert "Weather mode perfect" in verdict
        assert set(PICTURES) <= set(page.locator("figcaption b").all_inner_texts())
        assert f"Load of {ODD_NAME}" in page.locator("h2").all_inner_texts()
        assert page.locator("img").count() == 0
    drawn = "[...document.querySelectorAll('.chart')].find(c => c.ariaLabel == 'Load by hour').data[2].y"
    means = "select avg(load) from readings where series != 'plain' group by hour order by hour"
    assert page.evaluate(drawn) == pytest.approx(
        [mean for (mean,) in project.rows(means)], rel=1e-4
    )


def test_many_series_are_summed_up_and_daily_energy_is_drawn(project, browser):
    task = {"daily": {"issue": "00:00", "horizon": "24h", "resolution": "1d"}}
    built(project, [f"feeder {n}" for n in range(30)], task=task)
    project.fs("train", "--model", "persistence")
    page = opened(browser, project.store.report(series=["feeder 3"]))
    assert "MWh" in page.inner_text(".verdict")
    assert "The 20 of 30 series" in page.inner_text("body")
    assert "Error across the series" in page.locator("figcaption b").all_inner_texts()
    assert 'Did you mean "feeder' in project.fs("report", "--series", "feder 3", exits=2).stderr


def test_without_a_run_it_shows_the_data(project, browser):
    page = opened(browser, built(project, ["a"]).store.report())
    assert "no run yet" in page.inner_text(".verdict")
    assert page.locator("h2").all_inner_texts() == ["Load of a", "Data quality"]
