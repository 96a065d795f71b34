"""Progress lines. Modules log them, and a public function hands them to its caller's callback."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Progress = Callable[[str], None]

# A context variable keeps apart the lines of calls that run at once, in different threads.
_callback: ContextVar[Progress | None] = ContextVar("progress", default=None)


class _CallbackHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if callback := _callback.get():
            prefix = "warning: " if record.levelno >= logging.WARNING else ""
            callback(prefix + record.getMessage())


_logger = logging.getLogger("perfkit")
_logger.addHandler(_CallbackHandler())
_logger.setLevel(logging.INFO)
# asv configures the root logger, which would print each line a second time.
_logger.propagate = False


@contextmanager
def reporting_to(progress: Progress | None) -> Iterator[None]:
    """Give `progress` each line that is logged in the block. None keeps the outer callback."""
    token = _callback.set(progress or _callback.get())
    try:
        yield
    finally:
        _callback.reset(token)
