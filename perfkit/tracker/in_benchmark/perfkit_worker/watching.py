"""What a watched job reports of itself, beside the system calls that the tracer logs."""

from __future__ import annotations

import os
import resource
import sys
import time
from contextlib import suppress
from typing import Any


class Watch:
    def __init__(self) -> None:
        self.children = children_usage()
        self.start_calls()

    def start_calls(self) -> None:
        self.started = time.process_time(), time.thread_time()

    def report(self) -> dict[str, Any]:
        has_children = children_usage() != self.children
        with suppress(ChildProcessError):
            os.waitpid(-1, os.WNOHANG)
            has_children = True
        total, own = time.process_time() - self.started[0], time.thread_time() - self.started[1]
        return {
            "modules": loaded_files(),
            "has_children": has_children,
            "other_threads": (total - own) / max(total, 1e-9),
            "peak_bytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024,
        }


def children_usage() -> tuple[float, ...]:
    return tuple(resource.getrusage(resource.RUSAGE_CHILDREN))


def loaded_files() -> list[str]:
    files = []
    for module in list(sys.modules.values()):
        with suppress(AttributeError, KeyError):
            # Asking a lazy module for an attribute would load it.
            files.append(object.__getattribute__(module, "__dict__")["__file__"])
    return [each for each in files if isinstance(each, str)]
