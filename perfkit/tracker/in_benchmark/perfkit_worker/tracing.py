"""Watches which files a benchmark reads and writes."""

from __future__ import annotations

import hashlib
import importlib.util
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import CodeType, FrameType
from typing import Any

# After one of these, something that we cannot watch may read anything.
_UNWATCHABLE = {
    "subprocess.Popen",
    "os.system",
    "os.exec",
    "os.posix_spawn",
    "os.spawn",
    "os.fork",
    "os.forkpty",
    "socket.connect",
}
_CALL_WATCHING_SECONDS = 0.2
# An import, or a search for plugins, lists folders only to find the files that it then opens.
_FINDERS = ("importlib._bootstrap", "_frozen_importlib", "importlib.metadata", "importlib_metadata")
_PATH_LIBRARIES = {"os", "genericpath", "posixpath", "pathlib", "glob", "importlib"}


class SharedFileError(Exception):
    """The benchmark reads a file that the other side of its pair has overwritten."""


class FileTracer:
    """Tells whether this process touches any of the files that differ between two builds.

    Python's own reads show as audit events, and native code's as a change of access time.
    """

    def __init__(self, files: list[str], folders: list[str]) -> None:
        """The `folders` are those whose lists of files differ."""
        self.files = set(files)
        self.folders = set(folders)
        self.touched = False
        self.called: set[CodeType] = set()
        self.is_paused = False
        self.present = [each for each in files if os.path.isfile(each)]
        self.sees_native_reads = self.access_times_work()
        sys.addaudithook(self.audit)
        for name in ("stat", "lstat", "access"):
            self.watch_function(name)

    def watch_calls(self) -> None:
        """Collect the watched files' functions that run. It is slow, so it soon stops."""
        self.note_accessed()
        end = time.perf_counter() + _CALL_WATCHING_SECONDS

        def profile(frame: FrameType, event: str, _: object) -> None:
            if event == "call" and frame.f_code.co_filename in self.files:
                self.called.add(frame.f_code)
            if time.perf_counter() > end:
                sys.setprofile(None)

        sys.setprofile(profile)

    def note_accessed(self) -> None:
        with self.paused():
            for path in self.present:
                with suppress(OSError):
                    self.touched |= os.stat(path).st_atime_ns != 0

    def report(self) -> dict[str, Any]:
        sys.setprofile(None)
        self.note_accessed()
        with suppress(ChildProcessError):
            os.waitpid(-1, os.WNOHANG)
            self.touched = True  # multiprocessing starts its children without an audit event.
        if self.present and not self.sees_native_reads:
            self.touched |= any(map(is_foreign_extension, list(sys.modules.values())))
        if self.touched:
            self.reset_access_times()
        return {"touched": self.touched, "called": sorted(map(digest, self.called))}

    def audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if self.is_paused or self.touched:
            return
        if event in ("open", "sqlite3.connect", "ctypes.dlopen"):
            self.note(arguments[0], self.files)
        elif event == "import":
            self.note(arguments[1], self.files)
        elif event in ("os.listdir", "os.scandir"):
            caller = sys._getframe(1)
            if not (
                str(caller.f_globals.get("__name__")).startswith(_FINDERS) or is_pytest(caller)
            ):
                self.note(arguments[0] or ".", self.folders)
        elif event in _UNWATCHABLE:
            self.touched = sys._getframe(1).f_globals.get("__package__") != __package__

    def watch_function(self, name: str) -> None:
        """No audit event tells that a file's existence or size was asked for."""
        function = getattr(os, name)

        def watched(path: Any, *args: Any, **options: Any) -> Any:
            if not (self.is_paused or self.touched or is_pytest(sys._getframe(1))):
                self.note(path, self.files)
            return function(path, *args, **options)

        setattr(os, name, watched)
        for support in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            if function in support:
                support.add(watched)

    def note(self, path: Any, watched: set[str]) -> None:
        if isinstance(path, (str, bytes, os.PathLike)):
            with self.paused(), suppress(ValueError):
                real = os.path.realpath(os.fsdecode(path))
                if real.endswith(".pyc"):
                    real = importlib.util.source_from_cache(real)
                self.touched |= real in watched

    def access_times_work(self) -> bool:
        self.reset_access_times()
        readable = [path for path in self.present if os.path.getsize(path)][:1]
        for path in readable:
            with open(path, "rb") as file:
                file.read(1)
        works = all(os.stat(path).st_atime_ns for path in readable)
        self.reset_access_times()
        return works

    def reset_access_times(self) -> None:
        with self.paused():
            for path in self.present:
                with suppress(OSError):
                    os.utime(path, ns=(0, os.stat(path).st_mtime_ns))

    @contextmanager
    def paused(self) -> Iterator[None]:
        was_paused, self.is_paused = self.is_paused, True
        try:
            yield
        finally:
            self.is_paused = was_paused


def is_pytest(frame: FrameType | None) -> bool:
    """Tell whether it is pytest that looks at a path, as it does at all that lie round a test."""
    while frame:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package not in _PATH_LIBRARIES:
            return package in ("_pytest", "pluggy")
        frame = frame.f_back
    return False


def is_foreign_extension(module: object) -> bool:
    path = str(getattr(module, "__dict__", {}).get("__file__"))
    return path.endswith(".so") and "lib-dynload" not in path


def digest(code: CodeType) -> str:
    """Identify a function by what it does, and not by where it stands."""
    constants = [digest(each) if isinstance(each, CodeType) else each for each in code.co_consts]
    text = repr([code.co_name, code.co_code, code.co_names, constants])
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def on_open(note: Callable[[str, bool], None]) -> None:
    """Call `note` with each path that is opened from now on, and whether that is for writing."""

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(arguments[0], int):
            is_writing = bool(arguments[2] & (os.O_WRONLY | os.O_RDWR))
            note(os.path.realpath(os.fsdecode(arguments[0])), is_writing)
        elif event == "os.rename":
            note(os.path.realpath(os.fsdecode(arguments[1])), True)

    sys.addaudithook(audit)


@contextmanager
def written_files() -> Iterator[set[str]]:
    written: set[str] = set()
    on_open(lambda path, is_writing: written.add(path) if is_writing else None)
    yield written


def refuse_reading(paths: list[str]) -> None:
    def check(path: str, is_writing: bool) -> None:
        if path in paths and not is_writing:
            raise SharedFileError(f"both sides' setup_cache write {path}; use a relative path")

    if paths:
        on_open(check)
