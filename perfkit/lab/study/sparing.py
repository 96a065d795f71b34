"""Keeps a command from writing over any file that its model was made from."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from perfkit.files import output_path

_RECORDINGS: list[list[str | Path]] = []


@contextmanager
def sparing_reads(*outputs: Path | None) -> Iterator[list[str | Path]]:
    """Refuse outputs that the block reads. Add to the list what only a native library reads.

    A model names its own files, and a torch module's function may open any, so they are observed.
    """
    _listen()
    read: list[str | Path] = []
    _RECORDINGS.append(read)
    try:
        yield read
    finally:
        _RECORDINGS[:] = [each for each in _RECORDINGS if each is not read]
    # Python may have read a module's bytecode, and not its source.
    sources = [
        getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values())
    ]
    for path in outputs:
        if path and path.exists():
            output_path(path, sparing=[*read, *(each for each in sources if isinstance(each, str))])


@cache
def _listen() -> None:
    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if _RECORDINGS and event == "open" and not isinstance(arguments[0], int):
            for read in _RECORDINGS:
                read.append(os.path.abspath(os.fsdecode(arguments[0])))

    sys.addaudithook(note)
