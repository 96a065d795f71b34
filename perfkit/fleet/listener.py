"""A worker's side of the queue: it takes one request at a time, and shows that it is alive."""

import math
import signal
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from types import FrameType
from typing import Any

from redis.exceptions import RedisError
from rq import Queue, SimpleWorker
from rq.exceptions import StopRequested
from rq.job import Job
from rq.serializers import JSONSerializer

from perfkit.errors import PerfkitError
from perfkit.fleet import roster
from perfkit.fleet.connection import KEPT_SECONDS, Server, replies_key
from perfkit.fleet.messages import Answer, Presence, Reply, Request, Trouble


class Listener:
    def __init__(
        self,
        server: Server,
        presence: Presence,
        answer: Callable[[Request], Answer],
        progress: Callable[[str], None],
    ) -> None:
        self._server = server
        self._presence = presence
        self._answer = answer
        self._progress = progress
        self._speaking = threading.Lock()
        """So that a beat never overwrites newer news."""
        self.stopping = threading.Event()

    def listen(self, ready: Callable[[], None]) -> None:
        """Until SIGINT or SIGTERM, which drop the job in hand: it is then sent elsewhere."""
        server, name = self._server, self._presence.name
        # The shared queue comes first, or one command's jobs could keep another's out for good.
        queues = [server.machine_queue(self._presence.machine), server.worker_queue(name)]
        heart = threading.Thread(target=self._beat, daemon=True)
        try:
            signal.signal(signal.SIGINT, self.stop)
            signal.signal(signal.SIGTERM, self.stop)
            server.attempt(self._announce)
            heart.start()
            ready()
            while True:
                # RQ's worker ends if the server goes away at the wrong moment.
                with suppress(RedisError):
                    _RqWorker(self, queues).work(logging_level="CRITICAL")
                if self.stopping.wait(roster.BEAT_SECONDS):
                    return
        except _Stop:
            return
        finally:
            self.stopping.set()
            with self._speaking, suppress(RedisError):
                roster.withdraw(server.redis, name)
                queues[1].delete()

    def stop(self, _signal: int, _frame: FrameType | None) -> None:
        if not self.stopping.is_set():
            self.stopping.set()
            raise _Stop

    def serve(self, text: str) -> None:
        request = Request.model_validate_json(text)
        self._presence = self._presence.model_copy(update={"job": request.id})
        try:
            with suppress(RedisError):
                self._announce()
            reply = self._reply_to(request)
            self._server.persist(lambda: self._send(request.run, reply), self._progress, math.inf)
        except PerfkitError as error:
            self._progress(f"the reply could not be sent: {error}")
        finally:
            self._presence = self._presence.model_copy(update={"job": None})

    def _reply_to(self, request: Request) -> str:
        def written(answer: Answer) -> str:
            name = self._presence.name
            reply = Reply(id=request.id, sending=request.sending, worker=name, answer=answer)
            return reply.model_dump_json()

        self._progress(f"{time.strftime('%F %T')} {request.task}")
        try:
            return written(self._answer(request))
        except (PerfkitError, OSError) as error:
            reason = str(error)
            self._progress(f"  failed: {reason}")
        except Exception as error:  # A fault of our own must not cost the fleet a worker.
            reason = f"{error!r}; see the worker's log"
            self._progress(traceback.format_exc())
        return written(Trouble(reason=reason.encode(errors="replace").decode()))

    def _send(self, run: str, reply: str) -> None:
        """At one stroke, so that whoever reads the reply also finds us idle."""
        idle = self._presence.model_copy(update={"job": None})
        with self._speaking, self._server.redis.pipeline() as pipeline:
            pipeline.rpush(replies_key(run), reply)
            pipeline.expire(replies_key(run), KEPT_SECONDS)
            roster.announce(pipeline, idle)
            pipeline.execute()
            self._presence = idle

    def _announce(self) -> None:
        with self._speaking, self._server.redis.pipeline() as pipeline:
            if not self.stopping.is_set():
                roster.announce(pipeline, self._presence)
                pipeline.execute()

    def _beat(self) -> None:
        known_trouble = None
        while not self.stopping.wait(roster.BEAT_SECONDS):
            try:
                self._server.attempt(self._announce)
                trouble = None
            except PerfkitError as error:
                trouble = str(error)
            if bool(trouble) != bool(known_trouble):
                self._progress(f"warning: {trouble}" if trouble else "the queue is back")
            known_trouble = trouble


class _Stop(BaseException):
    pass


class _RqWorker(SimpleWorker):
    """One that does not fork, so that builds and benchmark processes stay ready between jobs."""

    max_connection_wait_time = roster.BEAT_SECONDS

    def __init__(self, listener: Listener, queues: list[Queue]) -> None:
        class RequestJob(Job):
            def perform(self) -> Any:
                """Whatever function the job names."""
                listener.serve(*self.args)

        # The short life bounds the wait on a connection that has died without a word.
        super().__init__(queues, serializer=JSONSerializer, job_class=RequestJob, worker_ttl=30)
        self._listener = listener

    def subscribe(self) -> None:
        """RQ's remote commands are not taken."""

    def request_stop(self, signum: int, frame: FrameType | None) -> None:
        self._listener.stop(signum, frame)

    def execute_job(self, job: Job, queue: Queue) -> None:
        super().execute_job(job, queue)
        # RQ takes whatever a job raises for that job's failure, and would go on.
        if self._listener.stopping.is_set():
            raise StopRequested
