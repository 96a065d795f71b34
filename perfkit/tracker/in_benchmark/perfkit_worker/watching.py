"""What a watched job reports of itself, beside the system calls that the tracer logs."""

from __future__ import annotations

import hashlib
import os
import resource
import sys
import time
from contextlib import suppress
from types import CodeType, FrameType
from typing import Any

_CALL_WATCHING_SECONDS = 0.2


class Watch:
    def __init__(self, edited: list[str]) -> None:
        """Collect the functions of the `edited` files that run. It is slow, so it soon stops."""
        self.entered: set[CodeType] = set()
        self.children = children_usage()
        files, end = set(edited), time.perf_counter() + _CALL_WATCHING_SECONDS

        def profile(frame: FrameType, event: str, _: object) -> None:
            if event == "call" and frame.f_code.co_filename in files:
                self.entered.add(frame.f_code)
            if time.perf_counter() > end:
                sys.setprofile(None)

        sys.setprofile(profile if files else None)

    def report(self) -> dict[str, Any]:
        sys.setprofile(None)
        has_children = children_usage() != self.children
        with suppress(ChildProcessError):
            os.waitpid(-1, os.WNOHANG)
            has_children = True
        return {
            "entered": sorted(map(digest, self.entered)),
            "modules": loaded_files(),
            "has_children": has_children,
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


def digest(code: CodeType) -> str:
    """Identify a function by what it does, and not by where it stands."""
    constants = [digest(each) if isinstance(each, CodeType) else each for each in code.co_consts]
    text = repr([code.co_name, code.co_code, code.co_names, constants])
    return hashlib.sha256(text.encode()).hexdigest()[:12]
