"""Keeps a native library's logs off the terminal, and turns its failures into one line."""

import ctypes
import os
import re
import sys
import tempfile
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType

from perfkit.errors import PerfkitError

_LONGEST_CAUSE = 300
# File descriptors belong to the whole process.
_REDIRECTING = threading.RLock()


class EngineFailure(PerfkitError):
    """An engine's library raised an error."""


@contextmanager
def captured_output() -> Iterator[Callable[[], str]]:
    """Collect all that the process prints. Each call of the result gives what is new."""

    def flush() -> None:
        sys.stdout.flush()
        sys.stderr.flush()
        ctypes.CDLL(None).fflush(None)

    with _REDIRECTING, tempfile.TemporaryFile() as log:
        position = 0

        def read() -> str:
            nonlocal position
            flush()
            text = os.pread(log.fileno(), os.fstat(log.fileno()).st_size - position, position)
            position += len(text)
            return text.decode(errors="replace")

        flush()
        originals = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
        try:
            for descriptor in originals:
                os.dup2(log.fileno(), descriptor)
            yield read
        finally:
            flush()
            for descriptor, original in originals.items():
                os.dup2(original, descriptor)
                os.close(original)


@contextmanager
def calling(
    library: str, task: str, remedy: str = "try another release of it, or another engine"
) -> Iterator[Callable[[], str]]:
    """Capture the output, and turn whatever the library raises into a `PerfkitError`."""
    try:
        with captured_output() as read, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield read
    except (PerfkitError, MemoryError):
        raise
    except Exception as error:
        raise EngineFailure(f"{library} failed to {task}: {_cause(error)}; {remedy}") from error


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an extra's library. The variables that it sets must not reach child processes."""
    environment = dict(os.environ)
    with calling(module, "load"):
        try:
            return import_module(module)
        except ModuleNotFoundError as error:
            if error.name != module:
                raise
            raise PerfkitError(
                f"{module} is not installed; run `pip install '.[{extra}]'` in a clone of perfkit, "
                "or for a suite add the engine to the matrix in asv.conf.json"
            ) from None
        finally:
            for name in os.environ.keys() - environment.keys():
                del os.environ[name]


def _cause(error: Exception) -> str:
    """Paddle marks the line that matters with "(Kind)". OpenVINO puts it after its call sites."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    marked = [line for line in lines if re.match(r"(\w+: )?\(\w+\) |\w+Error: ", line)]
    telling = [line for line in lines if not re.match(r"Exception from |Check '", line)]
    cause = (marked or telling or [type(error).__name__])[0]
    return re.sub(r"\s*\(at /\S+\)", "", cause)[:_LONGEST_CAUSE].rstrip(". ")
