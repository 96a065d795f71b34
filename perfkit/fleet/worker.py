"""The RQ worker. It does not fork, so that builds and benchmark processes stay ready."""

import logging
import signal
import socket
import threading
import time
import traceback
import uuid
from collections.abc import Callable
from contextlib import suppress
from types import FrameType
from typing import Any, NoReturn

from pydantic import ValidationError
from redis import RedisError
from redis.client import Pipeline
from rq import Queue, worker_registration
from rq.exceptions import StopRequested
from rq.executions import Execution
from rq.job import Job
from rq.serializers import JSONSerializer
from rq.worker import WorkerStatus

from perfkit.errors import PerfkitError
from perfkit.fleet.connection import RETENTION_SECONDS, QueueServer
from perfkit.fleet.messages import SAME_VERSION, VERSION, JobRequest, Reply
from perfkit.fleet.queues import FleetJob, RegisteredWorker, machine_queue
from perfkit.tracker.settings import first_problem

log = logging.getLogger(__name__)

Handler = Callable[[JobRequest], Reply]
# A worker that misses this many heartbeats in a row counts as dead.
MISSED_HEARTBEATS = 6


def work(
    server: QueueServer, machine: str, handle: Handler, ready: Callable[[str], None], heartbeat: int
) -> None:
    """Take jobs until SIGINT or SIGTERM. `ready` gets the worker's name once it is registered."""
    was_ready, last_problem = False, None

    def registered(name: str) -> None:
        nonlocal was_ready, last_problem
        if was_ready:
            log.info("connected again, as %s", name)
        else:
            ready(name)
        was_ready, last_problem = True, None

    # RQ's worker ends if the server goes away during a job, so another then takes its place.
    with suppress(KeyboardInterrupt):
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        while True:
            worker = None
            try:
                with server.explaining_errors():
                    worker = FleetWorker(server, machine, handle, registered, heartbeat)
                    worker.work(logging_level="CRITICAL")
            except PerfkitError as error:
                if not was_ready:
                    raise
                if last_problem is None:
                    log.warning("lost the queue, and waiting for it: %s", error)
                last_problem = error
            if worker and worker.is_stopping:
                return
            time.sleep(1)


class FleetWorker(RegisteredWorker):
    max_connection_wait_time = 5.0

    def __init__(
        self,
        server: QueueServer,
        machine: str,
        handle: Handler,
        registered: Callable[[str], None],
        heartbeat: int,
    ) -> None:
        name = f"{socket.gethostname()}-{uuid.uuid4().hex[:8]}"
        # The shared queue comes first, or one command's jobs could keep another's out for good.
        queues = [machine_queue(server.redis, machine, each) for each in (None, name)]
        super().__init__(
            queues,
            name,
            job_class=FleetJob,
            serializer=JSONSerializer,
            job_monitoring_interval=heartbeat,
        )
        self._handle = handle
        self._registered = registered
        self._lifetime = heartbeat * MISSED_HEARTBEATS
        self.is_stopping = False

    @property
    def dequeue_timeout(self) -> int:
        return int(self.job_monitoring_interval)

    def get_heartbeat_ttl(self, job: Job, working_time: float = 0.0) -> int:
        return self._lifetime

    def heartbeat(self, timeout: int | None = None, pipeline: Pipeline | None = None) -> None:
        batch = self.connection.pipeline() if pipeline is None else pipeline
        super().heartbeat(self._lifetime, batch)
        # A server that restarts forgets its workers, and RQ registers each only once.
        batch.hset(self.key, mapping=self.serialize())
        self.set_state(self.get_state(), batch)
        worker_registration.register(self, batch)
        if pipeline is None:
            batch.execute()

    def subscribe(self) -> None:
        """RQ calls this after it has registered the worker. Its remote commands are not taken."""
        self._registered(self.name)

    def request_stop(self, signum: int, frame: FrameType | None) -> None:
        """Drop the job in hand, which RQ then retries on another worker."""
        if not self.is_stopping:
            self.is_stopping = True
            raise KeyboardInterrupt

    def teardown(self) -> None:
        super().teardown()  # type: ignore[no-untyped-call]
        self.queues[1].delete()

    def perform_job(self, job: Job, queue: Queue, execution: Execution) -> bool:
        assert isinstance(job, FleetJob)
        job.handler = lambda _: self._run(job, execution)
        succeeded = super().perform_job(job, queue, execution)
        if self.is_stopping:
            raise StopRequested
        if not succeeded:
            self._leave_to_others(job)
        return succeeded

    def _run(self, job: FleetJob, execution: Execution) -> str:
        done = threading.Event()

        def beat() -> None:
            while not done.wait(self.job_monitoring_interval):
                with suppress(RedisError):
                    self.maintain_heartbeats(job, execution)

        job.cleanup(RETENTION_SECONDS)  # RQ would keep a started job for ever.
        beating = threading.Thread(target=beat, daemon=True)
        beating.start()
        log.info("%s %s", time.strftime("%F %T"), job.description)
        try:
            return self._handle(_read_request(*job.args)).model_dump_json()
        except (PerfkitError, OSError) as error:
            self._fail(job, str(error))
        except Exception as error:
            log.info("%s", traceback.format_exc())
            self._fail(job, f"{error!r}; see the worker's log")
        finally:
            done.set()
            beating.join()

    def _fail(self, job: FleetJob, reason: str) -> NoReturn:
        reason = reason.encode(errors="replace").decode()
        log.info("  failed: %s", reason)
        job.errors.append([self.name, reason])
        job.save_meta()  # type: ignore[no-untyped-call]
        raise PerfkitError(reason)

    def _leave_to_others(self, job: FleetJob) -> None:
        """Take no job until a busy worker is done with its own, so that the retry goes there."""
        failed_on = {self.name, *(name for name, _ in job.errors)}

        def busy_workers() -> set[tuple[str, int]]:
            return {
                (each.name, each.successful_job_count + each.failed_job_count)
                for each in RegisteredWorker.all(queue=self.queues[0])
                if each.get_state() == WorkerStatus.BUSY and each.name not in failed_on
            }

        self.set_state(WorkerStatus.STARTED)
        awaited = busy_workers() if job.get_status(refresh=False) == "queued" else set()
        while awaited and awaited <= busy_workers():
            self.heartbeat()
            time.sleep(0.5)


def _read_request(text: Any) -> JobRequest:
    try:
        return JobRequest.model_validate_json(text)
    except ValidationError as error:
        raise PerfkitError(
            f"the job is not of queue version {VERSION} ({first_problem(error)}); {SAME_VERSION}"
        ) from None
