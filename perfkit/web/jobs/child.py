"""The process that bisects for the server. It stops when its stdin closes, as on a kill -9."""

import os
import signal
import sys
import threading
import time
from pathlib import Path

from pydantic import BaseModel

from perfkit.errors import PerfkitError
from perfkit.tracker.storage.records import Bisection
from perfkit.web.jobs.queue import Task

_GRACE_SECONDS = 10


class Order(BaseModel):
    task: Task
    config: Path
    no_build: bool
    machine: str | None
    """Whose workers measure, if $PERFKIT_QUEUE names a queue."""


class News(BaseModel, ser_json_inf_nan="constants"):
    """One line of stdout."""

    progress: str = ""
    problem: str | None = None
    result: Bisection | None = None


def main() -> None:
    # Private copies, so that no library or subprocess can read the one or write into the other.
    lifeline, channel = os.dup(0), os.fdopen(os.dup(1), "w", buffering=1, encoding="utf-8")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    # A server started in the background hands down an ignored SIGINT.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=_stop_when_closed, args=(lifeline,), daemon=True).start()

    def tell(news: News) -> None:
        print(news.model_dump_json(), file=channel)

    from perfkit import api

    order = Order.model_validate_json(sys.argv[1])
    try:
        result = api.bisect(
            order.task.good,
            order.task.bad,
            config=order.config,
            bench=order.task.benchmark and api.exact_pattern(order.task.benchmark),
            budget=order.task.budget,
            no_build=order.no_build,
            machine=order.machine,
            progress=lambda line: tell(News(progress=line)),
        )
    except PerfkitError as error:
        tell(News(problem=str(error)))
    else:
        tell(News(result=result))


def _stop_when_closed(lifeline: int) -> None:
    os.read(lifeline, 1)
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(_GRACE_SECONDS)
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    try:
        main()
    except (KeyboardInterrupt, BrokenPipeError):
        sys.exit(1)
