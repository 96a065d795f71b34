"""Does what a request asks, on the same workbench as a command without a queue."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from perfkit.errors import PerfkitError
from perfkit.fleet import messages
from perfkit.fleet.clone import Clone
from perfkit.fleet.connection import Server
from perfkit.fleet.messages import Answer, Done, NoValue, Request, Task
from perfkit.tracker.measuring.side import Unmeasurable
from perfkit.tracker.measuring.suite_run import run_suite
from perfkit.tracker.measuring.workbench import Workbench, open_workbench


class Workshop:
    """Keeps the workbench, with its builds, open while one command's requests keep coming."""

    def __init__(self, server: Server, directory: Path, progress: Callable[[str], None]) -> None:
        self._server = server
        self._directory = directory
        self._progress = progress
        self._open = ExitStack()
        self._workbench: Workbench | None = None
        self._run = ""

    def answer(self, request: Request) -> Answer:
        try:
            return self._answer(request)
        except Unmeasurable as error:
            return NoValue(**vars(error))
        except BaseException:
            self.close()  # It may have been left in mid-job.
            raise

    def close(self) -> None:
        self._workbench = None
        self._open.close()

    def _answer(self, request: Request) -> Answer:
        if request.run != self._run:
            self.close()
            self._run = request.run
        clone = Clone(self._directory, request.site)
        if request.delivery:
            clone.receive(self._server, request.delivery)
        if lacks := clone.lacks(set(request.task.commits)):
            self._progress("  asking for what the clone lacks")
            return lacks
        if self._workbench is None:
            project, no_build = clone.check_out(), request.site.no_build
            opened = open_workbench(project, no_build=no_build, progress=self._progress)
            self._workbench = self._open.enter_context(opened)
        return Done(value=_do(self._workbench, request.task))


def _do(workbench: Workbench, task: Task) -> Any:
    if isinstance(task, messages.ListEnvironments):
        return workbench.environments
    if task.environment not in workbench.environments:
        raise PerfkitError(
            f"this worker has {', '.join(workbench.environments)} and not {task.environment}; "
            "give every worker of a kind the same Python"
        )
    workbench.use_environment(task.environment)
    match task:
        case messages.NameResults():
            return [
                Path(each).name for each in workbench.result_files(task.machine, task.of).values()
            ]
        case messages.Discover():
            return workbench.listing(task.commit, beside=task.beside)
        case messages.MeasurePair():
            return workbench.pair(task.before, task.after, task.benchmark)
        case messages.Describe():
            return workbench.describe(task.commit, task.benchmark, beside=task.beside)
        case messages.RunSuite():
            return run_suite(workbench, task)
