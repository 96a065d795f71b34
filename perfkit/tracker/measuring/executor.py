"""The executor: what runs tasks, on this machine or on a fleet."""

from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import AbstractContextManager
from typing import Protocol, TypeVar

from perfkit.tracker.builds.builder import BuildOptions
from perfkit.tracker.builds.revision import Unmeasurable
from perfkit.tracker.builds.staging import StagingRepository
from perfkit.tracker.measuring.tasks import Task
from perfkit.tracker.project import Project

K = TypeVar("K")
R = TypeVar("R")


class Executor(Protocol):
    @property
    def capacity(self) -> int:
        """How many tasks can run at once. It is at least 1."""

    def submit(self, task: Task[R]) -> Future[R]:
        """Start a task. Its future raises `Unmeasurable` where a revision is at fault."""


OpenExecutor = Callable[
    [Project, StagingRepository, BuildOptions], AbstractContextManager[Executor]
]


def finished(compute: Callable[[], R]) -> Future[R]:
    """Compute a result now, for an executor that runs one task at a time."""
    future: Future[R] = Future()
    try:
        future.set_result(compute())
    except Unmeasurable as error:
        future.set_exception(error)
    return future


def completed(
    executor: Executor, take: Callable[[], tuple[K, Task[R]] | None], at_once: int = 1
) -> Iterator[tuple[K, Future[R]]]:
    """Keep the executor busy with the tasks that `take` gives, and yield each as it ends.

    `take` is asked again after each result, so its choice may depend on the results so far.
    `at_once` may raise the executor's capacity.
    """
    running: dict[Future[R], K] = {}
    while True:
        while len(running) < max(executor.capacity, at_once) and (taken := take()):
            running[future := executor.submit(taken[1])] = taken[0]
            if future.done():
                break
        if not running:
            return
        ended = wait(running, return_when=FIRST_COMPLETED).done
        for future in [each for each in running if each in ended]:
            yield running.pop(future), future
