"""The coordinator: it submits tasks as RQ jobs, and resubmits any that Redis loses.

RQ dispatches the jobs, retries them and stores their results. Each pending job has a thread here
that waits for it, so the server need not save anything.
"""

import logging
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from contextvars import copy_context
from functools import partial
from typing import TypeVar, cast

from pydantic import ValidationError
from redis import RedisError
from rq import Retry
from rq.exceptions import InvalidJobOperation, NoSuchJobError
from rq.job import JobStatus
from rq.results import Result

from perfkit.errors import PerfkitError
from perfkit.fleet import messages
from perfkit.fleet.connection import RETENTION_SECONDS, QueueServer, ServerUnreachable, connect
from perfkit.fleet.messages import SAME_VERSION, JobRequest, ProjectSnapshot
from perfkit.fleet.packs import PackUploader
from perfkit.fleet.queues import (
    MACHINE_QUEUE,
    QUEUED_SECONDS,
    FleetJob,
    RegisteredWorker,
    machine_queue,
)
from perfkit.fleet.snapshot import take_snapshot
from perfkit.tracker.builds.builder import BuildOptions
from perfkit.tracker.builds.revision import Revision, Unmeasurable
from perfkit.tracker.builds.staging import StagingRepository
from perfkit.tracker.formatting import format_count
from perfkit.tracker.measuring.command_input import has_input
from perfkit.tracker.measuring.tasks import AnyTask, RunSuite, Task
from perfkit.tracker.project import Project
from perfkit.tracker.settings import first_problem

log = logging.getLogger(__name__)
R = TypeVar("R")

MAX_TRIES = 3
# A job that is lost, or that lacks a pack, costs no try; but that too must end.
MAX_SUBMISSIONS = 20
# A command waits this long for a worker at its start, and for a worker or the server later.
START_SECONDS, OUTAGE_SECONDS = 5.0, 120.0
# A job waits this long for the worker that has its builds, and then goes to any.
_AFFINITY_SECONDS = 3
_POLL_SECONDS = 1


@contextmanager
def open_fleet_executor(
    project: Project, staging: StagingRepository, options: BuildOptions, *, url: str, machine: str
) -> Iterator["FleetExecutor"]:
    if project.takes_stdin and has_input():
        raise PerfkitError(
            "stdin cannot reach the workers; commit the input and add `< FILE` to the command, "
            "or add </dev/null"
        )
    server = connect(url)
    with server.redis:
        snapshot = take_snapshot(project, staging)
        with (
            closing(PackUploader(server.redis, staging.path, snapshot)) as packs,
            closing(FleetExecutor(server, machine, snapshot, options, packs)) as executor,
        ):
            yield executor


class FleetExecutor:
    def __init__(
        self,
        server: QueueServer,
        machine: str,
        project: ProjectSnapshot,
        options: BuildOptions,
        packs: PackUploader,
    ) -> None:
        self._server = server
        self._machine = machine
        self._packs = packs
        self._request = partial(
            JobRequest, command=uuid.uuid4().hex, project=project, options=options
        )
        self._threads = ThreadPoolExecutor(max_workers=10_000)
        self._closed = threading.Event()
        self._lock = threading.Lock()
        self._notices: set[str] = set()
        self._built: dict[str, set[Revision]] = {}
        """What each worker last built for this command, while it has no job of ours."""
        self._states: dict[str, str] = {}
        self._states_expire_at = 0.0
        workers = format_count(len(self._await_workers(START_SECONDS)), "worker")
        log.info("%s for %s at %s", workers, machine, server.address)

    @property
    def capacity(self) -> int:
        return max(len(self._persist(self._worker_states)), 1)

    def submit(self, task: Task[R]) -> Future[R]:
        built, wanted = self._built, set(task.revisions)
        with self._lock:
            worker = max(built, key=lambda name: len(built[name] & wanted), default=None)
            earlier = built.pop(worker) if worker else set()
        return self._threads.submit(copy_context().run, self._run, task, worker, wanted or earlier)

    def close(self) -> None:
        """Withdraw the pending jobs. Workers finish those that they have started."""
        self._closed.set()
        self._threads.shutdown(cancel_futures=True)

    def _run(self, task: Task[R], worker: str | None, builds: set[Revision]) -> R:
        request, job, submissions = self._request(task=cast(AnyTask, task)), None, 0
        while submissions < MAX_SUBMISSIONS:
            job = self._persist(partial(self._enqueue, request, worker, job))
            try:
                result = self._await_result(job)
            finally:
                with suppress(RedisError, InvalidJobOperation):
                    job.delete()
            if result is None:
                # Waiting behind other jobs is no fault, however long it takes.
                submissions += self._has_idle_worker()
                worker = None
                continue
            if result.type != Result.Type.SUCCESSFUL:
                raise _failure(task, job)
            worker = result.worker_name
            try:
                reply = messages.REPLY.validate_json(result.return_value or "")
                if isinstance(reply, messages.MissingCommits):
                    pack = self._persist(partial(self._packs.upload, reply))
                    request = request.model_copy(update={"packs": [*request.packs, pack]})
                    submissions += 1
                    continue
                with self._lock:
                    self._built[worker] = builds
                if isinstance(reply, messages.RevisionFailure):
                    raise Unmeasurable(reply.revision, reply.stage, reply.reason)
                return task.result_type().validate_python(reply.value)
            except ValidationError as error:
                raise PerfkitError(
                    f"the reply of {worker} cannot be read ({first_problem(error)}); {SAME_VERSION}"
                ) from None
        raise PerfkitError(
            f"{task} was sent {MAX_SUBMISSIONS} times and never answered; check that the queue at "
            f"{self._server.address} evicts no keys, and that RQ is not suspended there"
        )

    def _enqueue(self, request: JobRequest, worker: str | None, last: FleetJob | None) -> FleetJob:
        """A resubmitted job keeps the errors and the remaining retries of the `last` one."""
        retries = last.retries_left if last else MAX_TRIES - 1
        job = machine_queue(self._server.redis, self._machine, worker).enqueue_call(
            "perfkit",
            args=(request.model_dump_json(),),
            description=str(request.task),
            meta={"errors": last.errors if last else []},
            retry=Retry(retries, enqueue_at_front=True) if retries else None,
            ttl=_AFFINITY_SECONDS if worker else QUEUED_SECONDS,
            timeout=RETENTION_SECONDS,
            result_ttl=RETENTION_SECONDS,
            failure_ttl=RETENTION_SECONDS,
        )
        return cast(FleetJob, job)

    def _await_result(self, job: FleetJob) -> Result | None:
        """Return None if the job has expired, or the server has lost it."""
        while True:
            result = self._persist(lambda: job.latest_result(timeout=_POLL_SECONDS))
            retries, errors = job.retries_left or 0, len(job.errors)
            try:
                self._persist(job.refresh)
            except NoSuchJobError:
                return result
            for worker, reason in job.errors[errors : MAX_TRIES - 1]:
                log.info(
                    "  %s failed on %s, and is tried again: %s", job.description, worker, reason
                )
            if retries - (job.retries_left or 0) > len(job.errors) - errors:
                log.info("  a worker was lost while %s, which is tried again", job.description)
            if result:
                return result
            workers, status = self._await_workers(OUTAGE_SECONDS), job.get_status(refresh=False)
            if status == JobStatus.STARTED and job.worker_name not in workers:
                # This has RQ retry the abandoned job now, and not at a worker's next maintenance.
                self._persist(job.started_job_registry.cleanup)
            elif status == JobStatus.QUEUED and not self._has_idle_worker():
                self._notify_once(f"every worker for {self._machine} is busy; waiting for a turn")

    def _await_workers(self, seconds: float) -> dict[str, str]:
        deadline = None
        while not (states := self._persist(self._worker_states)):
            deadline = deadline or time.monotonic() + seconds
            if time.monotonic() >= deadline:
                raise PerfkitError(self._persist(self._explain_no_workers))
            if seconds > START_SECONDS:
                self._notify_once(f"no worker for {self._machine} is left; waiting for one")
            self._closed.wait(_POLL_SECONDS / 4)
        return states

    def _has_idle_worker(self) -> bool:
        return bool({"idle", "suspended"} & set(self._persist(self._worker_states).values()))

    def _worker_states(self) -> dict[str, str]:
        """Read RQ's registry, at most once a poll however many jobs are pending."""
        with self._lock:
            if time.monotonic() >= self._states_expire_at:
                workers = RegisteredWorker.all(
                    queue=machine_queue(self._server.redis, self._machine)
                )
                self._states = {each.name: each.get_state() for each in workers}
                self._states_expire_at = time.monotonic() + _POLL_SECONDS
            return self._states

    def _explain_no_workers(self) -> str:
        names = (
            at for each in RegisteredWorker.all(self._server.redis) for at in each.queue_names()
        )
        versions = {
            at["machine"]: at["version"] for at in map(MACHINE_QUEUE.fullmatch, names) if at
        }
        remedy = "start `perfkit worker` on such a machine"
        if version := versions.get(self._machine):
            remedy = (
                f"those there use queue version {version}, not {messages.VERSION}; {SAME_VERSION}"
            )
        elif versions:
            remedy += f", or pass --machine with one of: {', '.join(sorted(versions))}"
        return f"no worker for {self._machine} is on the queue at {self._server.address}; {remedy}"

    def _persist(self, action: Callable[[], R]) -> R:
        """Talk to the server, again and again while it is away. The action must bear repeating."""
        deadline = None
        while not self._closed.is_set():
            try:
                with self._server.explaining_errors():
                    return action()
            except ServerUnreachable:
                deadline = deadline or time.monotonic() + OUTAGE_SECONDS
                if time.monotonic() >= deadline:
                    raise
                self._notify_once(f"lost the queue at {self._server.address}; waiting for it")
                self._closed.wait(_POLL_SECONDS / 4)
        raise CancelledError

    def _notify_once(self, notice: str) -> None:
        if notice not in self._notices:
            self._notices.add(notice)
            log.info("%s", notice)


def _failure(task: Task[R], job: FleetJob) -> Exception:
    if job.errors:
        worker, reason = job.errors[-1]
        return PerfkitError(f"{task} failed {MAX_TRIES} times; on {worker}: {reason}")
    reason = f"{MAX_TRIES} workers were lost while {task}; it may exhaust their memory"
    # A suite's loss is held against its commit, which would otherwise take more workers each night.
    if isinstance(task, RunSuite):
        return Unmeasurable(task.revision, "run", reason)
    return PerfkitError(reason)
