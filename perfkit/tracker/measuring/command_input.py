"""Keeps perfkit's own stdin, so that every run of a command can read it."""

import os
import select
import stat
from pathlib import Path

from perfkit.errors import PerfkitError

MAX_INPUT_BYTES = 4 << 30
_CHUNK_BYTES = 1 << 20
# A pipe that says nothing for this long is idle, as those that CI and ssh leave open are.
_FIRST_WAIT_SECONDS = 1.0
_REDIRECT = "save the input to a file and redirect from that, or add </dev/null"


def has_input(wait: float = _FIRST_WAIT_SECONDS) -> bool:
    """Whether stdin is a file or a pipe that holds data. A terminal is no input."""
    import fcntl
    import termios

    try:
        status = os.fstat(0)
    except OSError:
        return False
    if stat.S_ISREG(status.st_mode):
        return status.st_size > os.lseek(0, 0, os.SEEK_CUR)
    is_pipe = stat.S_ISFIFO(status.st_mode) or stat.S_ISSOCK(status.st_mode)
    is_ready = is_pipe and select.select([0], [], [], wait)[0]
    return bool(is_ready) and any(fcntl.ioctl(0, termios.FIONREAD, bytes(4)))


class CommandInput:
    def __init__(self, file: Path, patience: float) -> None:
        """Copy any input to `file`. A pipe may pause for `patience` seconds before it ends."""
        self.file = file if has_input() else None
        if self.file is None:
            return
        # A file's position is shared with the shell, which may be reading a list from it.
        is_file = stat.S_ISREG(os.fstat(0).st_mode)
        start = os.lseek(0, 0, os.SEEK_CUR) if is_file else 0
        with file.open("wb") as copy:
            while select.select([0], [], [], patience)[0]:
                at = start + copy.tell()
                chunk = os.pread(0, _CHUNK_BYTES, at) if is_file else os.read(0, _CHUNK_BYTES)
                if not chunk:
                    return
                if copy.write(chunk) and copy.tell() > MAX_INPUT_BYTES:
                    raise PerfkitError("stdin holds over 4 GiB; let the command name its input")
        raise PerfkitError(f"stdin gave data, but had not ended after {patience:g} s; {_REDIRECT}")

    def refuse_if_late(self) -> None:
        if self.file is None and has_input(wait=0):
            raise PerfkitError(f"input came on stdin after measuring had begun; {_REDIRECT}")
