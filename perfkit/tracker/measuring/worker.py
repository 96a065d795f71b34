"""The tracker's end of a worker process, which runs jobs in a build's own Python."""

import errno
import json
import os
import shutil
import socket
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from perfkit.tracker.builds.revision import Build, Unmeasurable
from perfkit.tracker.footprints.footprint import TraceLog
from perfkit.tracker.in_benchmark import TRACER
from perfkit.tracker.processes import Process
from perfkit.tracker.secrets import masked
from perfkit.tracker.settings import Settings

# An existing Python may lack these, and then borrows perfkit's own.
_LENT_LIBRARIES = ("asv_runner", "pympler")
_LEAST_FREE_BYTES = 16 << 20
_EXIT_SECONDS = 5.0


class Stage(NamedTuple):
    """Work that leads up to a job. Jobs with equal stages start in forks of one process."""

    name: str
    key: object = None


class WorkerProcess:
    """Every failure closes it, and is raised as `Unmeasurable`."""

    def __init__(
        self,
        build: Build,
        settings: Settings,
        variables: Mapping[str, str],
        launcher: Sequence[str],
        is_watched: bool,
    ) -> None:
        self._build = build
        self.held: list[Stage] = []
        """The stages that its processes hold for further jobs, outermost first."""
        self.is_busy = False
        self._stages: list[Stage] = []
        self.trace: TraceLog | None = None
        if is_watched:
            descriptor, log = tempfile.mkstemp(dir=build.scratch)
            os.close(descriptor)
            self.trace = TraceLog(Path(log), settings.command)
            launcher = [sys.executable, "-I", "-S", str(TRACER), log]
            variables = {**variables, "PERFKIT_WATCHED": "1"}
        self._socket, theirs = socket.socketpair()
        self._replies = self._socket.makefile("rb")
        arguments = [
            str(theirs.fileno()),
            settings.harness,
            str(build.suite),
            str(_lend_libraries(build)),
        ]
        with theirs:
            self._process = Process(
                [*launcher, build.python, "-m", "perfkit_worker", *arguments],
                variables,
                build.scratch,
                pass_fds=[theirs.fileno()],
            )

    @property
    def closed(self) -> bool:
        return self._replies.closed

    @property
    def is_set_up(self) -> bool:
        return any(each.name == "setup" for each in self.held)

    def send(self, **message: Any) -> None:
        try:
            self._socket.sendall(json.dumps(message).encode() + b"\n")
        except ConnectionError:
            self._fail(None)

    def receive(self, timeout: float) -> dict[str, Any]:
        """Wait for the job's next message. The job has ended after one that holds `result`."""
        message = self._read(timeout)
        if "exited" in message:
            self._fail(message["exited"])
        if "result" in message:
            self.held, self.is_busy = self._stages[: message["held"]], False
            self._read(timeout) if self.held else self.close()
        if message.get("skipped"):
            raise Unmeasurable(self._build.revision, "skip", "skips itself")
        if reason := message.get("failed"):
            self._raise_if_disk_is_full(reason)
            raise Unmeasurable(self._build.revision, "run", masked(reason))
        return message

    def keep(self, stages: Sequence[Stage]) -> None:
        """End the processes that hold anything but the first of these stages."""
        while self.held != [*stages[: len(self.held)]]:
            self.held.pop()
            if not self.held:
                self.close()
            else:
                self.send()
                self._read(_EXIT_SECONDS * 10)

    def start(self, job: str, stages: Sequence[Stage], directory: Path, **arguments: Any) -> None:
        self._stages, self.is_busy = [*stages], True
        self.send(job=job, stages=stages, directory=str(directory), arguments=arguments)

    def close(self) -> None:
        self.held = []
        self._process.close()
        self._replies.close()
        self._socket.close()

    def _read(self, timeout: float) -> dict[str, Any]:
        self._socket.settimeout(timeout)
        try:
            line = self._replies.readline()
        except TimeoutError:
            self.close()
            reason = f"timed out after {timeout:g} s"
            raise Unmeasurable(self._build.revision, "run", reason) from None
        except ConnectionError:
            line = b""
        return dict(json.loads(line)) if line else self._fail(None)

    def _fail(self, status: int | None) -> NoReturn:
        error = self._process.error(status or self._process.wait(_EXIT_SECONDS) or 0)
        self.close()
        self._raise_if_disk_is_full(error.output)
        raise Unmeasurable(self._build.revision, "run", str(error)) from None

    def _raise_if_disk_is_full(self, output: str) -> None:
        """A full disk is not the commit's fault, but a benchmark that writes to /dev/full is."""
        if os.strerror(errno.ENOSPC) in output:
            for directory in (self._build.directory, self._build.scratch):
                if shutil.disk_usage(directory).free < _LEAST_FREE_BYTES:
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def _lend_libraries(build: Build) -> Path:
    directory = build.scratch / "libraries"
    directory.mkdir(exist_ok=True)
    for spec in filter(None, map(find_spec, _LENT_LIBRARIES)):
        with suppress(FileExistsError):
            (directory / spec.name).symlink_to(Path(str(spec.origin)).parent)
    return directory
