"""The dispatcher on a real server, with the test playing each worker's part."""

import pytest
from rq import Queue
from rq.serializers import JSONSerializer

from perfkit.errors import PerfkitError
from perfkit.fleet import connection, crew, dispatcher, roster
from perfkit.fleet.connection import connect, replies_key
from perfkit.fleet.messages import (
    Discover,
    Done,
    Lacks,
    Presence,
    Reply,
    Request,
    Site,
    Trouble,
)
from tests.support.fleet import RedisServer

SITE = Site(config={}, files="f" * 40, root=".", is_checkout=True, shallow=[], no_build=True)


def task(letter="a"):
    return Discover(environment="py", commit=letter * 40, beside=None)


class Fleet:
    def __init__(self, server, *names):
        self.server = server
        self.told = []
        for name in names:
            self.show(name)
        workers = crew.Crew(server, "box", self.told.append)
        self.jobs = dispatcher.Dispatcher(workers, SITE, lambda _: None, self.told.append)

    def show(self, name, **fields):
        roster.announce(self.server.redis, Presence(name=name, machine="box", **fields))

    def offered(self, name):
        queues = [self.server.machine_queue("box"), self.server.worker_queue(name)]
        found = Queue.dequeue_any(queues, None, self.server.redis, serializer=JSONSerializer)
        return found and Request.model_validate_json(found[0].args[0])

    def take(self, name):
        for _ in range(500):
            if request := self.offered(name):
                self.show(name, job=request.id)
                self.jobs.wait()
                return request
            self.jobs.wait()
        pytest.fail(f"{name} was given no job")

    def answer(self, name, request, answer):
        reply = Reply(id=request.id, sending=request.sending, worker=name, answer=answer)
        self.server.redis.rpush(replies_key(request.run), reply.model_dump_json())
        self.show(name)
        self.jobs.wait()

    def lose(self, name):
        roster.withdraw(self.server.redis, name)

    def outcome(self, job):
        for _ in range(500):
            if job in self.jobs.answers:
                return self.jobs.answers.pop(job)
            self.jobs.wait()
        pytest.fail("the job was never settled")


@pytest.fixture(scope="module")
def redis_server(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as started:
        yield started


@pytest.fixture
def server(redis_server, monkeypatch):
    monkeypatch.setattr(dispatcher, "_CHECK_SECONDS", 0.002)
    monkeypatch.setattr(dispatcher, "_MISSING_SECONDS", 0)
    monkeypatch.setattr(crew, "_FIRST_WAIT_SECONDS", 0)
    monkeypatch.setattr(connection, "PATIENCE_SECONDS", 0.01)
    monkeypatch.setattr(roster, "LEASE_SECONDS", 600)
    redis_server.client.flushall()
    redis_server.client.config_set("hz", 500)  # Its time-outs are no finer than this.
    return connect(redis_server.url)


def test_a_worker_that_was_taken_for_dead_answers_once(server):
    fleet = Fleet(server, "slow", "quick")
    job = fleet.jobs.submit(task())
    first = fleet.take("slow")
    fleet.lose("slow")
    second = fleet.take("quick")
    fleet.answer("quick", second, Done(value=2))
    assert fleet.outcome(job).value == 2
    fleet.answer("slow", first, Done(value=1))
    assert fleet.jobs.answers == {}
    assert "failed on slow, and is tried again: the worker was lost" in fleet.told[0]


def test_a_job_that_takes_three_workers_with_it_is_given_up(server):
    fleet = Fleet(server, *"abcd")
    job = fleet.jobs.submit(task())
    left = set("abcd")
    while len(left) > 1:
        fleet.jobs.wait()
        for name in sorted(left):
            if request := fleet.offered(name):
                fleet.show(name, job=request.id)
                fleet.jobs.wait()
                fleet.lose(name)
                left.remove(name)
    assert isinstance(fleet.outcome(job), dispatcher.KillsWorkers)
    assert fleet.offered(left.pop()) is None


def test_trouble_sends_a_job_elsewhere_even_if_it_must_wait_there(server):
    fleet = Fleet(server, "full", "busy")
    fleet.show("busy", job="another's")
    job = fleet.jobs.submit(task())
    fleet.answer("full", fleet.take("full"), Trouble(reason="no space left"))
    assert fleet.offered("full") is None
    fleet.answer("busy", fleet.take("busy"), Done(value=1))
    assert fleet.outcome(job).value == 1


def test_a_server_that_forgets_a_job_costs_it_no_try(server):
    fleet = Fleet(server, "a")
    job = fleet.jobs.submit(task())
    for _ in range(dispatcher.MOST_TRIES + 1):
        server.redis.flushall()
        fleet.show("a")
        while not server.machine_queue("box").count:
            fleet.jobs.wait()
    fleet.answer("a", fleet.take("a"), Done(value=1))
    assert fleet.outcome(job).value == 1


def test_a_job_goes_where_its_commit_is_built_unless_it_would_wait(server):
    fleet = Fleet(server, "a", "b")
    for name in "ab":
        fleet.jobs.submit(task(name))
    for name, request in [(name, fleet.take(name)) for name in "ab"]:
        fleet.answer(name, request, Done(value=1))
    assert fleet.jobs.room == 2
    fleet.jobs.submit(task("b"))
    assert server.worker_queue("b").count == 1
    fleet.show("b", job="another's")
    assert fleet.take("a").task == task("b")
    assert (fleet.offered("b"), fleet.jobs.room) == (None, 0)


def test_a_delivery_that_never_arrives_is_not_repeated_for_ever(server):
    fleet = Fleet(server, "a")
    job = fleet.jobs.submit(task())
    while job not in fleet.jobs.answers:
        fleet.answer("a", fleet.take("a"), Lacks(missing=["a" * 40], has=[]))
    assert "evicts no keys" in str(fleet.outcome(job))


def test_the_loss_of_the_last_worker_is_told(server):
    fleet = Fleet(server, "a")
    job = fleet.jobs.submit(task())
    fleet.lose("a")
    with pytest.raises(PerfkitError, match="no worker for box"):
        fleet.outcome(job)
    fleet.jobs.close()
    assert fleet.offered("a") is None


def test_workers_that_take_no_job_are_not_awaited_for_ever(server, monkeypatch):
    monkeypatch.setattr(dispatcher, "_IGNORED_SECONDS", 0)
    fleet = Fleet(server, "a")
    with pytest.raises(PerfkitError, match="idle, but take no job"):
        fleet.outcome(fleet.jobs.submit(task()))


def test_workers_of_another_version_are_not_used(server):
    roster.announce(server.redis, Presence(version=2, name="newer", machine="box"))
    with pytest.raises(PerfkitError, match="another version"):
        Fleet(server)
