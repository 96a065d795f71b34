"""Runs a shell command as a benchmark: its wall time and peak memory, or a number it prints."""

from __future__ import annotations

import ctypes
import hashlib
import json
import os
import re
import select
import shlex
import shutil
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple

from .adapter import Failed, Skipped, TimedBenchmark
from .clocks import Clock
from .command_checks import reading_the_checkout, refuse_working_tree_programs
from .printed_value import printed_value

_SKIP_STATUS = 125  # `git bisect run` gives it this meaning.
_NOT_FOUND_STATUS = 127
_MOST_OUTPUT_BYTES = 16 << 20
_MOST_PIPE_BYTES = 1 << 20
_PR_SET_CHILD_SUBREAPER = 36
_SHELL_SYNTAX = re.compile(r"[;&|()<>\n`]")
_MOST_RUNS = 10
_PAIRED_SECONDS = 0.2
_RECORDED_SECONDS = 1.0


class Run(NamedTuple):
    seconds: float
    waited: float
    """How long its first process was ready to run while its core was taken."""
    other_threads: float
    """The CPU time of its other threads and processes."""
    peak_bytes: int
    output: str


class CommandAdapter:
    def __init__(self, description: dict[str, Any]) -> None:
        self.description = description
        self.command: str = description["command"]
        self.pattern: str | None = description["value"]
        self.directory: str = description["directory"]

    def discover(self) -> list[dict[str, Any]]:
        declared = json.dumps([self.command, self.description["build"], self.pattern])
        common = {
            "code": self.command,
            "version": hashlib.sha256(declared.encode()).hexdigest(),
            "params": [],
            "param_names": [],
            "setup_cache_key": "command",
            "rounds": 3,
        }
        if self.pattern:
            value = {"name": "track_command", "type": "track", "unit": "unit"}
            return [{**common, **value, "perfkit": {"better": self.description["better"]}}]
        timing = {"number": 1, "sample_time": 0, "warmup_time": 0}
        return [
            {**common, "name": "time_command", "type": "time", "unit": "seconds", **timing},
            {**common, "name": "peakmem_command", "type": "peakmemory", "unit": "bytes"},
        ]

    def load(self, benchmark: str | None) -> None:
        """A command has nothing to import."""

    def setup_cache(self, benchmark: str) -> None:
        """Run it once, to warm the caches and to see that it measures this commit."""
        checkout, tree = self.description["checkout"], self.description["working_tree"]
        refuse_working_tree_programs(self.command, tree, checkout)
        with reading_the_checkout(checkout):
            self.execute(keep_stdout=True)

    def run(
        self, benchmark: str, clock: Clock | None, use: Callable[[TimedBenchmark], None]
    ) -> float | None:
        name = json.loads(benchmark)[0]
        if name != "time_command":
            return statistics.median(self.samples(name, _PAIRED_SECONDS))
        if clock and clock.is_mandatory:
            raise Failed("a command's instructions cannot be counted")

        def timeit(number: int) -> float:
            runs = [self.execute() for _ in range(number)]
            if clock:
                clock.waited += sum(run.waited for run in runs)
                clock.other_processes += sum(run.other_threads for run in runs)
            return sum(run.seconds for run in runs)

        use(TimedBenchmark(timeit, number=1, sample_seconds=0, warm_up_seconds=0, once=False))
        return None

    def record(self, benchmark: str, number: int | None) -> Any:
        return {"samples": self.samples(json.loads(benchmark)[0], _RECORDED_SECONDS), "number": 1}

    def describe(self, benchmark: str) -> Any:
        return None

    def samples(self, name: str, seconds: float) -> list[float]:
        end, samples = time.monotonic() + seconds, list[float]()
        while not samples or (len(samples) < _MOST_RUNS and time.monotonic() < end):
            if self.pattern:
                samples.append(printed_value(self.pattern, self.execute(keep_stdout=True).output))
            elif name == "time_command":
                samples.append(self.execute().seconds)
            else:
                samples.append(self.execute(is_orphaned=sys.platform == "linux").peak_bytes)
        return samples

    def execute(self, *, keep_stdout: bool = False, is_orphaned: bool = False) -> Run:
        line = self.shell_line()
        reading, writing = os.pipe()
        stdout = writing if keep_stdout else subprocess.DEVNULL
        options: dict[str, Any] = {"cwd": self.directory, "stdout": stdout, "stderr": writing}
        start = time.perf_counter()
        if is_orphaned:
            pid = start_orphan(line, **options)
        else:
            process = subprocess.Popen(["/bin/sh", "-c", line], **options)
            pid, process.returncode = process.pid, 0  # It is waited for below, and not by Popen.
        os.close(writing)
        output = read_until_exit(reading, pid)
        ran, waited = scheduler_times(pid)
        _, status, usage = os.wait4(pid, 0)
        seconds = time.perf_counter() - start
        check_status(os.waitstatus_to_exitcode(status), output)
        others = max(usage.ru_utime + usage.ru_stime - ran, 0)
        peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return Run(seconds, waited, others, peak, output)

    def shell_line(self) -> str:
        """Let a lone program replace the shell, so that its waits for a core can be read."""
        with suppress(ValueError, IndexError):
            program = shlex.split(self.command)[0]
            path = os.path.join(self.directory, program) if os.sep in program else program
            if shutil.which(path) and not _SHELL_SYNTAX.search(self.command):
                return f"exec {self.command}"
        return self.command


def open_suite(suite: str) -> CommandAdapter:
    with open(suite, "rb") as file:
        return CommandAdapter(json.load(file))


def start_orphan(line: str, **options: Any) -> int:
    """Start a command from a shell that then exits, and adopt it.

    On Linux a child's peak memory starts at its parent's, which would hide a small program's.
    """
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    gate, opener = os.pipe()
    told, telling = os.pipe()
    waiting = f'read _ </dev/fd/{gate}; exec /bin/sh -c "$1"'
    script = f"({waiting}) & echo $! >/dev/fd/{telling}"
    subprocess.run(["/bin/sh", "-c", script, "sh", line], pass_fds=[gate, telling], **options)
    pid = int(os.read(told, 32))
    os.write(opener, b"\n")
    for descriptor in (gate, told, telling):
        os.close(descriptor)
    return pid  # `opener` stays open, since opening a pipe that has no writer would block.


def read_until_exit(pipe: int, pid: int) -> str:
    """Read the end of a command's output, and close the pipe, which a daemon may keep open."""
    tail, ending = bytearray(), list[int]()
    with ExitStack() as stack:
        stack.callback(os.close, pipe)
        if sys.platform == "linux":
            with suppress(OSError, AttributeError):
                ending.append(os.pidfd_open(pid))
                stack.callback(os.close, ending[0])
        is_open = True
        while is_open:
            is_open = select.select([pipe, *ending], [], [])[0] == [pipe]
            # The last output may have come between the looks at the pipe and at the process.
            if is_open or select.select([pipe], [], [], 0)[0]:
                tail += (chunk := os.read(pipe, _MOST_PIPE_BYTES))
                del tail[:-_MOST_OUTPUT_BYTES]
                is_open = is_open and bool(chunk)
    return tail.decode(errors="replace")


def scheduler_times(pid: int) -> tuple[float, float]:
    """Wait for a process to end, and give how long its first thread ran and waited for a core."""
    with suppress(OSError, AttributeError):
        os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        with open(f"/proc/{pid}/schedstat", "rb") as file:
            ran, waited, _ = map(int, file.read().split())
        return ran / 1e9, waited / 1e9
    return 0.0, 0.0


def check_status(status: int, output: str) -> None:
    if status == _SKIP_STATUS:
        raise Skipped
    if status < 0:
        raise Failed(f"the command was killed by a signal ({signal.strsignal(-status)})")
    if status:
        last = output.strip().rpartition("\n")[2].strip()[:300]
        if status == _NOT_FOUND_STATUS:
            last += " (a clean checkout has only what is committed, and what --build makes)"
        raise Failed(f"the command exited with status {status}{last and f': {last}'}")
