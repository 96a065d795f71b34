"""One commit, built and ready to run benchmarks."""

import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from perfkit.tracker.measuring import in_benchmark
from perfkit.tracker.measuring.channel import Channel, ChildError
from perfkit.tracker.measuring.suite import Benchmark
from perfkit.tracker.measuring.tether import Tether


class Unmeasurable(Exception):
    """A commit gave no value. `stage` is "build" (importing the suite too), "run" or "skip"."""

    def __init__(self, commit: str, stage: str, reason: str) -> None:
        super().__init__(reason)
        self.commit = commit
        self.stage = stage
        self.reason = reason

    @property
    def where_and_why(self) -> str:
        return f"at {self.commit[:8]}: {self.reason}"

    @property
    def may_be_chance(self) -> bool:
        """Worth a second try. A time-out is not: it is slow to repeat, and already generous."""
        return self.stage == "run" and not self.reason.startswith("timed out")


@dataclass
class Side:
    """Jobs are forks of a worker process, which is replaced before it runs a benchmark twice.

    Two samples of a benchmark so never share a memory layout or a hash seed, while a suite's
    benchmarks do share the cost of starting Python.
    """

    commit: str
    python: str
    variables: dict[str, str]
    suite_dir: Path
    tether: Tether
    preimport: bool = False
    _worker: Channel | None = None
    _already_run: set[str] = field(default_factory=set)
    _caches: dict[str, Path] = field(default_factory=dict)
    _work_dir: Path | None = None

    def close(self) -> None:
        if self._worker:
            self._worker.close()

    def begin(self, job: str, directory: Path | None = None, **arguments: str) -> None:
        """Start a job without waiting for it, so that two sides can set up at once."""
        is_new = self._worker is None or self._worker.closed
        if is_new:
            self._already_run.clear()
            program = [self.python, str(in_benchmark.WORKER)]
            self._worker = Channel(
                program, [str(self.suite_dir)], self.variables, self.tether.scratch
            )
        where = str(directory or self._empty_directory())
        self.send(job=job, directory=where, preimport=self.preimport and is_new, **arguments)

    def begin_measuring(self, benchmark: Benchmark) -> None:
        if benchmark.name in self._already_run:
            self.close()
        directory = self._caches[benchmark.cache_key] if benchmark.cache_key else None
        self.begin("measure", directory, benchmark_id=benchmark.runner_id)
        self._already_run.add(benchmark.name)

    def fill_cache(self, benchmark: Benchmark) -> None:
        """Run `setup_cache`, once a commit."""
        if benchmark.cache_key and benchmark.cache_key not in self._caches:
            directory = self.tether.new_directory()
            self.begin("setup_cache", directory, benchmark_id=benchmark.runner_id)
            self.finish(benchmark.cache_timeout)
            self._caches[benchmark.cache_key] = directory

    def ask(self, job: str, timeout: float, **arguments: str) -> Any:
        self.begin(job, None, **arguments)
        return self.finish(timeout)

    def send(self, **message: Any) -> None:
        assert self._worker
        try:
            self._worker.send(**message)
        except ChildError as error:
            raise Unmeasurable(self.commit, "run", str(error)) from None

    def receive(self, timeout: float) -> dict[str, Any]:
        """The job's next message. After its last, which holds `result`, the job has ended."""
        assert self._worker
        try:
            message = self._worker.receive(timeout)
            if "exited" in message:
                self._worker.fail(message["exited"])
            if "result" in message:
                self._worker.receive(timeout)
        except ChildError as error:
            raise Unmeasurable(self.commit, "run", str(error)) from None
        return message

    def finish(self, timeout: float) -> Any:
        return self.receive(timeout)["result"]

    def _empty_directory(self) -> Path:
        if self._work_dir:
            shutil.rmtree(self._work_dir, ignore_errors=True)
        self._work_dir = self.tether.new_directory()
        return self._work_dir
