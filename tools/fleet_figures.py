"""Measures what a job costs the command that sends it: the figures of docs/figures.md.

usage: python -m tools.fleet_figures [--jobs 5000] [--workers 100]

The server, the coordinator and the workers' loop are the real ones. The workers answer at once or
sleep, so that nothing but the queue is measured.
"""

import argparse
import tempfile
import time
from concurrent.futures import FIRST_COMPLETED, wait
from contextlib import closing
from pathlib import Path

from perfkit.cpu import this_cpu
from perfkit.fleet.connection import connect
from perfkit.fleet.executor import FleetExecutor
from perfkit.fleet.messages import ProjectSnapshot, TaskResult
from perfkit.tracker.builds.builder import BuildOptions
from perfkit.tracker.builds.revision import Revision
from perfkit.tracker.measuring.tasks import DescribeBenchmark
from tests.support.fleet import RedisServer, forked_workers

PROJECT = ProjectSnapshot(config={}, commit="f" * 40, root=".", is_checkout=True, shallow=[])
SLOW_JOB_SECONDS = 15


def answer(request):
    if request.task.benchmark == "slow":
        time.sleep(SLOW_JOB_SECONDS)
    return TaskResult(value=request.task.benchmark)


def run_jobs(executor: FleetExecutor, names: list[str]) -> None:
    """Submit a job whenever a worker is free, as a night does."""
    futures, pending = [], set()
    for name in names:
        if len(pending) >= executor.capacity:
            pending = wait(pending, return_when=FIRST_COMPLETED).not_done
        futures.append(
            executor.submit(DescribeBenchmark(revision=Revision("a" * 40), benchmark=name))
        )
        pending.add(futures[-1])
    assert [each.result() for each in futures] == names


def measure(server: RedisServer, executor: FleetExecutor, names: list[str], title: str) -> None:
    def clocks():
        used = server.client.info("cpu")
        return time.monotonic(), time.process_time(), used["used_cpu_sys"] + used["used_cpu_user"]

    before = clocks()
    run_jobs(executor, names)
    wall, command, redis = (after - start for start, after in zip(before, clocks(), strict=True))
    print(f"{len(names):,} {title} on {executor.capacity} workers, in {wall:.1f} s")
    for name, seconds in [("the command", command), ("the server", redis)]:
        each, share = seconds / len(names) * 1e3, seconds / wall
        print(f"  {name}: {seconds:.1f} s of CPU, {each:.2f} ms a job, {share:.0%} of a core")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=5000)
    parser.add_argument("--workers", type=int, default=100)
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        RedisServer(Path(folder)) as server,
        forked_workers(server, [answer] * options.workers, heartbeat=5),
        closing(FleetExecutor(connect(server.url), "box", PROJECT, BuildOptions(), None)) as jobs,
    ):
        print(f"{this_cpu().kind}, Redis {server.client.info()['redis_version']}")
        measure(server, jobs, [str(at) for at in range(options.jobs)], "instant jobs")
        measure(server, jobs, ["slow"] * options.workers, f"jobs of {SLOW_JOB_SECONDS} s")


if __name__ == "__main__":
    main()
