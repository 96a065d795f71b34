"""RQ's queues and jobs, as both a command and a worker use them."""

import logging
import re
from collections.abc import Callable
from typing import Any

from redis import Redis
from redis.client import Pipeline
from rq import Queue, SimpleWorker
from rq.job import Job
from rq.serializers import JSONSerializer

from perfkit.fleet.messages import VERSION

# A job that no worker takes in this time expires, and its command, if it lives, submits it again.
# That also recovers a job that the server handed to a worker that had just died.
QUEUED_SECONDS = 30
# Every version names the queue of a kind of machine in this way.
MACHINE_QUEUE = re.compile(r"perfkit-(?P<version>\d+)-machine-(?P<machine>[^/]+)")

# The command reports abandoned jobs in its own words.
logging.getLogger("rq.registry").setLevel(logging.ERROR)


class FleetJob(Job):
    """A job that runs its worker's handler, whatever function, callback or webhook it names."""

    handler: Callable[["FleetJob"], str]
    success_callback = failure_callback = stopped_callback = None

    @property
    def errors(self) -> list[list[str]]:
        """The worker and the reason of each try that raised. A lost worker leaves none."""
        errors: list[list[str]] = self.meta.setdefault("errors", [])
        return errors

    def perform(self) -> str:
        return self.handler(self)

    def send_webhooks(self, *args: Any, **options: Any) -> None:
        pass

    def retry(self, queue: Queue, pipeline: Pipeline) -> None:
        """Offer the job to every worker of the kind, even if it was first sent to one."""
        self.ttl = QUEUED_SECONDS
        super().retry(_queue(self.connection, queue.name.partition("/")[0]), pipeline)


class RegisteredWorker(SimpleWorker):
    """A worker as RQ's registry describes it."""

    # Reading the registry would otherwise raise the connection's time-out to seven minutes.
    connection_timeout = 30


def machine_queue(redis: Redis, machine: str, worker: str | None = None) -> Queue:
    """Return the queue that the workers of a kind share, or the queue of one of them."""
    return _queue(redis, f"perfkit-{VERSION}-machine-{machine}" + (f"/{worker}" if worker else ""))


def _queue(redis: Redis, name: str) -> Queue:
    return Queue(name, redis, serializer=JSONSerializer, job_class=FleetJob)
