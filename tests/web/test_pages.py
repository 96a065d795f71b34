"""An incident's live page in a real browser, on good days and bad."""

import pytest
from filelock import FileLock
from playwright.sync_api import expect

import perfkit
from perfkit.tracker.publish import record_bisection
from perfkit.web.jobs import JobQueue
from tests.support.browser import chromium, reloaded_without, usable_controls
from tests.support.evidence import SERIES, Tracked, bisection, comparison
from tests.support.results import noisy
from tests.support.server import eventually, serving

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def tracked(tmp_path):
    """`time_x` and `time_y` step at commit 20. `time_z`, measured less often, shows it at 22."""
    tracked = Tracked(tmp_path, 30)
    for index, value in enumerate(noisy((1, 20), (1.9, 10))):
        values = {"time_x": value, "time_y": value**2} | (
            {} if 18 < index < 22 else {"time_z": value}
        )
        tracked.results.write(index, values, hash=tracked.commits[index])
    return tracked


@pytest.fixture
def server(tracked):
    with serving("--config", tracked.config, "--no-build") as server:
        yield server


@pytest.fixture
def page(browser, server):
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(server.url)
        page.locator(".incident").first.click()
        yield page


@pytest.fixture
def jobs(tracked, server):
    """The queue, held still by the lock that another server would take."""
    with tracked.results.store() as store, FileLock(store.path.with_name("jobs.lock")):
        yield JobQueue(store.path)


def test_accepting_spares_a_dismissed_alert_counts_once_and_outlives_back(tracked, server, page):
    tracked.add(19, 20, comparison(1.0, "time_y"), "nightly", SERIES._replace(benchmark="time_y"))
    page.reload()
    page.get_by_label("Note").fill("Worth it")
    page.get_by_label("Your name").fill("Bo")
    page.locator("#triage").get_by_role("button", name="Accept").dblclick(delay=60)
    expect(page.locator(".decision")).to_contain_text(["Worth it By Bo"])
    expect(page.locator(".decision")).to_have_count(1)
    expect(page.locator("#alerts .pill")).to_have_text(["accepted", "dismissed"])
    expect(page.locator(".facts")).to_contain_text("+90%")
    expect(page.locator(".diff .added")).to_have_text("+20")
    page.go_back()
    expect(page.locator(".incident .pill.accepted")).to_be_visible()


def test_triage_takes_no_note_or_click_that_it_would_lose(page):
    with reloaded_without(page, "triage.js"):
        expect(usable_controls(page.locator("#triage, #alerts"))).to_have_count(0)
    page.get_by_label("Note").fill("Worth it")
    expect(page.locator("#triage :disabled, #alerts :disabled")).to_have_count(0)
    page.locator("#triage").get_by_role("button", name="Accept").click()
    expect(page.locator(".decision")).to_contain_text("Worth it")


def test_a_job_outlives_a_mute_and_a_note_outlives_a_job_that_merges_incidents(tracked, page, jobs):
    page.go_back()
    page.locator(".incident", has_text="time_z").click()
    address = page.url
    page.locator("#bisect").click()
    expect(page.locator("#job-state")).to_have_text("Waiting to bisect…")
    page.get_by_role("button", name="Mute").click()
    expect(page.locator(".decision")).to_contain_text("Muted")
    expect(page.locator("#job-state")).to_have_text("Waiting to bisect…")

    page.get_by_label("Note").fill("Half a thought")
    [job] = jobs.all()
    found = bisection(job.good, job.bad, tracked.commits[20], 1.9, "time_z")
    record_bisection(tracked.project, SERIES._replace(benchmark="time_z"), found)
    jobs.change(job, state="done", result=found)
    expect(page.locator("#alerts tbody tr")).to_have_count(3, timeout=20_000)
    expect(page.get_by_label("Note")).to_have_value("Half a thought")
    assert page.url != address


def test_the_page_says_what_is_wrong_with_the_project_a_proxy_or_the_server(
    tracked, server, page, jobs
):
    tracked.config.write_text("{")
    eventually(lambda: server.get("health")["problem"])
    page.reload()
    expect(page.locator("#server-problem")).to_contain_text("last good state")

    page.route("**/triage", lambda route: route.fulfill(status=502, body="<h1>Bad gateway</h1>"))
    page.locator("#triage").get_by_role("button", name="Accept").click()
    expect(page.locator("#refusal")).to_contain_text("HTTP 502")

    page.locator("#bisect").click()
    expect(page.locator("#job-state")).to_have_text("Waiting to bisect…")
    server.process.kill()
    expect(page.locator("#job-state")).to_contain_text("The server does not answer")


def test_a_stale_page_overrides_no_colleague_and_its_note_goes_to_no_other_incident(
    tracked, server, page
):
    page.get_by_label("Note").fill("Only noise")
    incident = page.locator("#triage").get_attribute("data-incident")
    perfkit.triage("accept", incident, by="Bo", config=tracked.config)
    page.locator("#triage").get_by_role("button", name="Dismiss").click()
    expect(page.locator("#refusal")).to_contain_text("Bo has accepted this since")
    assert {each.status for each in tracked.regressions()} == {"accepted", "suspected"}
    page.goto(server.url)
    page.locator(".incident").first.click()
    expect(page.get_by_label("Note")).to_be_enabled()
    expect(page.get_by_label("Note")).to_have_value("")


def test_a_failed_job_is_no_news_after_a_later_bisection(tracked, jobs, page):
    page.locator("#bisect").click()
    expect(page.locator("#job-state")).to_contain_text("Waiting")
    jobs.change(jobs.all()[0], state="failed", problem="no disk")
    expect(page.locator("#job-state")).to_contain_text("The bisection failed")
    tracked.bisect(19, 20, 20, 1.9)
    with page.expect_response("**/jobs"):
        page.reload()
    expect(page.locator("#trail, .diff").first).to_be_visible()
    expect(page.locator("#job")).to_be_hidden()
