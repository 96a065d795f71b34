"""The coordinator and real RQ workers on a real server, with each job's work scripted."""

import itertools
import math
import os
import time
from concurrent.futures import wait
from contextlib import closing, contextmanager
from types import SimpleNamespace

import pytest
from rq import Callback, Queue
from rq.suspension import suspend

from perfkit.errors import PerfkitError
from perfkit.fleet import executor, worker
from perfkit.fleet.connection import connect
from perfkit.fleet.messages import (
    MissingCommits,
    Pack,
    ProjectSnapshot,
    RevisionFailure,
    TaskResult,
)
from perfkit.fleet.queues import machine_queue
from perfkit.progress import reporting_to
from perfkit.tracker.builds.builder import BuildOptions
from perfkit.tracker.builds.revision import Revision, Unmeasurable
from perfkit.tracker.measuring.tasks import DescribeBenchmark, MeasurePair, Pair, RunSuite
from tests.support.fleet import RedisServer, forked_workers
from tests.support.server import eventually

PROJECT = ProjectSnapshot(config={}, commit="f" * 40, root=".", is_checkout=True, shallow=[])
PACK = Pack(key="gone", name="e" * 40, parts=1, tips=[], bases=[])
A, B = Revision("a" * 40), Revision("b" * 40)


@pytest.fixture
def server(tmp_path):
    with RedisServer(tmp_path) as started:
        yield started


@contextmanager
def fleet(server, *handlers):
    lines, packs = [], SimpleNamespace(upload=lambda _: PACK)
    with forked_workers(server, handlers) as processes, reporting_to(lines.append):
        jobs = executor.FleetExecutor(connect(server.url), "box", PROJECT, BuildOptions(), packs)
        with closing(jobs):
            yield jobs, processes, lines


def task(revision=A, wait_for=""):
    return DescribeBenchmark(revision=revision, benchmark=str(wait_for))


def pid(request):
    """Answer with the worker's process id, once the file that the task names exists."""
    while request.task.benchmark and not os.path.exists(request.task.benchmark):
        time.sleep(0.02)
    return TaskResult(value=os.getpid())


def full_disk(_):
    raise OSError("no space left")


def await_started(server, count):
    def busy():
        workers = executor.RegisteredWorker.all(server.client)
        return sum(each.get_state() == "busy" for each in workers) == count

    eventually(busy)


def test_results_keep_their_type_and_nan_and_a_revision_s_failure_is_not_retried(server):
    calls = itertools.count(1)

    def handle(request):
        if isinstance(request.task, MeasurePair):
            return TaskResult(value=Pair(math.nan, math.inf))
        return RevisionFailure(revision=B, stage="build", reason=f"call {next(calls)}")

    with fleet(server, handle) as (jobs, _, _):
        pair = jobs.submit(MeasurePair(before=A, after=B, benchmark="x")).result(30)
        failure = jobs.submit(task()).exception(30)
    assert math.isnan(pair.before) and pair.after == math.inf
    assert (failure.revision, failure.stage, failure.reason) == (B, "build", "call 1")
    assert not server.client.keys("rq:job:*") + server.client.keys("rq:results:*")


def test_a_job_goes_where_its_revision_is_built_unless_that_worker_is_gone(server, tmp_path):
    with fleet(server, pid, pid, pid) as (jobs, processes, _):
        assert jobs.capacity == 3
        first = {each: jobs.submit(task(each, tmp_path / "go")) for each in (A, B)}
        await_started(server, 2)
        (tmp_path / "go").touch()
        built = {each: future.result(30) for each, future in first.items()}
        assert [jobs.submit(task(each)).result(30) for each in (B, B, A)] == [
            built[each] for each in (B, B, A)
        ]
        next(each for each in processes if each.pid == built[A]).kill()
        assert jobs.submit(task(A)).result(30) != built[A]


def test_a_failed_job_goes_elsewhere_even_if_it_must_wait_there(server, tmp_path):
    with fleet(server, pid, full_disk) as (jobs, (healthy, _), lines):
        jobs.submit(task(A, tmp_path / "go"))
        await_started(server, 1)
        second = jobs.submit(task(B))
        eventually(lambda: any("is busy; waiting for a turn" in line for line in lines))
        (tmp_path / "go").touch()
        assert second.result(30) == healthy.pid
    assert sum("is tried again: no space left" in line for line in lines) == 1


def test_a_job_outlasts_the_heartbeat_and_a_stopped_worker_hands_it_on(
    server, tmp_path, monkeypatch
):
    monkeypatch.setattr(worker, "MISSED_HEARTBEATS", 3)
    with fleet(server, pid, pid) as (jobs, (first, second), lines):
        future = jobs.submit(task(A, tmp_path / "go"))
        assert not wait([future], timeout=5).done
        assert len(lines) == 1
        first.terminate()
        first.join(30)
        (tmp_path / "go").touch()
        assert (future.result(30), first.exitcode) == (second.pid, 0)


def test_a_task_that_takes_three_workers_down_is_given_up(server, monkeypatch):
    monkeypatch.setattr(worker, "MISSED_HEARTBEATS", 2)
    with fleet(server, *[lambda _: os._exit(9)] * 7) as (jobs, processes, lines):
        futures = [jobs.submit(RunSuite(revision=A)), jobs.submit(task(B))]
        suite, other = (each.exception(60) for each in futures)
        assert sum(each.is_alive() for each in processes) == 1
    assert (type(suite), suite.revision, suite.stage) == (Unmeasurable, A, "run")
    assert type(other) is PerfkitError
    assert "3 workers were lost while running the suite" in suite.reason
    assert sum("a worker was lost" in line for line in lines) == 4


def test_a_server_that_forgets_a_running_job_costs_it_no_try(server, tmp_path, monkeypatch):
    monkeypatch.setattr(executor, "MAX_TRIES", 1)
    monkeypatch.setattr(executor, "START_SECONDS", 0)
    with fleet(server, pid) as (jobs, (only,), _):
        future = jobs.submit(task(A, tmp_path / "go"))
        await_started(server, 1)
        server.client.flushall()
        eventually(lambda: machine_queue(server.client, "box").count)
        await_started(server, 1)  # The busy worker has registered again.
        (tmp_path / "go").touch()
        assert future.result(30) == only.pid


def test_a_pack_that_never_arrives_is_not_sent_for_ever(server):
    with fleet(server, lambda _: MissingCommits(wants=[A.commit], has=[])) as (jobs, _, _):
        assert "evicts no keys" in str(jobs.submit(task()).exception(30))


def test_workers_that_take_no_job_are_not_awaited_for_ever(server, monkeypatch):
    monkeypatch.setattr(executor, "QUEUED_SECONDS", 1)
    monkeypatch.setattr(executor, "MAX_SUBMISSIONS", 1)
    with fleet(server, pid) as (jobs, _, _):
        suspend(server.client)
        jobs.submit(task()).result(30)  # RQ looks for a suspension only between jobs.
        assert "not suspended" in str(jobs.submit(task()).exception(30))


def test_the_loss_of_the_last_worker_is_told(server, monkeypatch):
    monkeypatch.setattr(executor, "OUTAGE_SECONDS", 0)
    with fleet(server, pid) as (jobs, (only,), _):
        only.terminate()
        only.join()
        assert "no worker for box" in str(jobs.submit(task()).exception(30))


def test_closing_withdraws_the_pending_jobs(server, tmp_path):
    with fleet(server, pid) as (jobs, _, _):
        for revision in (A, B):
            jobs.submit(task(revision, tmp_path / "never"))
        await_started(server, 1)
        eventually(lambda: machine_queue(server.client, "box").count)
        jobs.close()
        assert machine_queue(server.client, "box").count == 0


def test_a_worker_calls_no_function_that_a_job_names_and_reads_no_pickle(server, tmp_path):
    queue, made = machine_queue(server.client, "box"), tmp_path / "made"
    with forked_workers(server, [pid]):
        named = queue.enqueue("os.mkdir", str(made), on_failure=Callback("os._exit"))
        pickled = Queue(queue.name, server.client).enqueue("os.mkdir", str(made))
        eventually(lambda: named.is_failed and pickled.is_failed)
    assert not made.exists()
    assert "install the same perfkit" in named.latest_result().exc_string
