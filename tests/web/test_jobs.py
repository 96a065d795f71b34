"""Real bisections, queued through a real server."""

import sys

import psutil
import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium, watched_page
from tests.support.projects import COUNTER_SUITE, HELD_SUITE, Project, counting
from tests.support.results import Results
from tests.support.server import eventually, serving
from tests.support.tracked_project import AWKWARD

BENCHMARK = "suite.track_count"
TOKEN = "a-long-enough-secret"


@pytest.fixture
def slowed(tmp_path):
    """A project of which only the two ends were measured, and its commits. The third is guilty."""
    project = Project(tmp_path / "project", HELD_SUITE.format(folder=str(tmp_path)))
    commits = [project.commit(counting(n), f"Count to {n}") for n in (1, 1, 5, 5)]
    results = Results(project.results).describe(BENCHMARK, perfkit={"exact": True})
    results.write(0, {BENCHMARK: 1}, hash=commits[0])
    results.write(3, {BENCHMARK: 5}, hash=commits[3])
    return project, commits


def reaches(server, job, state):
    return eventually(lambda: (now := server.get(f"jobs/{job['id']}"))["state"] == state and now)


def job_processes(server, folder):
    """Everything that the server has started, once the benchmark itself is running."""
    marker = eventually(lambda: next(folder.glob("waiting-*"), None))
    started = psutil.Process(server.process.pid).children(recursive=True)
    assert int(marker.name.removeprefix("waiting-")) in [process.pid for process in started]
    return started


def assert_all_end(processes, folder):
    def is_alive(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    eventually(lambda: not any(map(is_alive, processes)), seconds=20)
    for marker in folder.glob("waiting-*"):
        marker.unlink()


@pytest.mark.slow
def test_the_page_bisects_and_triages_and_both_survive_a_restart(slowed):
    project, _ = slowed
    options = ("--config", project.config, "--no-build")
    with chromium() as browser:
        with serving(*options) as server, watched_page(browser, server.url) as page:
            page.goto(server.url)
            page.locator(".incident").click()
            path = page.url.removeprefix(server.url)
            page.get_by_role("button", name="Bisect").click()
            expect(page.locator("#job-log")).not_to_be_empty(timeout=60_000)
            expect(page.locator("h1")).to_have_text("Count to 5", timeout=60_000)
            page.get_by_label("Note").fill(AWKWARD)
            page.get_by_role("button", name="Accept").click()
            expect(page.locator(".decision")).to_contain_text(AWKWARD)

        login = {"username": "", "password": TOKEN}
        with (
            serving(*options, "--token", TOKEN) as server,
            watched_page(browser, server.url, http_credentials=login) as page,
        ):
            page.goto(server.url + path)
            expect(page.locator(".pill").first).to_have_text("accepted")
            expect(page.locator(".decision")).to_contain_text(AWKWARD)
            expect(page.locator(".diff .added")).to_have_text("+    return 5")
            page.get_by_role("button", name="Reopen").click()
            expect(page.locator(".pill").first).to_have_text("confirmed")


@pytest.mark.slow
def test_a_job_leaves_no_process_behind_and_resumes_however_the_server_ends(slowed, tmp_path):
    project, commits = slowed
    options = ("--config", project.config, "--no-build")
    (tmp_path / "hold").touch()

    with serving(*options) as server:
        job = server.post("jobs", good=commits[0][:8], bad="main").json()
        started = job_processes(server, tmp_path)
        server.post(f"jobs/{job['id']}/cancel")
        assert_all_end(started, tmp_path)
        reaches(server, job, "cancelled")

        job = server.post("jobs", good=commits[0], bad="main", benchmark=BENCHMARK).json()
        started = job_processes(server, tmp_path)
    assert_all_end(started, tmp_path)

    with serving(*options) as server:
        started = job_processes(server, tmp_path)
        server.process.kill()
    assert_all_end(started, tmp_path)

    (tmp_path / "hold").unlink()
    with serving(*options) as server:
        done = reaches(server, job, "done")
    assert done["result"]["culprit"] == commits[2]
    assert sum("The server stopped" in line for line in done["progress"]) == 2


def test_a_job_that_cannot_run_fails_with_the_cause(slowed):
    project, commits = slowed
    project.configure(benchmark_dir="nowhere")
    with serving("--config", project.config, "--no-build") as server:
        job = server.post("jobs", good=commits[0], bad=commits[-1]).json()
        assert "nowhere" in reaches(server, job, "failed")["problem"]


@pytest.mark.slow
def test_a_job_goes_on_when_an_incidents_worst_alert_is_noise(tmp_path):
    project = Project(tmp_path, f"{COUNTER_SUITE}\n    def track_luck():\n        return 1\n")
    commits = [project.commit(counting(n)) for n in (1, 1, 2, 2)]
    results = Results(project.results)
    for name in (BENCHMARK, "suite.track_luck"):
        results.describe(name, perfkit={"exact": True})
    results.write(0, {BENCHMARK: 1, "suite.track_luck": 1}, hash=commits[0])
    results.write(3, {BENCHMARK: 2, "suite.track_luck": 9}, hash=commits[3])
    options = ("--config", project.config, "--no-build", "--python", sys.executable)
    with serving(*options) as server:
        [incident] = server.get("incidents")["incidents"]
        done = reaches(server, server.post("jobs", alert=incident["id"], by="Bo").json(), "done")
        real, noise = server.get("alerts")["alerts"]
        *_, evidence = server.get(f"alerts/{real['id']}")["evidence"]
    assert (done["result"]["benchmark"], real["culprit"], noise["status"]) == (
        BENCHMARK,
        commits[2],
        "dismissed",
    )
    assert (evidence["source"], evidence["by"]) == ("job", "Bo")
