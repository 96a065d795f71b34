"""Sees each job through to exactly one answer, whichever workers or servers die on the way.

What is owed is known here and not on the server, which may so lose anything at any time.
"""

import itertools
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeVar

from pydantic import ValidationError
from redis.exceptions import RedisError
from rq import Queue
from rq.job import Job

from perfkit.errors import PerfkitError
from perfkit.fleet.connection import KEPT_SECONDS, replies_key
from perfkit.fleet.crew import Crew
from perfkit.fleet.messages import (
    Delivery,
    Done,
    Lacks,
    NoValue,
    Reply,
    Request,
    Site,
    Task,
    Trouble,
)
from perfkit.fleet.roster import BEAT_SECONDS
from perfkit.tracker.settings import first_problem

MOST_TRIES = 3
# Deliveries, and jobs that vanish before any worker has them, are no tries; but they too must end.
_MOST_SENDINGS = 20
_CHECK_SECONDS = 0.5
# A job that is neither queued nor claimed may be between the two, or its worker reconnecting.
_MISSING_SECONDS = 3 * BEAT_SECONDS
_IGNORED_SECONDS = 120.0
_LOST = "the worker was lost"

T = TypeVar("T")


class GivenUp(PerfkitError):
    pass


class KillsWorkers(GivenUp):
    """Every worker that took the job was lost."""


@dataclass
class _Flight:
    id: str
    task: Task
    sending: int = -1
    queue: Queue | None = None
    addressee: str | None = None
    """The worker in whose own queue it was put, if not in the queue that they all share."""
    holder: str | None = None
    """The worker that was seen to have it in hand."""
    missing_since: float | None = None
    ignored_since: float | None = None
    """Since when it has been queued for a worker that is idle."""
    failures: list[tuple[str, str]] = field(default_factory=list)
    """Worker and reason."""

    @property
    def job_id(self) -> str:
        return f"{self.id}-{self.sending}"


class Dispatcher:
    def __init__(
        self,
        crew: Crew,
        site: Site,
        deliver: Callable[[Lacks], Delivery],
        progress: Callable[[str], None],
    ) -> None:
        self._crew = crew
        self._server = crew.server
        self._site = site
        self._deliver = deliver
        self._progress = progress
        self._run = uuid.uuid4().hex
        self._numbers = itertools.count()
        self._flights: dict[str, _Flight] = {}
        self._checked_at = time.monotonic()
        self._has_told_of_waiting = False
        self.answers: dict[str, Done | NoValue | GivenUp] = {}
        """By the job's id, until they are taken out."""

    @property
    def room(self) -> int:
        """How many more jobs would find a worker at once. One may always wait its turn."""
        ours = sum(not self._serves_others(worker) for worker in self._crew.workers)
        return max(max(ours, 1) - len(self._flights), 0)

    def submit(self, task: Task) -> str:
        flight = _Flight(f"{self._run}-{next(self._numbers)}", task)
        self._flights[flight.id] = flight
        self._crew.refresh()
        served = [worker for worker in self._idle(flight) if self._crew.has_served(worker)]
        self._send(flight, self._crew.readiest(served, task.commits))
        return flight.id

    def wait(self) -> None:
        """For a reply, or else a moment."""
        redis, key = self._server.redis, replies_key(self._run)
        if popped := self._persist(lambda: redis.blpop([key], _CHECK_SECONDS)):
            self._take(popped[1])
        if time.monotonic() - self._checked_at >= _CHECK_SECONDS:
            # A job whose reply is waiting is not missing.
            while reply := self._persist(lambda: redis.lpop(key)):
                assert isinstance(reply, bytes)
                self._take(reply)
            self._check()
            self._checked_at = time.monotonic()

    def close(self) -> None:
        with suppress(RedisError):
            for flight in self._flights.values():
                self._recall(flight)
            self._server.redis.delete(replies_key(self._run))

    def _take(self, text: bytes | str) -> None:
        try:
            reply = Reply.model_validate_json(text)
        except ValidationError as error:
            raise unreadable(error) from None
        flight, answer = self._flights.get(reply.id), reply.answer
        if flight is None:
            return  # A worker that was taken for dead has done it too.
        if isinstance(answer, Done | NoValue):
            if reply.sending != flight.sending:
                self._persist(lambda: self._recall(flight))
            self._crew.note_build(reply.worker, flight.task.commits)
            self._settle(flight, answer)
        elif reply.sending != flight.sending:
            return
        elif isinstance(answer, Trouble):
            self._fail(flight, reply.worker, answer.reason)
        else:
            self._send(flight, reply.worker, self._deliver(answer))

    def _check(self) -> None:
        flights = list(self._flights.values())
        queued = self._persist(self._queued)
        self._crew.refresh()
        workers, now = self._crew.workers, time.monotonic()
        holders = {each.job: each.name for each in workers.values()}
        for flight in flights:
            is_awaited = flight.addressee is None or flight.addressee in workers
            if flight.id in holders:
                flight.holder, flight.missing_since = holders[flight.id], None
            elif flight.job_id in queued and is_awaited:
                flight.missing_since = None
                self._check_is_heeded(flight, now)
                self._hasten(flight)
            elif flight.missing_since is None:
                flight.missing_since = now
            elif now - flight.missing_since > _MISSING_SECONDS:
                self._recover(flight)
        if self._flights:
            self._crew.await_anyone()

    def _queued(self) -> set[str]:
        pipeline = self._server.redis.pipeline()
        for key in {flight.queue.key for flight in self._flights.values() if flight.queue}:
            pipeline.lrange(key, 0, -1)
        return {job_id.decode() for listed in pipeline.execute() for job_id in listed}

    def _check_is_heeded(self, flight: _Flight, now: float) -> None:
        workers = self._crew.workers
        if all(workers[name].job for name in workers if flight.addressee in (None, name)):
            flight.ignored_since = None
        elif flight.ignored_since is None:
            flight.ignored_since = now
        elif now - flight.ignored_since > _IGNORED_SECONDS:
            raise PerfkitError(
                f"the workers for {self._crew.machine} are idle, but take no job; check that their "
                "user may run every command on the keys rq:*, and that RQ is not suspended"
            )

    def _hasten(self, flight: _Flight) -> None:
        """A job does not wait for a busy worker while another is idle."""
        workers = self._crew.workers
        if flight.addressee and workers[flight.addressee].job:
            other = self._crew.readiest(self._idle(flight), flight.task.commits)
            if other and self._persist(lambda: self._recall(flight)):
                self._send(flight, other)
        if workers and all(map(self._serves_others, workers)) and not self._has_told_of_waiting:
            self._has_told_of_waiting = True
            self._progress(f"every worker for {self._crew.machine} is busy; waiting for a turn")

    def _recover(self, flight: _Flight) -> None:
        self._persist(lambda: self._recall(flight))
        if flight.holder and flight.holder not in self._crew.workers:
            self._fail(flight, flight.holder, _LOST)
        else:
            self._send(flight, None)

    def _fail(self, flight: _Flight, worker: str, reason: str) -> None:
        flight.failures.append((worker, reason))
        if len(flight.failures) < MOST_TRIES:
            self._progress(f"  {flight.task} failed on {worker}, and is tried again: {reason}")
            self._crew.refresh()
            others = self._idle(flight) or self._untried(flight)
            self._send(flight, self._crew.readiest(others, flight.task.commits))
        elif causes := [each for each in flight.failures if each[1] != _LOST]:
            worker, reason = causes[-1]
            told = f"{flight.task} failed {MOST_TRIES} times; on {worker}: {reason}"
            self._settle(flight, GivenUp(told))
        else:
            told = (
                f"{MOST_TRIES} workers were lost while {flight.task}; it may exhaust their memory"
            )
            self._settle(flight, KillsWorkers(told))

    def _send(self, flight: _Flight, worker: str | None, delivery: Delivery | None = None) -> None:
        if flight.sending + 1 == _MOST_SENDINGS:
            told = (
                f"{flight.task} was sent {_MOST_SENDINGS} times and never answered; check that the "
                f"queue at {self._server.address} stays up and evicts no keys"
            )
            self._settle(flight, GivenUp(told))
            return
        server = self._server
        queue = server.worker_queue(worker) if worker else server.machine_queue(self._crew.machine)
        flight.sending += 1
        flight.queue, flight.addressee = queue, worker
        flight.holder = flight.missing_since = flight.ignored_since = None
        request = Request(
            run=self._run,
            id=flight.id,
            sending=flight.sending,
            site=self._site,
            task=flight.task,
            delivery=delivery,
        )
        self._persist(
            lambda: queue.enqueue_call(
                "perfkit.request",
                args=(request.model_dump_json(),),
                job_id=flight.job_id,
                description=str(flight.task),
                timeout=KEPT_SECONDS,
                ttl=KEPT_SECONDS,
                failure_ttl=KEPT_SECONDS,
                result_ttl=0,
            )
        )

    def _recall(self, flight: _Flight) -> bool:
        """Take the job off the server. Says whether no worker had taken it yet."""
        was_queued = flight.queue is not None and flight.queue.remove(flight.job_id)
        self._server.redis.delete(Job.key_for(flight.job_id))
        return bool(was_queued)

    def _settle(self, flight: _Flight, answer: Done | NoValue | GivenUp) -> None:
        del self._flights[flight.id]
        self.answers[flight.id] = answer

    def _idle(self, flight: _Flight) -> list[str]:
        promised = {each.addressee for each in self._flights.values()}
        workers = self._crew.workers
        return [
            name for name in self._untried(flight) if not (workers[name].job or name in promised)
        ]

    def _untried(self, flight: _Flight) -> list[str]:
        tried = {worker for worker, _ in flight.failures}
        return [name for name in self._crew.workers if name not in tried]

    def _serves_others(self, worker: str) -> bool:
        job = self._crew.workers[worker].job
        return job is not None and not job.startswith(self._run)

    def _persist(self, action: Callable[[], T]) -> T:
        return self._server.persist(action, self._progress)


def unreadable(error: ValidationError) -> PerfkitError:
    return PerfkitError(
        f"a worker's reply cannot be read ({first_problem(error)}); install one perfkit everywhere"
    )
