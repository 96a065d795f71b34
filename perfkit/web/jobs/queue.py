"""The queue of jobs. It lies in the store, so it outlives the server."""

import time
import uuid
from pathlib import Path
from typing import Any, Literal

from perfkit.errors import PerfkitError
from perfkit.tracker.storage.records import Bisection, Investigation, Record
from perfkit.tracker.storage.store import Store, Table
from perfkit.tracker.storage.tables import INVESTIGATIONS

MAX_UNFINISHED = 20
KEPT_JOBS = 100
KEPT_LINES = 100

State = Literal["queued", "running", "done", "failed", "cancelled"]


class QueueFull(PerfkitError):
    pass


class Task(Record):
    """What to bisect."""

    good: str
    bad: str
    benchmark: str | None
    """None to take the benchmark that moved most."""
    budget: float
    alert: str | None = None
    """The alert whose page shows the result."""
    machine: str | None = None
    """The machine that measured the alert. With a queue, its workers take the job."""


class Job(Task):
    id: str
    state: State = "queued"
    queued_at: float
    ended_at: float | None = None
    progress: list[str] = []
    """The newest lines."""
    problem: str | None = None
    result: Bisection | None = None

    @property
    def is_finished(self) -> bool:
        return self.state not in ("queued", "running")


JOBS = Table("job", Job)


class JobQueue:
    """Each call opens the store anew, so that any thread or process may make it."""

    def __init__(self, store_path: Path) -> None:
        self.store_path = store_path

    def all(self) -> list[Job]:
        """Oldest first."""
        with Store(self.store_path) as store:
            return list(store.all(JOBS).values())

    def get(self, job_id: str) -> Job | None:
        with Store(self.store_path) as store:
            return store.get(JOBS, job_id)

    def add(self, task: Task) -> Job:
        """Queue a task, unless the same one is already waiting or running."""
        with Store(self.store_path, create=True) as store, store.transaction():
            jobs = list(store.all(JOBS).values())
            unfinished = [job for job in jobs if not job.is_finished]
            for job in unfinished:
                if all(getattr(job, name) == value for name, value in task):
                    return job
            if len(unfinished) >= MAX_UNFINISHED:
                raise QueueFull(f"{MAX_UNFINISHED} jobs are queued; wait for one, or cancel one")
            for old in jobs[: 1 - KEPT_JOBS]:
                if old.is_finished:
                    store.delete(JOBS, old.id)
            job = Job(id=uuid.uuid4().hex[:12], queued_at=time.time(), **dict(task))
            store.put(JOBS, job.id, job)
            return job

    def start(self, job: Job) -> None:
        self._change(job, state="running")

    def put_back(self, job: Job) -> None:
        self._change(job, line="The server stopped; this job resumes with it.", state="queued")

    def note(self, job: Job, line: str) -> None:
        self._change(job, line=line)

    def cancel(self, job: Job) -> Job:
        return self._change(job, state="cancelled", ended_at=time.time())

    def fail(self, job: Job, problem: str) -> None:
        self._change(job, state="failed", ended_at=time.time(), problem=problem)

    def finish(self, job: Job, result: Bisection) -> None:
        # The result goes first: whoever sees the job done must find it on the alert.
        if job.alert:
            with Store(self.store_path) as store, store.transaction():
                earlier = store.get(INVESTIGATIONS, job.alert)
                ends = result.ends or (earlier.comparison if earlier else None)
                found = Investigation(good=job.good, bad=job.bad, comparison=ends, bisection=result)
                store.put(INVESTIGATIONS, job.alert, found)
        self._change(job, state="done", ended_at=time.time(), result=result)

    def _change(self, job: Job, line: str | None = None, **fields: Any) -> Job:
        """A finished job stays as it is, so a cancellation is never undone."""
        with Store(self.store_path) as store, store.transaction():
            current = store.get(JOBS, job.id)
            if current is None or current.is_finished:
                return current or job
            if line is not None:
                fields["progress"] = [*current.progress, line][-KEPT_LINES:]
            changed = current.model_copy(update=fields)
            store.put(JOBS, job.id, changed)
            return changed
