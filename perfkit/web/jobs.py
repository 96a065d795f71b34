"""Bisections queued through the service: a table of jobs, each run as `perfkit bisect --json`."""

import os
import subprocess
import sys
import threading
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from filelock import FileLock, Timeout
from pydantic import ValidationError

from perfkit.errors import PerfkitError
from perfkit.tracker.alerts.evidence import JOB_VARIABLE
from perfkit.tracker.processes import SUPERVISED
from perfkit.tracker.selection import Selection
from perfkit.tracker.storage.records import Bisection
from perfkit.tracker.storage.store import Store
from perfkit.tracker.storage.tables import JOBS, Job

MAX_UNFINISHED = 20
KEPT_JOBS = 100
KEPT_LINES = 100
_POLL_SECONDS = 0.3


class QueueFull(PerfkitError):
    pass


@dataclass(frozen=True)
class JobQueue:
    """The store's table of jobs. Each call opens the store anew, so any thread may make it."""

    store_path: Path

    def all(self, **equal: object) -> list[Job]:
        """The jobs, oldest first."""
        with Store(self.store_path) as store:
            return store.all(JOBS, **equal)

    def add(self, **task: Any) -> Job:
        """Queue a job, unless the same one is already waiting or running."""
        with Store(self.store_path, write=True) as store, store.transaction():
            jobs = store.all(JOBS)
            unfinished = [job for job in jobs if not job.is_finished]
            for job in unfinished:
                if all(getattr(job, name) == task[name] for name in task.keys() - {"by"}):
                    return job
            if len(unfinished) >= MAX_UNFINISHED:
                raise QueueFull(f"{MAX_UNFINISHED} jobs are queued; wait for one, or cancel one")
            for old in jobs[: 1 - KEPT_JOBS]:
                if old.is_finished:
                    store.delete(JOBS, old)
            job = Job(id=uuid.uuid4().hex[:12], queued_at=time.time(), **task)
            store.put(JOBS, job)
            return job

    def change(self, job: Job, *lines: str, **fields: Any) -> Job:
        """Add lines of progress and set fields. A finished job stays as it is."""
        with Store(self.store_path, write=True) as store, store.transaction():
            job = store.get(JOBS, id=job.id) or job.model_copy(update={"state": "cancelled"})
            if not job.is_finished and (lines or fields):
                fields["progress"] = [*job.progress, *lines][-KEPT_LINES:]
                job = job.model_copy(update=fields)
                job = job.model_copy(update={"ended_at": time.time() if job.is_finished else None})
                store.put(JOBS, job)
            return job


@dataclass(frozen=True)
class JobRunner:
    """Runs the queue's jobs one at a time, each in a process of its own."""

    jobs: JobQueue
    config: Path
    no_build: bool
    fleet_url: str | None
    machine: str | None
    python: str | None

    def run_next(self, stopping: threading.Event) -> None:
        if self._next():
            # Whoever holds this lock knows that a job marked as running has lost its server.
            with (
                suppress(Timeout),
                FileLock(self.jobs.store_path.with_name("jobs.lock"), timeout=0),
            ):
                if job := self._next():
                    if job.state == "running":
                        self._put_back(job)
                    with TemporaryDirectory() as scratch:
                        self._run(self.jobs.change(job, state="running"), Path(scratch), stopping)

    def _next(self) -> Job | None:
        return next(iter(self.jobs.all(state="running") or self.jobs.all(state="queued")), None)

    def _put_back(self, job: Job) -> None:
        self.jobs.change(job, "The server stopped; this job resumes with it.", state="queued")

    def _run(self, job: Job, scratch: Path, stopping: threading.Event) -> None:
        # A commit's code must not see the token, and anyone may read a command line.
        variables = {name: text for name, text in os.environ.items() if name != "PERFKIT_TOKEN"}
        variables |= {"PERFKIT_QUEUE": self.fleet_url or "", JOB_VARIABLE: job.id}
        with (
            (scratch / "result").open("w") as stdout,
            (scratch / "log").open("w") as stderr,
            (scratch / "log").open(errors="replace") as log,
            subprocess.Popen(
                [*SUPERVISED, "--gently", *self._command(job)],
                stdin=subprocess.PIPE,
                stdout=stdout,
                stderr=stderr,
                env=variables,
                start_new_session=True,
            ) as process,
        ):
            has_ended = False
            while not (has_ended or job.is_finished or stopping.wait(_POLL_SECONDS)):
                has_ended = process.poll() is not None
                job = self.jobs.change(job, *log.read().splitlines())
            process.communicate()
        # An interrupted bisection prints what it knows so far, which is not the job's answer.
        if not has_ended:
            return self._put_back(job)
        try:
            result = Bisection.model_validate_json((scratch / "result").read_bytes())
        except ValidationError:
            last = "".join(job.progress[-1:])
            problem = last.removeprefix("perfkit: ")
            if problem == last:
                problem = f"the bisection ended without an answer, after: {last}"
            self.jobs.change(job, state="failed", problem=problem)
        else:
            self.jobs.change(job, state="done", result=result)

    def _command(self, job: Job) -> list[str]:
        machine = self.fleet_url and (self.machine or job.machine)
        options = [
            f"--config={self.config}",
            f"--budget={job.budget:f}s",
            job.benchmark and f"--bench={Selection.exactly(job.benchmark).pattern}",
            machine and f"--machine={machine}",
            job.environment and f"--environment={job.environment}",
            self.python and f"--python={self.python}",
            "--no-build" if self.no_build else None,
        ]
        command = [sys.executable, "-P", "-m", "perfkit", "bisect", "--json", job.good, job.bad]
        return [*command, *filter(None, options)]
