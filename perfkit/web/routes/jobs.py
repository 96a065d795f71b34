"""`/jobs`."""

from fastapi import APIRouter, HTTPException
from pydantic import BaseModel, Field

from perfkit.tracker.alerts.review import remember
from perfkit.tracker.storage.store import Store
from perfkit.web.jobs.admission import admit
from perfkit.web.jobs.queue import Job, JobQueue, Task
from perfkit.web.live import LiveReport
from perfkit.web.routes.alerts import find_alert
from perfkit.web.routes.common import WRITE_PROBLEMS, Body, Id, problems

MAX_BUDGET_SECONDS = 4 * 3600
_REF = r"^[0-9A-Za-z][0-9A-Za-z_./~^+-]{0,199}$"


class _Budgeted(Body):
    budget: float = Field(600, ge=1, le=MAX_BUDGET_SECONDS, description="In seconds.")


class BisectAlert(_Budgeted):
    alert: Id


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
        if job := queue.get(job_id):
            return job
        raise HTTPException(404, "no job has this id; /api/v1/jobs lists them")

    @router.get("/jobs")
    def list_jobs() -> JobList:
        """The unfinished jobs, and the newest of the others."""
        return JobList(jobs=queue.all())

    @router.post("/jobs", status_code=202, responses=WRITE_PROBLEMS | problems(429))
    def add_job(request: BisectAlert | BisectRange) -> Job:
        """Queue a bisection of an alert or of a range. One that is already queued is returned."""
        contents = live.current().contents
        if isinstance(request, BisectRange):
            return queue.add(admit(Task(**dict(request)), contents))
        alert = find_alert(contents, request.alert)
        ends = alert.model_dump(include={"good", "bad", "benchmark"})
        machine = contents.review.history.series_by_key[alert.series].latest_machine
        task = admit(Task(**ends, **dict(request), machine=machine), contents)
        # Stored, so that it keeps its id, and the result still finds it after the next night.
        with Store(live.store_path, create=True) as store, store.transaction():
            remember(store, contents.review, [alert])
        return queue.add(task)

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
        return queue.cancel(find(id))

    return router
