"""A child process that answers lines of JSON with lines of JSON."""

import errno
import json
import os
import re
import signal
import socket
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

_OUTPUT_TAIL_BYTES = 4000
# A Python exception, a compiler's error or a time-out, and not pip's words that follow them.
_TELLING_LINE = re.compile(r"^[\w.]+(Error|Exception)\b|:\d+: (fatal )?error: |timed out")
_PLACE = re.compile(r'File "(.+)", line (\d+)')


class ChildError(Exception):
    """The child failed, crashed or hung. The message is one line."""


class Channel:
    def __init__(
        self,
        program: Sequence[str],
        arguments: Sequence[str],
        variables: Mapping[str, str],
        directory: Path,
    ) -> None:
        """Start `program`, with the socket's descriptor ahead of its other arguments."""
        self._socket, theirs = socket.socketpair()
        self._replies = self._socket.makefile("rb")
        self._output = tempfile.TemporaryFile("a+b")  # noqa: SIM115 (closed with the channel)
        with theirs:
            self._process = subprocess.Popen(
                [*program, str(theirs.fileno()), *arguments],
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                pass_fds=[theirs.fileno()],
                env=variables,
                cwd=directory,
                start_new_session=True,
            )

    @property
    def closed(self) -> bool:
        return self._output.closed

    def send(self, **message: Any) -> None:
        try:
            self._socket.sendall(json.dumps(message).encode() + b"\n")
        except ConnectionError:
            self.fail(self._process.wait())

    def receive(self, timeout: float | None) -> dict[str, Any]:
        self._socket.settimeout(timeout)
        try:
            line = self._replies.readline()
        except TimeoutError:
            self.close()
            raise ChildError(f"timed out after {timeout:g} s") from None
        except ConnectionError:
            line = b""
        if not line:
            self.fail(self._process.wait())
        return dict(json.loads(line))

    def fail(self, status: int) -> NoReturn:
        self._output.seek(max(self._output.seek(0, os.SEEK_END) - _OUTPUT_TAIL_BYTES, 0))
        output = self._output.read().decode(errors="replace")
        self.close()
        check_for_full_disk(output)
        if status < 0:
            raise ChildError(f"killed by a signal ({signal.strsignal(-status)})")
        raise ChildError(last_words(output) or f"exited with status {status}")

    def close(self) -> None:
        if self.closed:
            return
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        for resource in (self._replies, self._socket, self._output):
            resource.close()


def last_words(output: str) -> str:
    """The line of a traceback or a build log that best says what went wrong."""
    lines = [line.strip() for line in output.strip().splitlines()] or [""]
    telling = [line for line in lines if _TELLING_LINE.search(line)]
    words = (telling or lines)[-1][:300]
    # Unlike other errors, this one says nothing without its place.
    if words.startswith("SyntaxError") and (places := _PLACE.findall(output)):
        path, line = places[-1]
        return f"{words} ({Path(path).name}, line {line})"
    return words


def check_for_full_disk(output: str) -> None:
    """A full disk is not the commit's fault, and must not be recorded against it."""
    if os.strerror(errno.ENOSPC) in output:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
