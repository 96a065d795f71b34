"""Measures what a job costs the command that sends it: the figures of docs/fleet.md.

usage: python -m tools.fleet_figures [--jobs 10000] [--workers 100]

The server, the dispatcher and the workers' loop are the real ones. The workers answer at once, so
that nothing but the queue is measured.
"""

import argparse
import multiprocessing
import tempfile
import time
from pathlib import Path

from perfkit.cpu import this_cpu
from perfkit.fleet.connection import connect
from perfkit.fleet.crew import Crew
from perfkit.fleet.dispatcher import Dispatcher
from perfkit.fleet.listener import Listener
from perfkit.fleet.messages import Done, MeasurePair, Presence, Site
from tests.support.fleet import RedisServer

MACHINE = "figures"
SITE = Site(config={}, files="f" * 40, root=".", is_checkout=True, shallow=[], no_build=True)
JOB_SECONDS = {"a pair": 1, "a suite": 60}


def answer_at_once(url: str, name: str) -> None:
    def echo(request):
        return Done(value=request.task.benchmark)

    presence = Presence(name=name, machine=MACHINE)
    Listener(connect(url), presence, echo, lambda _: None).listen(lambda: None)


def run_jobs(crew: Crew, count: int) -> None:
    """As a night does: a new job whenever there is room."""
    dispatcher = Dispatcher(crew, SITE, deliver=None, progress=print)
    sent = {}
    while len(dispatcher.answers) < count:
        while len(sent) < count and dispatcher.room:
            name = f"time_{len(sent)}"
            task = MeasurePair(environment="py", before="a" * 40, after="b" * 40, benchmark=name)
            sent[dispatcher.submit(task)] = name
        dispatcher.wait()
    assert {job: answer.value for job, answer in dispatcher.answers.items()} == sent


def measure(server: RedisServer, jobs: int, workers: int) -> None:
    def clocks():
        used = server.client.info("cpu")
        return time.monotonic(), time.process_time(), used["used_cpu_sys"] + used["used_cpu_user"]

    crew = Crew(connect(server.url), MACHINE, print)
    while len(crew.workers) < workers:
        time.sleep(0.1)
        crew.refresh()
    before = clocks()
    run_jobs(crew, jobs)
    wall, command, redis = (after - start for start, after in zip(before, clocks(), strict=True))
    print(f"{this_cpu().kind}, Redis {server.client.info()['redis_version']}")
    print(f"{jobs:,} jobs on {workers} workers, each answered once, in {wall:.1f} s")
    for name, seconds in [("the command", command), ("the server", redis)]:
        print(f"{name}: {seconds:.1f} s of CPU, {seconds / jobs * 1e3:.2f} ms a job")
    for name, seconds in JOB_SECONDS.items():
        share = workers / seconds * command / jobs
        print(f"estimate: if {name} takes {seconds} s, the command uses {share:.1%} of a core")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=10_000)
    parser.add_argument("--workers", type=int, default=100)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, RedisServer(Path(folder)) as server:
        forking = multiprocessing.get_context("fork")
        workers = [
            forking.Process(target=answer_at_once, args=(server.url, f"worker-{number}"))
            for number in range(options.workers)
        ]
        try:
            for worker in workers:
                worker.start()
            measure(server, options.jobs, options.workers)
        finally:
            for worker in multiprocessing.active_children():
                worker.terminate()
            for worker in multiprocessing.active_children():
                worker.join()


if __name__ == "__main__":
    main()
