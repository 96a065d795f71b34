"""Lanes, in which traces and single-threaded pairs of two builds run side by side."""

import os
import random
import shutil
from collections.abc import Callable, Collection
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any, TypeVar

from perfkit.tracker.builds.revision import Build
from perfkit.tracker.measuring.harness import Harness
from perfkit.tracker.measuring.suite import Benchmark
from perfkit.tracker.project import Project

R = TypeVar("R")
# One Python thread serves every turn of every lane, and would keep more than these waiting.
MAX_LANES = 4


class Lane:
    """Each has its own workers, temporary files and hash seed."""

    def __init__(self, project: Project, stdin: Path | None, core: int | None) -> None:
        self.core = core
        self.seed = random.getrandbits(32)
        self.latest: Benchmark | None = None
        """What its workers last ran, and so have imported and perhaps set up."""
        self._project = project
        self._stdin = stdin
        self._harnesses: dict[Build, Harness] = {}
        self._paired_with_seed: set[str] = set()

    def harness(self, build: Build) -> Harness:
        if build not in self._harnesses:
            self._harnesses[build] = Harness(build, self._project, self._stdin)
        return self._harnesses[build]

    def seed_for_pair(self, benchmark: str) -> int:
        """Two pairs of a benchmark never share a process, and so neither its luck nor its seed."""
        if benchmark in self._paired_with_seed:
            self.renew_seed()
        self._paired_with_seed.add(benchmark)
        return self.seed

    def renew_seed(self) -> None:
        self.seed, self._paired_with_seed = random.getrandbits(32), set()

    def close(self, *, sparing: Collection[Build] | None = None) -> None:
        """End the workers. With `sparing`, forget every other build too."""
        for build in self._harnesses.keys() - (sparing or ()):
            self._harnesses[build].close()
            if sparing is not None:
                del self._harnesses[build]
                shutil.rmtree(build.scratch, ignore_errors=True)


class Lanes:
    def __init__(self, project: Project, stdin: Path | None) -> None:
        cores: list[int | None] = [None]
        if hasattr(os, "sched_getaffinity"):
            # Two threads of one core are often numbered next to each other.
            usable = sorted(os.sched_getaffinity(0))
            cores = [*usable[:: max(len(usable) // MAX_LANES, 1)][:MAX_LANES]]
        self.all = [Lane(project, stdin, core) for core in cores]
        self._threads = ThreadPoolExecutor(len(cores))
        self._running: dict[Future[Any], tuple[Lane, int]] = {}

    @property
    def first(self) -> Lane:
        """Whatever must run alone runs here."""
        return self.all[0]

    def free(self, cores: int, benchmark: Benchmark) -> Lane:
        """Wait until so many cores are free, and give the free lane that suits the benchmark."""
        while True:
            self._running = {at: each for at, each in self._running.items() if not at.done()}
            busy = {lane for lane, _ in self._running.values()}
            if not busy or cores + sum(at for _, at in self._running.values()) <= len(self.all):
                break
            wait(self._running, return_when=FIRST_COMPLETED)

        def fit(lane: Lane) -> tuple[bool, bool, bool]:
            if (latest := lane.latest) is None:
                return False, False, True
            is_set_up = bool(latest.setup_key) and latest.setup_key == benchmark.setup_key
            return is_set_up, latest.family == benchmark.family, False

        lane = max((each for each in self.all if each not in busy), key=fit)
        lane.latest = benchmark
        return lane

    def start(self, lane: Lane, cores: int, work: Callable[[], R]) -> Future[R]:
        future = self._threads.submit(work)
        self._running[future] = lane, cores
        return future

    def wait(self) -> None:
        wait(self._running)

    def close(self) -> None:
        """Ending a lane's workers ends its task, which may first start others."""
        while True:
            is_idle = all(each.done() for each in self._running)
            for lane in self.all:
                lane.close()
            if is_idle:
                return self._threads.shutdown()
            wait(self._running, timeout=0.1)
