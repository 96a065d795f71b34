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
from .clocks import Clock, InstructionClock
from .marks import IS_WATCHED
from .printed_value import Value, describe_scales, printed_value

# A new way of running or reading a command gives other values, and so is a new version of it.
_METHOD = 2
_SKIP_STATUS = 125  # `git bisect run` gives it this meaning.
_NOT_FOUND_STATUS = 127
_MOST_OUTPUT_BYTES = 16 << 20
_TAIL_BYTES = 4096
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
        self.prepare: str | None = description["prepare"]
        self.directory: str = description["directory"]
        self.input = os.environ.pop("PERFKIT_INPUT", os.devnull)
        os.environ.pop("PERFKIT_PROBES", None)  # A command's own Pythons are left as they are.
        if IS_WATCHED:  # It may be about to import from the working tree, and be refused.
            os.environ["PYTHONDONTWRITEBYTECODE"] = "1"

    def discover(self) -> list[dict[str, Any]]:
        extras = filter(None, [self.prepare, digest(self.input)])
        declared = json.dumps([self.command, self.description["build"], self.pattern, *extras])
        common = {
            "code": self.command,
            "version": hashlib.sha256(f"{_METHOD} {declared}".encode()).hexdigest(),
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

    def load_base(self, modules: list[str]) -> None:
        """A command has nothing to import."""

    def load(self, benchmark: str | None) -> None:
        """A command has nothing to import."""

    def setup_cache(self, benchmark: str) -> None:
        """Run it once, to warm the caches and to leave its footprint."""
        self.execute()

    def run(
        self, benchmark: str, clock: Clock | None, use: Callable[[TimedBenchmark], None]
    ) -> Any:
        name = json.loads(benchmark)[0]
        if name != "time_command":
            numbers, scale = self.samples(name, _PAIRED_SECONDS)
            return statistics.median(numbers), scale
        if isinstance(clock, InstructionClock):
            raise Failed("a command's instructions cannot be counted")

        def timeit(number: int) -> float:
            runs = [self.execute(clock) for _ in range(number)]
            if clock:
                clock.waited += sum(run.waited for run in runs)
                clock.other_processes += sum(run.other_threads for run in runs)
            return sum(run.seconds for run in runs)

        use(TimedBenchmark(timeit, number=1, sample_seconds=0, warm_up_seconds=0, once=False))
        return None

    def record(self, benchmark: str, number: int | None) -> Any:
        numbers, _ = self.samples(json.loads(benchmark)[0], _RECORDED_SECONDS)
        return {"samples": numbers, "number": 1}

    def describe(self, benchmark: str) -> Any:
        return None

    def samples(self, name: str, seconds: float) -> tuple[list[float], str]:
        """Give the numbers of several runs, and their scale."""
        end, values = time.monotonic() + seconds, list[Value]()
        while not values or (len(values) < _MOST_RUNS and time.monotonic() < end):
            if self.pattern:
                values.append(printed_value(self.pattern, self.execute().output))
            elif name == "time_command":
                values.append(Value(self.execute().seconds, ""))
            else:
                values.append(
                    Value(self.execute(is_orphaned=sys.platform == "linux").peak_bytes, "")
                )
        if len(scales := sorted({each.scale for each in values})) > 1:
            raise Failed(describe_scales(*scales[:2]))
        return [each.number for each in values], scales[0]

    def execute(self, clock: Clock | None = None, *, is_orphaned: bool = False) -> Run:
        try:
            if self.prepare:
                self.run_line(self.prepare, "--prepare", os.devnull)
        except Failed:
            if IS_WATCHED:  # It often drops caches with sudo, which a tracer forbids.
                with suppress(Failed):
                    return self.run_command(Clock(), is_orphaned)
            raise
        return self.run_command(clock or Clock(), is_orphaned)

    def run_command(self, clock: Clock, is_orphaned: bool) -> Run:
        with clock.round_child() as read:
            most = _MOST_OUTPUT_BYTES if self.pattern or read else _TAIL_BYTES
            run = self.run_line(self.command, "the command", self.input, is_orphaned, most)
            if read:
                read(run.output)
        return run

    def run_line(
        self, given: str, name: str, input: str, is_orphaned: bool = False, most: int = _TAIL_BYTES
    ) -> Run:
        """Its output is read and dropped, since a program may do less for /dev/null."""
        line, stdin = self.shell_line(given), os.open(input, os.O_RDONLY)
        reading, writing = os.pipe()
        options: dict[str, Any] = {"cwd": self.directory, "stdout": writing, "stderr": writing}
        start = time.perf_counter()
        if is_orphaned:
            pid = start_orphan(line, input, **options)
        else:
            process = subprocess.Popen(["/bin/sh", "-c", line], stdin=stdin, **options)
            pid, process.returncode = process.pid, 0  # It is waited for below, and not by Popen.
        os.close(writing)
        ending = read_until_exit(reading, pid, most)
        ran, waited = scheduler_times(pid)
        _, status, usage = os.wait4(pid, 0)
        seconds = time.perf_counter() - start
        os.close(stdin)
        output = ending.decode(errors="replace")
        check_status(os.waitstatus_to_exitcode(status), output, name)
        others = max(usage.ru_utime + usage.ru_stime - ran, 0)
        peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return Run(seconds, waited, others, peak, output)

    def shell_line(self, line: str) -> str:
        """Let a lone program replace the shell, so that its waits for a core can be read."""
        with suppress(ValueError, IndexError):
            program = shlex.split(line)[0]
            path = os.path.join(self.directory, program) if os.sep in program else program
            if shutil.which(path) and not _SHELL_SYNTAX.search(line):
                return f"exec {line}"
        return line


def open_suite(suite: str) -> CommandAdapter:
    with open(suite, "rb") as file:
        return CommandAdapter(json.load(file))


def digest(path: str) -> str:
    if path == os.devnull:
        return ""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def start_orphan(line: str, input: str, **options: Any) -> int:
    """Start a command from a shell that then exits, and adopt it.

    On Linux a child's peak memory starts at its parent's, which would hide a small program's.
    """
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    gate, opener = os.pipe()
    told, telling = os.pipe()
    # A shell gives its background jobs /dev/null for stdin.
    waiting = f'read _ </dev/fd/{gate}; exec /bin/sh -c "$1" <"$2"'
    script = f"({waiting}) & echo $! >/dev/fd/{telling}"
    subprocess.run(
        ["/bin/sh", "-c", script, "sh", line, input], pass_fds=[gate, telling], **options
    )
    pid = int(os.read(told, 32))
    os.write(opener, b"\n")
    for descriptor in (gate, told, telling):
        os.close(descriptor)
    return pid  # `opener` stays open, since opening a pipe that has no writer would block.


def read_until_exit(pipe: int, pid: int, most: int) -> bytearray:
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
                del tail[:-most]
                is_open = is_open and bool(chunk)
    return tail


def scheduler_times(pid: int) -> tuple[float, float]:
    """Wait for a process to end, and give how long its first thread ran and waited for a core."""
    with suppress(OSError, AttributeError):
        os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        with open(f"/proc/{pid}/schedstat", "rb") as file:
            ran, waited, _ = map(int, file.read().split())
        return ran / 1e9, waited / 1e9
    return 0.0, 0.0


def check_status(status: int, output: str, name: str) -> None:
    if status == _SKIP_STATUS:
        raise Skipped
    if status < 0:
        raise Failed(f"{name} was killed by a signal ({signal.strsignal(-status)})")
    if status:
        last = output.strip().rpartition("\n")[2].strip()[:300]
        if status == _NOT_FOUND_STATUS:
            last += " (a clean checkout has only what is committed, and what --build makes)"
        raise Failed(f"{name} exited with status {status}{last and f': {last}'}")
