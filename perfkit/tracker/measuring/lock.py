"""One measurement of a project at a time: two would disturb each other, and share checkouts."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from perfkit.files import ignored_directory
from perfkit.tracker.project import Project
from perfkit.tracker.storage.store import store_path


@contextmanager
def measuring_lock(project: Project, progress: Callable[[str], None]) -> Iterator[None]:
    lock = FileLock(ignored_directory(store_path(project.results_dir).parent) / "measuring.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        progress("another perfkit is measuring this project; waiting for it to end")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
