"""Refuses a command that would measure the same program at every commit."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from .adapter import Failed

_REMEDY = "name the program by a relative path, and build it inside the checkout"
_PROGRAM_STARTS = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")


def refuse_working_tree_programs(command: str, tree: str, checkout: str) -> None:
    """A script there may drive every commit, but a program that the commit builds may not."""
    with suppress(ValueError):
        for word in shlex.split(command) if tree else ():
            path = os.path.expanduser(os.path.expandvars(word))
            real = os.path.realpath(path)
            if not (os.path.isabs(path) and real.startswith(tree + os.sep)):
                continue
            if os.path.isfile(checkout + real[len(tree) :]) and is_compiled(real):
                raise Failed(f"{word} is the working tree's program, not the commit's: {_REMEDY}")


@contextmanager
def reading_the_checkout(checkout: str) -> Iterator[None]:
    """Fail unless a file of the checkout is read, where access times can tell."""
    probe = os.path.join(checkout, ".git", "HEAD")
    paths = [*files_in(checkout)]
    for path in (probe, *paths):
        with suppress(OSError):
            os.utime(path, ns=(0, os.lstat(path).st_mtime_ns), follow_symlinks=False)
    with open(probe, "rb") as file:
        file.read()
    yield
    if was_read(probe) and not any(map(was_read, paths)):
        raise Failed(f"the command reads no file of the commit's checkout: {_REMEDY}")


def files_in(checkout: str) -> Iterator[str]:
    for folder, folders, files in os.walk(checkout):
        folders[:] = [name for name in folders if name != ".git"]
        links = [name for name in folders if os.path.islink(os.path.join(folder, name))]
        yield from (os.path.join(folder, name) for name in (*files, *links))


def was_read(path: str) -> bool:
    return not os.path.lexists(path) or os.lstat(path).st_atime_ns != 0


def is_compiled(path: str) -> bool:
    with suppress(OSError), open(path, "rb") as file:
        return file.read(4) in _PROGRAM_STARTS
    return False
