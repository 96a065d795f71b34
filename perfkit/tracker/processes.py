"""Child processes and scratch files, none of which outlives this process."""

import logging
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from perfkit.tracker.git import environment_outside_git
from perfkit.tracker.in_benchmark import SUPERVISOR
from perfkit.tracker.secrets import OWN_SECRETS, masked

log = logging.getLogger(__name__)

SUPERVISED = (sys.executable, "-I", "-S", str(SUPERVISOR))
SECONDS_BETWEEN_REPORTS = 5.0
_OUTPUT_TAIL_BYTES = 1 << 16
# This finds a Python exception, a compiler's error, or pip's or uv's reason, and not their advice.
_ERROR_LINE = re.compile(
    r"^[\w.]+(Error|Exception)\b|:\d+: (fatal )?error: |^ERROR: (No matching|Cannot install)"
    r"|^cause: (?!The build backend|Call to)"
)
_PLACE = re.compile(r'File "(.+)", line (\d+)')


class ProcessError(Exception):
    """A child failed, crashed or hung. The message is one line."""

    def __init__(self, message: str, output: str = "") -> None:
        super().__init__(masked(message))
        self.output = masked(output)


class Process:
    """A running command. Closing it ends the command and every process that it started."""

    def __init__(
        self,
        command: Sequence[str | Path],
        variables: Mapping[str, str],
        directory: Path,
        pass_fds: Sequence[int] = (),
    ) -> None:
        self._supervisor = subprocess.Popen(
            [*SUPERVISED, *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=pass_fds,
            env=variables,
            cwd=directory,
            start_new_session=True,
        )
        self._tail = b""
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    @property
    def output(self) -> str:
        """The end of stdout and stderr. No more is kept, since a child may print without end."""
        return self._tail.decode(errors="replace")

    def wait(self, timeout: float | None = None) -> int | None:
        """Return the exit status, which is negative for a signal, or None on a time-out."""
        self._reader.join(timeout)
        if self._reader.is_alive():
            return None
        status = self._supervisor.wait()
        return 128 - status if 128 < status < 128 + signal.NSIG else status

    def error(self, status: int) -> ProcessError:
        """End the process, and describe the failure that gave this status."""
        self.close()
        if status < 0:
            return ProcessError(f"killed by a signal ({signal.strsignal(-status)})", self.output)
        return ProcessError(error_line(self.output) or f"exited with status {status}", self.output)

    def close(self) -> None:
        assert self._supervisor.stdin
        self._supervisor.stdin.close()
        self._supervisor.wait()
        self._reader.join(1)

    def _read(self) -> None:
        assert self._supervisor.stdout
        with self._supervisor.stdout as stream:
            while chunk := os.read(stream.fileno(), _OUTPUT_TAIL_BYTES):
                self._tail = (self._tail + chunk)[-_OUTPUT_TAIL_BYTES:]


def run(
    command: Sequence[str | Path],
    variables: Mapping[str, str],
    directory: Path,
    *,
    timeout: float,
    activity: str,
    statuses: Collection[int] | None = (0,),
) -> str:
    """Run a command and return the end of its output. `statuses` of None allows any status."""
    started = time.monotonic()
    with closing(Process(command, variables, directory)) as process:
        while (status := process.wait(min(SECONDS_BETWEEN_REPORTS, timeout))) is None:
            if (seconds := time.monotonic() - started) >= timeout:
                raise ProcessError(f"timed out after {timeout:g} s", process.output)
            latest = masked(process.output.strip().rpartition("\n")[2].strip())[:80]
            log.info("  still %s (%.0f s)%s", activity, seconds, latest and f": {latest}")
        if statuses is not None and status not in statuses:
            raise process.error(status)
    return process.output


def error_line(output: str) -> str:
    """Pick the line of a traceback or a build log that best says what went wrong."""
    lines = [line.strip() for line in masked(output).strip().splitlines()] or [""]
    chosen = ([line for line in lines if _ERROR_LINE.search(line)] or lines)[-1][:300]
    # Unlike other errors, this one says nothing without its place.
    if chosen.startswith("SyntaxError") and (places := _PLACE.findall(output)):
        path, line = places[-1]
        return f"{chosen} ({Path(path).name}, line {line})"
    return chosen


@contextmanager
def scratch_directory() -> Iterator[Path]:
    """Make a temporary directory that is removed even after a SIGKILL."""
    path = Path(tempfile.mkdtemp(prefix="perfkit-")).resolve()
    with subprocess.Popen(
        [*SUPERVISED, "--remove", path], stdin=subprocess.PIPE, start_new_session=True
    ) as cleaner:
        try:
            yield path
        finally:
            shutil.rmtree(path, ignore_errors=True)
            cleaner.kill()


def child_variables(scratch: Path) -> dict[str, str]:
    """The environment for builds and benchmarks, whose temporary files go to `scratch`."""
    variables = {
        name: text for name, text in environment_outside_git().items() if name not in OWN_SECRETS
    }
    return variables | {"TMPDIR": str(scratch)}
