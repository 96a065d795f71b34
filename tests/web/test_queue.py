import pytest

from perfkit.tracker.git import git
from perfkit.web.jobs import KEPT_JOBS, MAX_UNFINISHED, JobQueue, QueueFull
from tests.support.tracked_project import SLOWED


def task(name):
    return {"good": "a", "bad": "b", "benchmark": str(name), "budget": 1}


@pytest.fixture
def queue(tmp_path):
    return JobQueue(tmp_path / "store.sqlite")


def test_the_queue_has_a_limit_and_takes_no_task_twice(queue):
    jobs = [queue.add(**task(number)) for number in range(MAX_UNFINISHED)]
    assert queue.add(**task(0)) == jobs[0]
    with pytest.raises(QueueFull):
        queue.add(**task("more"))
    queue.change(jobs[0], state="cancelled")
    assert queue.add(**task("more")).state == "queued"


def test_a_cancelled_job_stays_cancelled(queue):
    job = queue.add(**task(0))
    queue.change(job, state="cancelled")
    queue.change(job, state="running")
    assert queue.all()[0].state == "cancelled"


def test_old_finished_jobs_are_forgotten_but_never_a_waiting_one(queue):
    waiting = queue.add(**task("waiting"))
    for number in range(KEPT_JOBS + 5):
        queue.change(queue.add(**task(number)), state="cancelled")
    assert queue.all()[0] == waiting
    assert len(queue.all()) == KEPT_JOBS + 1


def test_a_job_takes_only_commits_on_the_repositorys_branches(server, project):
    old, new = project.commits[0], project.commits[-1]
    identity = ["-c", "user.name=x", "-c", "user.email=x@example.org"]
    stray = git(project.root, *identity, "commit-tree", "HEAD^{tree}", "-p", new, "-m", "x").strip()
    for good, bad, benchmark, status, cause in [
        (old, "f" * 40, SLOWED, 409, "on no branch"),
        (old, stray, SLOWED, 409, "on no branch"),
        (old, "--all", SLOWED, 422, "bad"),
        (new, old, SLOWED, 409, "does not come before"),
        (old, new, ".*", 409, "no series"),
    ]:
        response = server.post("jobs", good=good, bad=bad, benchmark=benchmark)
        assert (response.status_code, cause in response.json()["detail"]) == (status, True), bad
    assert server.get("jobs") == {"jobs": []}
