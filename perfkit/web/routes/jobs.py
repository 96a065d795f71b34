"""`/jobs`."""

from fastapi import APIRouter, HTTPException
from pydantic import BaseModel, Field

from perfkit.errors import PerfkitError
from perfkit.tracker.alerts.alert import Alert
from perfkit.tracker.alerts.review import remember
from perfkit.tracker.alerts.triage import find_alerts
from perfkit.tracker.git import Repository, git
from perfkit.tracker.report.contents import ReportData
from perfkit.tracker.storage.store import Store
from perfkit.tracker.storage.tables import Job
from perfkit.web.jobs import JobQueue
from perfkit.web.live import LiveReport
from perfkit.web.routes.common import WRITE_PROBLEMS, Body, Id, LoginName, problems

MAX_BUDGET_SECONDS = 4 * 3600
_REF = r"^[0-9A-Za-z][0-9A-Za-z_./~^+-]{0,199}$"


class _Budgeted(Body):
    budget: float = Field(600, ge=1, le=MAX_BUDGET_SECONDS, description="In seconds.")
    by: str | None = Field(None, max_length=100, description="Who asks.")


class BisectAlert(_Budgeted):
    alert: Id = Field(description="An alert's id, or an incident's for all its alerts.")


class BisectRange(_Budgeted):
    good: str = Field(pattern=_REF, description="A commit, branch or tag of the repository.")
    bad: str = Field(pattern=_REF)
    benchmark: str | None = Field(
        None, description="A series' benchmark. Without it, the one that moved most."
    )


class JobList(BaseModel):
    jobs: list[Job] = Field(description="Oldest first.")


def job_routes(live: LiveReport, queue: JobQueue) -> APIRouter:
    router = APIRouter(tags=["jobs"])

    def find(job_id: str) -> Job:
        if jobs := queue.all(id=job_id):
            return jobs[0]
        raise HTTPException(404, "no job has this id; /api/v1/jobs lists them")

    @router.get("/jobs")
    def list_jobs() -> JobList:
        """The unfinished jobs, and the newest of the others."""
        return JobList(jobs=queue.all())

    @router.post("/jobs", status_code=202, responses=WRITE_PROBLEMS | problems(429))
    def add_job(request: BisectAlert | BisectRange, login: LoginName) -> Job:
        """Queue a bisection of an alert, an incident or a range, unless it is queued already."""
        contents = live.current().contents
        repository = contents.project.repository_at_hand() if contents.project else None
        request.by = request.by or login
        if isinstance(request, BisectRange):
            task = dict(request) | _admitted(repository, request.good, request.bad)
            if request.benchmark and not contents.history.series_of(request.benchmark):
                raise PerfkitError("no series has this benchmark; /api/v1/series lists them")
            return queue.add(**task, alert=None)
        alerts = find_alerts(contents.review, request.alert)
        alerts = [each for each in alerts if each.status != "dismissed"] or alerts
        first, *_ = (_task(each, contents, repository) for each in _ranges(alerts))
        # The alerts are stored, so that they keep their ids until the result arrives.
        with Store(live.store_path, write=True) as store:
            remember(store, contents.review)
        return queue.add(
            **dict(request) | first, incident=request.alert if len(alerts) > 1 else None
        )

    @router.get("/jobs/{id}", responses=problems(404))
    def get_job(id: str) -> Job:
        """A job's state, progress and result."""
        job = find(id)
        if job.state == "done":
            live.fresh()  # Whoever learns this will next ask for the alert's page.
        return job

    @router.post("/jobs/{id}/cancel", responses=WRITE_PROBLEMS)
    def cancel_job(id: str, _: Body) -> Job:
        """Stop a job. A finished one stays as it is."""
        return queue.change(find(id), state="cancelled")

    return router


def _ranges(alerts: list[Alert]) -> list[Alert]:
    """The worst alert, and one of each range, since each range must be admitted."""
    return [
        alerts[0],
        *{(each.good, each.bad): each for each in alerts}.values(),
    ]


def _task(alert: Alert, contents: ReportData, repository: Repository | None) -> dict[str, str]:
    if alert.good == alert.bad:
        raise PerfkitError(
            "this came with new packages and not with a commit; "
            "search their releases with `perfkit bisect --package`"
        )
    series = contents.history.series_by_key[alert.series]
    return _admitted(repository, alert.good, alert.bad) | {
        "alert": alert.id,
        "benchmark": alert.benchmark,
        "machine": series.latest_machine,
        "environment": contents.history.environment_to_name(series),
    }


def _admitted(repository: Repository | None, good: str, bad: str) -> dict[str, str]:
    """The ends as full hashes. A job runs their code, so they must be the project's own."""
    if repository is None:
        raise PerfkitError(
            "a job needs the project's git repository; start perfkit serve beside asv.conf.json"
        )
    ends = {}
    for name, ref in (("good", good), ("bad", bad)):
        # A stash, or a stranger's pull request that was once fetched, is on no branch.
        own = ("--not", "--branches", "--tags", "--remotes", "HEAD", "--")
        commit = repository.find(ref)
        if commit is None or git(repository.path, "rev-list", "-n1", commit, *own):
            raise PerfkitError(f"{ref} is on no branch or tag of the repository; fetch it first")
        ends[name] = commit
    if ends["good"] == ends["bad"] or not repository.is_ancestor(ends["good"], ends["bad"]):
        raise PerfkitError(f"{good} does not come before {bad}; give the older as good")
    return ends
