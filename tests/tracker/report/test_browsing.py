"""The static report in a real browser."""

import csv
import functools
import http.server
import os
import re
import tarfile
import threading
import time
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

import perfkit
from perfkit.tracker.alerts.text import format_change
from perfkit.tracker.health import Notice
from perfkit.tracker.report.directory import mark_stopped
from tests.support.browser import chromium, reloaded_without, usable_controls, watched_page
from tests.support.evidence import Tracked, comparison
from tests.support.outside_data import outside_data
from tests.support.results import DAY, START, Results, commit, noisy
from tests.support.tracked_project import AWKWARD, COMMITS, CULPRIT, SLOWED


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, index):
    with watched_page(browser, index.parent.as_uri()) as page:
        page.goto(index.as_uri())
        yield page


def open_series(page):
    page.locator("#catalog").get_by_role("link", name=SLOWED).click()
    expect(page.locator("h1:visible")).to_have_text(SLOWED)


def test_the_front_page_leads_to_the_guilty_line_and_on_to_the_series(page, project):
    expect(page.locator("h1:visible")).to_have_text("2 open regressions in 1 incident")
    expect(page.locator(".incident")).to_contain_text("values first diverge at head.<scale>")

    page.locator(".incident").click()
    expect(page.locator("h1")).to_have_text(AWKWARD)
    expect(page.locator(".diff .added")).to_have_text("+BIAS = None")
    expect(page.locator("#chart canvas")).to_be_visible()
    expect(page.locator(".strips circle")).to_have_count(16)
    expect(page.locator("#trail")).to_contain_text("it timed out")
    for text in ("+2.4 ms", "fp32 → bf16", "perfkit compare"):
        expect(page.locator("main")).to_contain_text(text)

    page.locator("#alerts").get_by_role("link", name=SLOWED).click()
    marks = page.locator("#marks tbody tr")
    expect(marks).to_contain_text([AWKWARD, "torch 2.12 → 2.13", "SyntaxError: <broken>"])
    commit_url = f"https://example.org/commit/{project.commits[CULPRIT]}"
    expect(marks.first.get_by_role("link").last).to_have_attribute("href", commit_url)
    expect(page.locator("main img")).to_have_count(0)


def test_the_table_searches_and_sorts_and_its_url_keeps_that(page):
    rows = page.locator("#catalog tbody tr")
    expect(rows).to_have_count(8)
    page.keyboard.press("/")
    page.keyboard.type("TIME net")
    page.get_by_role("button", name="Newest").click()
    page.reload()
    expect(rows).to_have_count(4)
    expect(rows.first).to_contain_text("fp32")
    expect(page.locator("th[aria-sort=descending]")).to_have_text("Newest")


def test_the_table_takes_no_search_before_its_data_has_come(page):
    with reloaded_without(page, "data/catalog.js"):
        expect(usable_controls(page.locator("section:has(#catalog)"))).to_have_count(0)
    page.get_by_label("Search the benchmarks").fill("time net")
    expect(page.locator("#catalog tbody tr")).to_have_count(4)
    expect(page.locator("main :disabled")).to_have_count(0)


def test_a_series_url_keeps_the_zoom_the_overlays_and_the_scale(page):
    open_series(page)
    box = page.locator("#chart .u-over").bounding_box()
    page.mouse.move(box["x"] + box["width"] * 10.5 / COMMITS, box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 20.5 / COMMITS, box["y"] + 50, steps=3)
    page.mouse.up()
    expect(page.locator("#range")).to_have_text("11 commits")
    page.get_by_role("button", name="Every variant").click()
    page.locator("#scale").select_option("log")

    page.reload()
    expect(page.locator("#range")).to_have_text("11 commits")
    expect(page.locator("#choices input:checked")).to_have_count(3)
    expect(page.locator("#scale")).to_have_value("log")


def test_the_chart_is_read_and_zoomed_by_keyboard(page):
    open_series(page)
    address = page.url
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("main")).to_be_focused()
    assert page.url == address
    page.locator("#chart").focus()
    for _ in range(COMMITS - 1 - CULPRIT):
        page.keyboard.press("ArrowLeft")
    expect(page.locator("#readout")).to_contain_text(AWKWARD)
    expect(page.locator("#readout")).to_contain_text("Regression: +30%")
    page.keyboard.press("+")
    expect(page.locator("#range")).to_have_text("16 commits")
    page.keyboard.press("0")
    expect(page.locator("#range")).to_have_text(f"{COMMITS} commits")


def test_a_link_to_no_series_says_so(page, index):
    page.goto(f"{index.parent.as_uri()}/series.html#id=../../x")
    expect(page.locator("h1:visible")).to_contain_text("no such series")


def test_the_stale_warning_appears_when_an_old_report_is_opened(page):
    warning = page.get_by_text("Nothing has run on")
    expect(warning).to_be_hidden()
    page.clock.set_fixed_time(time.time() + 3.5 * 86_400)
    page.reload()
    expect(warning).to_be_visible()
    expect(page.locator("h1:visible")).to_contain_text("Measuring has stopped")


def test_the_theme_follows_the_system_until_it_is_switched(page):
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(17, 20, 24)")
    page.locator("#theme").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(246, 247, 249)")


def test_the_theme_switches_while_the_page_loads(page):
    with reloaded_without(page, "page.js"):
        page.locator("#theme").click()
        expect(page.locator("body")).to_have_css("background-color", "rgb(17, 20, 24)")


def test_every_page_fits_a_phone_and_works_under_a_prefix(browser, index):
    class Files(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    handler = functools.partial(Files, directory=index.parent.parent)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        home = f"http://127.0.0.1:{server.server_port}/reports/"
        with watched_page(browser, home, viewport={"width": 360, "height": 700}) as page:
            page.goto(home)
            for link in ("Variants", "Runs", "Overview", "Incidents", "=1+1", SLOWED):
                page.get_by_role("link", name=link).first.click()
                page.wait_for_load_state()
                expect(page.locator("h1:visible")).to_be_visible()
                assert page.evaluate("document.documentElement.scrollWidth") == 360, link
        server.shutdown()


def test_an_awkward_name_stays_text_in_the_page_the_csv_and_its_file_name(browser, tmp_path):
    values = noisy((1, 12), (2, 12))
    results = Results(tmp_path / "results").extend({AWKWARD: values}, machine="@box")
    index = perfkit.report(results=results.path, out=tmp_path / "out").index
    with watched_page(browser, index.parent.as_uri()) as page:
        page.goto(index.as_uri())
        page.locator("#catalog a").click()
        expect(page.locator("h1:visible")).to_have_text(AWKWARD)
        with page.expect_download() as started:
            page.get_by_role("button", name="Download CSV").click()
        assert re.fullmatch(r"\w[\w.-]+\.csv", started.value.suggested_filename)
        rows = list(csv.DictReader(started.value.path().read_text("utf-8-sig").splitlines()))
    assert [float(row["value"]) for row in rows] == values
    assert {(row["benchmark"], row["machine"]) for row in rows} == {(f"'{AWKWARD}", "'@box")}


@contextmanager
def first_series(browser, tracked):
    """The page of a project's first series, in a report that is built now."""
    index = perfkit.report(config=tracked.config).index
    with watched_page(browser, index.parent.as_uri()) as page:
        page.goto(index.as_uri())
        page.locator("#catalog a").first.click()
        expect(page.locator("#chart canvas")).to_be_visible()
        yield page


def test_a_shared_link_keeps_its_range_as_the_history_grows_or_says_what_is_gone(browser, tmp_path):
    tracked = Tracked(tmp_path).measure(noisy((1, 21)))
    with first_series(browser, tracked) as page:
        page.locator("#zoom-in").click()
        expect(page.locator("#range")).to_have_text("11 commits")
        tracked.measure(noisy((1, 9)), start=21)
        perfkit.report(config=tracked.config)
        page.reload()
        expect(page.locator("#range")).to_have_text("11 commits")
        expect(page.locator("#gone")).to_be_hidden()

        lost = tracked.commits[20]
        tracked.rewrite(18, label="Rebased")
        tracked.configure(perfkit={"aliases": {"time_x": "time_y"}})
        tracked.measure(noisy((1, 5)), start=18, name="time_y")
        perfkit.report(config=tracked.config)
        page.reload()
        expect(page.locator("h1:visible")).to_have_text("time_y")
        expect(page.locator("#gone")).to_contain_text(f"commit {lost[:12]}")


def test_keys_skip_failures_which_are_folded_and_a_step_zooms_to_its_ends(browser, tmp_path):
    tracked = Tracked(tmp_path, 60)
    values = [*noisy((20_000, 15), noise=0.001), *[None] * 20, *[23567.14] * 25]
    for index, value in enumerate(values):
        tracked.results.write(index, {"a": value, "b": 1}, hash=tracked.commits[index])
    tracked.results.describe("a", pretty_name="Parsing", unit="boxes").describe("b")
    with first_series(browser, tracked) as page:
        expect(page.locator("#pretty-name")).to_have_text("Parsing")
        expect(page.locator("#readout")).to_contain_text("23,567.14 boxes")
        rows = page.locator("#marks tbody tr")
        expect(rows).to_contain_text(["→ 23,567 boxes", "20 commits failed"])
        ends = f"{tracked.commits[14][:8]} to {tracked.commits[35][:8]}"
        expect(rows.first).to_contain_text(ends)
        rows.first.get_by_role("button", name="Zoom").click()
        expect(page.locator("#range")).to_have_text("38 commits")
        page.keyboard.press("ArrowLeft")
        expect(page.locator("#readout")).to_contain_text("Change 14")
        assert len(page.evaluate("logTicks(20000, 23567)")) >= 4


def test_the_chart_shows_each_night_against_its_anchor(browser, tmp_path):
    tracked = Tracked(tmp_path).measure(noisy((1, 20)))
    tracked.add(10, 19, comparison(1.02))
    with first_series(browser, tracked) as page:
        expect(page.locator("#anchor-key")).to_be_visible()
        told = f"Against the anchor {tracked.commits[10][:8]}: same, +2.0%"
        expect(page.locator("#readout")).to_contain_text(told)


def test_the_table_shows_open_alerts_tells_of_retired_matches_and_keeps_its_rows(browser, tmp_path):
    steady = {f"time_{n}": [1.0] * 30 for n in range(120)}
    stepped = {"time_up": noisy((1, 10), (155, 10), (122, 10))}
    results = Results(tmp_path / "results")
    results.extend({name: values[:20] for name, values in (steady | stepped).items()}, python="3.8")
    later = {name: values[20:] for name, values in (steady | stepped).items()}
    results.extend(later, start=20, python="3.12")
    results.write(0, {"time_old": 1}, machine="old", cpu="x", measured=-91)
    index = perfkit.report(results=results.path, out=tmp_path / "out").index
    with watched_page(browser, index.parent.as_uri()) as page:
        page.goto(index.as_uri())
        rows = page.locator("#catalog tbody tr")
        expect(rows.first).to_contain_text("155×")
        page.locator("#more").click()
        rows.last.get_by_role("link").click()
        expect(page.locator("#about")).to_contain_text("py3.12 · formerly virtualenv-py3.8")
        page.go_back()
        expect(rows).to_have_count(121)
        for words in ("up py3.8", "up py3.12"):
            page.locator("#search").fill(words)
            expect(rows).to_have_count(1)
        page.locator("#search").fill("time_old")
        expect(page.locator("#retired-matches")).to_contain_text("1 retired series matches")


def test_a_static_report_says_that_a_decision_has_outdated_it(browser, tmp_path):
    tracked = Tracked(tmp_path).measure(noisy((1, 10), (2, 10)))
    with first_series(browser, tracked) as page:
        perfkit.triage("mute", "time_x", note="Too noisy.", config=tracked.config)
        page.reload()
        expect(page.get_by_text("Decisions have been made since")).to_be_visible()
        perfkit.report(config=tracked.config)
        page.reload()
        expect(page.locator("#about")).to_contain_text("Too noisy.")
        expect(page.get_by_text("Decisions have been made since")).to_have_count(0)


DOWNLOADS = """async (ids) => {
  const files = [];
  for (const id of ids) {
    const { series, commits } = await loadBenchmark(id);
    const own = series.find((each) => each.id === id);
    const steps = own.marks.filter(({ type }) => type === "step");
    const hash = (index) => commits[index]?.hash ?? null;
    const shown = steps.map(({ start, at, text }) => [hash(start), hash(at), text]);
    files.push([csvText([own], commits), shown]);
  }
  return files;
}"""


def assert_downloads_give_the_pages_steps(browser, results, folder, stride, config=None):
    """Returns how many series were checked, and how many steps they have."""
    index = perfkit.report(results=results, config=config, out=folder / "out").index
    with watched_page(browser, index.parent.as_uri()) as page:
        page.goto(index.with_name("series.html").as_uri())
        rows = page.evaluate("loadData('catalog')")  # One that has no value has no chart.
        ids = [each["id"] for each in rows if "id" in each][::stride]
        files = page.evaluate(DOWNLOADS, ids)
    for text, shown in files:
        (folder / "download.csv").write_text(text, "utf-8-sig", newline="")
        found = perfkit.alerts(csv=folder / "download.csv").alerts
        ends = [[None, a.culprit] if a.culprit else [a.good, a.bad] for a in found]
        steps = [
            [*at, f"{a.kind.capitalize()}: {format_change(a)}"]
            for at, a in zip(ends, found, strict=True)
        ]
        assert sorted(steps, key=str) == sorted(shown, key=str), text[:300]
    return len(files), sum(len(shown) for _, shown in files)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "stride"), [("pybamm", 3), ("numpy", 40)])
def test_a_downloaded_series_gives_the_steps_of_its_page(browser, tmp_path, name, stride):
    with tarfile.open(outside_data(f"asv-results/{name}.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    results = tmp_path / name / "results"
    assert assert_downloads_give_the_pages_steps(browser, results, tmp_path, stride)[1] > 20


def test_a_download_keeps_events_failures_and_excluded_points(browser, tmp_path):
    results = Results(tmp_path / "results").extend({"a": noisy((1, 12)), "b": [1] * 12})
    later = {"a": [*noisy((2, 9), (9, 3), (3, 9)), None, None], "b": [1] * 23}
    results.extend(later, start=12, version="edited")
    for index in (21, 22, 23):
        perfkit.triage("exclude", "a", commit=commit(index), results=results.path)
    assert assert_downloads_give_the_pages_steps(browser, results.path, tmp_path, 1) == (2, 2)


def test_a_download_keeps_the_steps_that_only_pairs_show(browser, tmp_path):
    tracked = Tracked(tmp_path).measure(noisy((1, 13), noise=0.1), step=3)
    tracked.bisect(9, 10, 10, 1.05, "nightly")
    tracked.bisect(10, 12, 11, 1.08, "nightly")
    tracked.add(21, 30, comparison(1.06))
    results, config = tracked.results.path, tracked.config
    assert assert_downloads_give_the_pages_steps(browser, results, tmp_path, 1, config) == (1, 3)


def test_a_rebuilt_report_shows_no_data_of_the_last_build(browser, tmp_path):
    results, out = Results(tmp_path / "results").extend({"time_x": [1, 1]}), tmp_path / "out"
    perfkit.report(results=results.path, out=out)
    for path in out.rglob("*"):
        os.utime(path, (1, 1))  # A browser keeps a file the longer, the older it is.
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=out)
    with (
        http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server,
        browser.new_context() as context,
    ):
        threading.Thread(target=server.serve_forever).start()
        try:
            page = context.new_page()
            page.goto(f"http://127.0.0.1:{server.server_port}/index.html")
            expect(page.locator("#catalog tbody")).to_contain_text("1 s")
            perfkit.report(results=results.extend({"time_x": [7]}, start=2).path, out=out)
            page.reload()
            expect(page.locator("#catalog tbody")).to_contain_text("7 s")
        finally:
            server.shutdown()


def test_a_night_that_never_ends_gives_one_account(browser, tmp_path):
    results = Results(tmp_path / "results").extend(
        {"time_x": [1]}, start=int(time.time() - START) // DAY
    )
    index = perfkit.report(results=results.path, out=tmp_path / "out").index
    notice = Notice("box", "It has not ended.", "", shown_after=time.time() + 3600)
    mark_stopped(index.parent, notice, "A nightly has started.")
    for hours, headline, said in ((0, "No open", "has started"), (99, "has stopped", "not ended")):
        with watched_page(browser, index.parent.as_uri()) as page:
            page.clock.set_fixed_time(time.time() + 3600 * hours)
            page.goto(index.as_uri())
            expect(page.locator(".notice:visible")).to_have_text([re.compile(said)])
            expect(page.locator("h1:visible")).to_have_text([re.compile(headline)])
