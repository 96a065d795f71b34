"""Runs a function in a new process, where an engine may crash or hang without ending ours.

A fork would not do: an engine's threads do not survive one, and the child would wait for them.
"""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO, TypeVar

from perfkit.errors import PerfkitError
from perfkit.shipped.commit_files import SUITE_IN_COMMIT

T = TypeVar("T")
DEFAULT_SECONDS = 1800
# The child finds modules where we do, even perfkit where that is only lent to a suite.
_START = """
import pickle, sys, types
with open(sys.argv[1], "rb") as request:
    sys.path[:], packages = pickle.load(request)
    for name, folders in packages.items():
        sys.modules[name] = types.ModuleType(name)
        sys.modules[name].__path__ = folders
    from perfkit.shipped.children import answer
    answer(request)
"""


class Crash(PerfkitError):
    """The child died, or did not end. The message says only how."""


def in_child(work: Callable[[], T], seconds: int = DEFAULT_SECONDS) -> T:
    """Return what `work` returns in a new process, or raise what it raises. It must pickle."""
    lent = [name for name in ("perfkit", SUITE_IN_COMMIT) if name in sys.modules]
    packages = {name: list(sys.modules[name].__path__) for name in lent}
    with tempfile.TemporaryDirectory() as folder:
        request, reply = Path(folder, "request"), Path(folder, "reply")
        request.write_bytes(
            pickle.dumps((sys.path, packages)) + pickle.dumps((work, seconds, reply))
        )
        silent = subprocess.DEVNULL
        command = [sys.executable, "-c", _START, str(request)]
        status = subprocess.call(command, stdin=silent, stdout=silent, stderr=silent)
        if status == -signal.SIGALRM:
            raise Crash(f"no answer in {seconds} s")
        if status or not reply.exists():
            raise Crash(signal.strsignal(-status) if status < 0 else f"exit status {status}")
        result: T
        result, error = pickle.loads(reply.read_bytes())
    if error:
        raise error
    return result


def answer(request: BinaryIO) -> None:
    """This is the child's side. It keeps its own time, so that it ends even if we are killed."""
    work, seconds, reply = pickle.load(request)
    signal.alarm(seconds)
    outcome: tuple[object, Exception | None]
    try:
        outcome = work(), None
    except (PerfkitError, MemoryError, OSError) as error:
        outcome = None, error
    except Exception as error:  # A library's own exception may not survive pickling.
        outcome = None, RuntimeError(f"{type(error).__name__}: {error}")
    reply.write_bytes(pickle.dumps(outcome))
    os._exit(0)  # Some engines crash as they unload.
