"""Samples native stacks: with py-spy in this process, and with perf in its children."""

from __future__ import annotations

import ctypes
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import TYPE_CHECKING, Any

from .adapter import Failed, TimedBenchmark
from .profiling import Profiler

if TYPE_CHECKING:
    from .profiling import RawFrame, Stacks

# Neither is round, so that samples do not keep step with anything periodic.
_SPY_RATE, _PERF_RATE = 397, 1499
_MOST_OTHER_THREADS = 0.05
_PR_SET_PTRACER = 0x59616D61
_LIBRARY = re.compile(r"\.(so(\.[\d.]+)?|pyd|dylib)$")
_INTERPRETER = re.compile(r"/(lib)?(python|pypy)[\d.]*t?(\.so[\d.]*)?$")
_PERF_SAMPLE = re.compile(r"\s*(\d+)/(\d+)\s+(\d+)")
_PERF_FRAME = re.compile(r"^\t\s*([0-9a-f]+) (.*?)(?: \(([/[].*)\))?$(?:\n  (.*?):(\d+))?", re.M)


class NativeProfiler(Profiler):
    """py-spy's costs are shares of the time, since its pauses spoil the clock. perf's are times."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.folder = tempfile.mkdtemp()
        self.spy: subprocess.Popen[bytes] | None = None
        self.perf: Perf | None = None
        self.root = ("", "")
        self.lines = [0, 0]
        """The timed part is all that the root calls between these lines."""
        self.threads = 0

    def start(self, root: FrameType | None) -> None:
        assert root
        self.root, self.lines[0] = (root.f_code.co_name, root.f_code.co_filename), root.f_lineno
        self.spy = self.spy or self.start_spy()

    def stop(self, root: FrameType | None) -> None:
        assert root
        self.lines[1] = root.f_lineno

    def take_turn(
        self, timed: TimedBenchmark, number: int, seconds: float, interval: float, core: int | None
    ) -> float:
        """Its first span starts the profiler, which takes a while."""
        if seconds:
            super().take_turn(timed, number, 0, interval, core)
        taken = super().take_turn(timed, number, seconds, interval, core)
        if self.spy:
            self.spy.send_signal(signal.SIGINT)
            self.spy.communicate()
        return taken

    @contextmanager
    def round_child(self) -> Iterator[Callable[[str], None] | None]:
        if not self.interval:
            yield None
            return
        perf = self.perf = self.perf or Perf(self.folder)
        perf.tell("enable")
        started = time.perf_counter()
        yield None
        self.child_seconds += time.perf_counter() - started
        perf.tell("disable")

    def stacks(self) -> Stacks:
        try:
            if not self.perf:
                return self.spied_stacks()
            stacks, self.threads = perf_stacks(self.perf.finish(), os.getpid())
        finally:
            shutil.rmtree(self.folder, ignore_errors=True)
        # Idleness can be told from waiting for a core only in a command's first thread.
        if not self.waited or self.other_processes > _MOST_OTHER_THREADS * self.child_seconds:
            return stacks
        idle = self.child_seconds - self.waited - sum(seconds for _, seconds in stacks)
        return [*stacks, ([("(waiting, or in the kernel)", "", 0)], max(idle, 0.0))]

    def extras(self) -> dict[str, Any]:
        return {"threads": self.threads} if self.perf else {"are_shares": True}

    def start_spy(self) -> subprocess.Popen[bytes]:
        if not self.settings["spy"]:
            raise Failed("native frames need py-spy; install it beside perfkit")
        if sys.platform == "linux":  # Where only a process's ancestors may trace it, name a child.
            ctypes.CDLL(None).prctl(_PR_SET_PTRACER, os.getpid(), 0, 0, 0)
        options = ["--native", "--idle", "--full-filenames", "--format=speedscope"]
        target = [f"--pid={os.getpid()}", f"--rate={_SPY_RATE}", f"--output={self.folder}/spied"]
        pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        spy = subprocess.Popen([self.settings["spy"], "record", *options, *target], **pipes)
        said = ""
        for line in spy.stdout or ():
            if b"Sampling process" in line:
                return spy
            said += line.decode(errors="replace")
        if re.search("permission|not permitted", said, re.IGNORECASE):
            raise Failed(
                "this machine forbids py-spy to attach; set kernel.yama.ptrace_scope to 1 or 0, "
                "or give the container --cap-add SYS_PTRACE"
            )
        raise Failed(f"py-spy cannot sample this Python: {first_line(said)}")

    def spied_stacks(self) -> Stacks:
        try:
            with open(f"{self.folder}/spied", "rb") as file:
                recorded = json.load(file)
        except (OSError, ValueError):
            raise Failed("py-spy ended without a profile") from None
        frames = [*map(spied_frame, recorded["shared"]["frames"])]
        first, last = self.lines
        roots = {at for at, f in enumerate(frames) if f[:2] == self.root and first <= f[2] <= last}
        counts = Counter(tuple(at) for each in recorded["profiles"] for at in each["samples"])
        stacks: Stacks = []
        for sample, count in counts.items():
            if (start := next((n for n, at in enumerate(sample) if at in roots), None)) is not None:
                stack = [frames[at] for at in sample[start + 1 :]]
                if not (stack and os.path.dirname(stack[0][1]) == os.path.dirname(__file__)):
                    stacks.append((stack, count))
        whole = sum(count for _, count in stacks) / self.calls
        return [(stack, count / whole) for stack, count in stacks]


class Perf:
    """`perf record`, which follows this process's children while it is enabled."""

    def __init__(self, folder: str) -> None:
        if not shutil.which("perf"):
            raise Failed(
                "a command's native frames need perf; install Debian's linux-perf, "
                "or Ubuntu's linux-tools-generic"
            )
        self.data, self.log = os.path.join(folder, "perf.data"), os.path.join(folder, "perf.log")
        (orders, self.orders), (self.answers, answers) = os.pipe(), os.pipe()
        sampling = ["--event=cpu-clock", f"--freq={_PERF_RATE}", "--call-graph=dwarf,16384"]
        # Without these, perf copies every binary into the user's home, and takes a second to end.
        sparing = ["--no-buildid", "--no-buildid-cache", "--no-bpf-event"]
        control = ["--delay=-1", f"--control=fd:{orders},{answers}", f"--pid={os.getpid()}"]
        with open(self.log, "wb") as log:
            self.process = subprocess.Popen(
                ["perf", "record", *sampling, *sparing, *control, f"--output={self.data}"],
                pass_fds=[orders, answers],
                stdout=log,
                stderr=log,
            )
        os.close(orders)
        os.close(answers)

    def tell(self, order: str) -> None:
        try:
            os.write(self.orders, f"{order}\n".encode())
            if os.read(self.answers, 16):
                return
        except BrokenPipeError:
            pass
        self.process.wait()
        with open(self.log, errors="replace") as log:
            said = log.read()
        if re.search("paranoid|permission|not permitted", said, re.IGNORECASE):
            raise Failed(
                "this machine forbids perf; set kernel.perf_event_paranoid to 2 or less, "
                "or give the container --cap-add PERFMON"
            )
        raise Failed(f"perf does not work here: {first_line(said)}")

    def finish(self) -> str:
        self.process.send_signal(signal.SIGINT)
        self.process.wait()
        fields = ["--fields=pid,tid,period,ip,sym,dso,srcline", "--inline", "--full-source-path"]
        done = subprocess.run(
            ["perf", "script", f"--input={self.data}", *fields],
            capture_output=True,
            env={**os.environ, "DEBUGINFOD_URLS": ""},  # It would fetch symbols from the network.
        )
        if done.returncode:
            raise Failed(f"perf cannot read its samples: {first_line(done.stderr.decode())}")
        return done.stdout.decode(errors="replace")


def spied_frame(frame: dict[str, Any]) -> RawFrame:
    """py-spy gives a native frame's source, or else its library, as its file."""
    name, file, line = frame["name"], frame.get("file") or "", frame.get("line") or 0
    if line and (file.endswith(".py") or file.startswith("<")):
        return name, file, line
    name = "" if name.startswith("0x") else name
    return (name, "", 0, file) if _LIBRARY.search(file) else (name, file, line, "")


def perf_stacks(script: str, parent: int) -> tuple[Stacks, int]:
    """Read `perf script`. Give the stacks' seconds, and the most threads that one process ran."""
    seconds: dict[tuple[RawFrame, ...], float] = defaultdict(float)
    threads: dict[str, set[str]] = defaultdict(set)
    for text in script.split("\n\n"):
        if not (head := _PERF_SAMPLE.match(text)) or int(head[1]) == parent:
            continue
        threads[head[1]].add(head[2])
        stack: list[RawFrame] = []
        caller = "", ""
        for address, symbol, library, file, line in reversed(_PERF_FRAME.findall(text)):
            # An inlined function is listed without a library, at the address of its caller.
            caller = address, library or (caller[1] if address == caller[0] else "?")
            if caller[1].startswith("[") or _INTERPRETER.search(caller[1]):
                continue  # The kernel's time counts for the call that entered it.
            name, number = "" if symbol == "[unknown]" else symbol, int(line or 0)
            stack.append((name, file if number else "", number, caller[1]))
        seconds[tuple(stack)] += int(head[3]) / 1e9
    stacks = [(list(stack), each) for stack, each in seconds.items()]
    return stacks, max(map(len, threads.values()), default=0)


def first_line(text: str) -> str:
    lines = (each.strip() for each in text.splitlines())
    return next((each for each in lines if each and each != "Error:"), "it said nothing")[:200]
