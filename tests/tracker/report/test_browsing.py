"""The static report in a real browser."""

import csv
import functools
import http.server
import re
import threading
import time

import pytest
from playwright.sync_api import expect

import perfkit
from tests.support.browser import chromium, watched_page
from tests.support.results import Results, noisy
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
