"""What a watched job reports of itself, beside the system calls that the tracer logs."""

from __future__ import annotations

import os
import resource
import sys
import time
from contextlib import suppress
from typing import Any


class Watch:
    def __init__(self, earlier: dict[str, Any] | None = None) -> None:
        """`earlier` is the report of a set-up that came before, perhaps in a parent process."""
        self.earlier = earlier or {}
        self.children, self.modules = children_usage(), set(sys.modules)
        self.start_calls()

    def start_calls(self) -> None:
        self.started = time.process_time(), time.thread_time()

    def report(self) -> dict[str, Any]:
        earlier = self.earlier.get
        has_children = children_usage() != self.children or earlier("has_children", False)
        with suppress(ChildProcessError):
            os.waitpid(-1, os.WNOHANG)
            has_children = True
        total, own = time.process_time() - self.started[0], time.thread_time() - self.started[1]
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        return {
            "modules": list(loaded_modules().values()),
            "imported": [
                *earlier("imported", ()),
                *(at for at in list(sys.modules) if at not in self.modules),
            ],
            "has_children": has_children,
            "cpu_seconds": total + earlier("cpu_seconds", 0),
            "other_threads": total - own + earlier("other_threads", 0),
            "peak_bytes": max(peak, earlier("peak_bytes", 0)),
        }


def children_usage() -> tuple[float, ...]:
    return tuple(resource.getrusage(resource.RUSAGE_CHILDREN))


def loaded_modules() -> dict[str, str]:
    """Give the file of each module that has one."""
    files = {}
    for name, module in list(sys.modules.items()):
        with suppress(AttributeError, KeyError):
            # Asking a lazy module for an attribute would load it.
            files[name] = object.__getattribute__(module, "__dict__")["__file__"]
    return {name: file for name, file in files.items() if isinstance(file, str)}
