"""Ties child processes and scratch files to the life of this process."""

import subprocess
import sys
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from perfkit.tracker.git import environment_outside_git
from perfkit.tracker.measuring import watchdog

QUEUE_VARIABLE = "PERFKIT_QUEUE"


@dataclass(frozen=True)
class Tether:
    scratch: Path
    variables: dict[str, str]
    """The environment to give to every child."""

    def new_directory(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))


@contextmanager
def tethered() -> Iterator[Tether]:
    mark = uuid.uuid4().hex
    scratch = Path(tempfile.mkdtemp(prefix="perfkit-"))
    variables = environment_outside_git()
    variables.pop(QUEUE_VARIABLE, None)  # It may hold a password, which no commit should see.
    owners = variables.get(watchdog.MARK_VARIABLE, "")
    # With TMPDIR, what asv and pip leave behind when they are killed goes with the scratch files.
    variables |= {watchdog.MARK_VARIABLE: f"{owners} {mark}", "TMPDIR": str(scratch)}
    command = [sys.executable, "-P", watchdog.__file__, mark, str(scratch)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True):
        yield Tether(scratch, variables)
