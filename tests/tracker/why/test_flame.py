"""The flame graph of a real night's incident, and the page of `perfkit profile`, in a browser."""

import pytest
from playwright.sync_api import expect

import perfkit
from tests.support.browser import chromium, reloaded_without, usable_controls, watched_page
from tests.support.profiled import SENTENCE, SOURCE, SUITE, slowed_project
from tests.support.projects import Project


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def incident(tmp_path_factory):
    project, *_ = slowed_project(tmp_path_factory.mktemp("project"))
    perfkit.nightly("main", config=project.config, no_build=True)
    (path,) = project.path.glob("reports/incidents/*.html")
    return path


@pytest.fixture
def page(browser, incident):
    with watched_page(browser, incident.parents[1].as_uri()) as page:
        page.goto(incident.as_uri())
        yield page


def box(page, name):
    return page.get_by_role("treeitem", name=name)


def width(page, name):
    return box(page, name).bounding_box()["width"] / box(page, "suite.time").bounding_box()["width"]


def test_the_guilty_hunk_stands_beside_the_graph(page):
    expect(page.locator("main")).to_contain_text(SENTENCE)
    added = page.locator("#profile .diff .added")
    expect(added).to_have_text("+    check(rows)  # </script><img src=x>")
    graph = page.locator("#flame").bounding_box()
    assert added.bounding_box()["x"] > graph["x"] + graph["width"]
    expect(box(page, "load (edited):")).to_have_text("✎ load")


def test_a_click_zooms_and_the_widths_may_be_those_before(page):
    assert width(page, "check:") < 0.99
    box(page, "check:").click()
    assert width(page, "check:") == pytest.approx(1)
    expect(box(page, "steady:")).to_be_hidden()
    page.get_by_role("button", name="Zoom out").click()
    expect(box(page, "steady:")).to_be_visible()
    page.get_by_label("Widths").select_option("before")
    expect(box(page, "check:")).to_be_hidden()


def test_the_keyboard_walks_zooms_and_finds(page):
    box(page, "load (edited):").focus()
    page.keyboard.press("ArrowDown")
    expect(box(page, "check:")).to_be_focused()
    expect(page.locator(".flame-readout")).to_contain_text("only after · subject/new.py:4")
    page.keyboard.press("Enter")
    expect(box(page, "steady:")).to_be_hidden()
    page.keyboard.press("Escape")
    page.keyboard.press("/")
    page.keyboard.type("STEADY")
    expect(page.locator("#flame .matched")).to_have_text(["steady"])
    page.keyboard.press("Enter")
    assert width(page, "steady:") == pytest.approx(1)


def test_the_graph_takes_no_search_before_it_is_drawn(page):
    with reloaded_without(page, "flame.js"):
        expect(usable_controls(page.locator("#flame"))).to_have_count(0)
    page.get_by_label("Find a function").fill("steady")
    expect(page.locator("#flame .matched")).to_have_text(["steady"])


def test_on_a_phone_the_hunk_stands_below_and_nothing_overflows(page):
    page.set_viewport_size({"width": 360, "height": 700})
    graph, hunk = (page.locator(each).bounding_box() for each in ("#flame", "#profile .diff"))
    assert hunk["y"] > graph["y"] + graph["height"]
    page.wait_for_function("document.documentElement.scrollWidth <= 360")


def test_a_saved_page_stands_alone_and_names_stay_text(browser, tmp_path):
    name, file = "</script><img src=x>\"'", "<img src=y>.py"
    source = f"""
def spin():
    sum(range({{}}))
spin.__code__ = spin.__code__.replace(co_qualname={name!r}, co_filename={file!r})
{SOURCE}    spin()
"""
    project = Project(tmp_path / "project", SUITE)
    ends = [project.commit({"subject.py": source.format(loops)}) for loops in (9_000, 90_000)]
    saved = tmp_path / "flame.html"
    perfkit.profile(*ends, config=project.config, no_build=True, html=saved)
    with watched_page(browser, saved.as_uri()) as page:
        page.goto(saved.as_uri())
        box(page, name).click()
        expect(page.locator(".flame-readout")).to_contain_text(f"{file}:2")
        expect(page.locator("img")).to_have_count(0)
