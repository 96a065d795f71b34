"""Tells the tracer what a system call is for, by probing a path that it knows."""

from __future__ import annotations

import os
from typing import Any

IS_WATCHED = "PERFKIT_WATCHED" in os.environ


def mark(word: str) -> None:
    if IS_WATCHED:
        os.access(f"/.perfkit-marks/{word}", os.F_OK)


def mark_searches(owner: Any, name: str) -> None:
    """Mark a function that lists a folder only to find the files which it then opens.

    Its listings are no part of a footprint, or any new file in a package would be a change to all.
    """
    if IS_WATCHED and (search := getattr(owner, name, None)):

        def marked(*args: Any, **options: Any) -> Any:
            mark("search")
            return search(*args, **options)

        setattr(owner, name, marked)
