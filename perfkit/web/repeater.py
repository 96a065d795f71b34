"""A chore that the server repeats in the background."""

import logging
import threading
import time
from collections.abc import Callable

from perfkit.errors import PerfkitError

_log = logging.getLogger(__name__)


class Repeater:
    def __init__(self, chore: Callable[[], None], rest: Callable[[float], float]) -> None:
        """`rest` gives the seconds to pause, from those that the chore took."""
        self.problem: str | None = None
        """Why the last turn failed, if it did."""
        self._chore = chore
        self._rest = rest

    def start(self, stopping: threading.Event) -> threading.Thread:
        thread = threading.Thread(target=self._repeat, args=(stopping,), daemon=True)
        thread.start()
        return thread

    def _repeat(self, stopping: threading.Event) -> None:
        took = 0.0
        while not stopping.wait(self._rest(took)):
            began = time.monotonic()
            try:
                self._chore()
                self.problem = None
            except Exception as error:  # The next turn may go better, as when a disk is freed.
                if str(error) != self.problem:
                    _log.warning("%s", error, exc_info=not isinstance(error, PerfkitError))
                self.problem = str(error)
            took = time.monotonic() - began
