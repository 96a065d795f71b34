"""Atomic writes, and the folders that perfkit keeps for itself."""

import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from perfkit.errors import PerfkitError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path`, whole, if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        yield scratch
        os.replace(scratch, path)
    except OSError as error:
        if error.filename == str(scratch):  # That name would mean nothing to the user.
            error.filename = str(path)
        raise
    finally:
        scratch.unlink(missing_ok=True)


def write_atomically(path: Path, content: str | bytes, *, durable: bool = False) -> None:
    """Write a whole file or none of it. `durable` also survives a power cut, at a cost in time."""
    with replacing(path) as scratch, scratch.open("wb") as stream:
        stream.write(content.encode() if isinstance(content, str) else content)
        if durable:
            stream.flush()
            os.fsync(stream.fileno())


def output_path(given: str | Path, *, sparing: Iterable[str | Path | None] = ()) -> Path:
    """A file that the user asked for, refused before any work if it would fail or do harm."""
    path = Path(given).expanduser()
    if path.exists() and not path.is_file():
        raise PerfkitError(f"cannot write {path}, which is not a plain file; give a file's name")
    if not can_write(folder := path.absolute().parent):
        raise PerfkitError(f"cannot write {path}: {folder} is no writable folder; check the path")
    if os.path.realpath(path) in (os.path.realpath(os.path.expanduser(f)) for f in sparing if f):
        raise PerfkitError(f"writing {path} would replace a file in use here; give another name")
    return path


def cache_dir() -> Path:
    """Where perfkit keeps what it can make again, outside any project."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "perfkit")
    return Path(os.path.expanduser(os.environ.get("PERFKIT_CACHE") or usual)).resolve()


def can_write(path: Path) -> bool:
    """Whether the path, or else the nearest folder above it that exists, takes new files."""
    folder = next(each for each in (path, *path.absolute().parents) if os.path.exists(each))
    return folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)


def ignored_directory(path: Path) -> Path:
    """Make a directory that `git status` does not show, wherever it lies."""
    if not (path / ".gitignore").exists():
        write_atomically(path / ".gitignore", "*\n")
    return path
