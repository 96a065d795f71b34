"""Imports early, and once for many traces, the libraries that benchmarks import only as they run.

The project must not be able to tell. If it might, the mark `probe/early` voids the trace.
"""

from __future__ import annotations

import importlib
import sys
import types
from collections import UserDict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from .marks import mark
from .watching import loaded_modules


def void_trace() -> None:
    mark("probe/early")


def libraries_among(names: Iterable[str], own: tuple[str, ...]) -> list[str]:
    """Leave out the modules that lie in the folders `own`, and the rest of their packages."""
    files = loaded_modules()
    ours = {name.partition(".")[0] for name, file in files.items() if file.startswith(own)}
    return [name for name in names if name in files and name.partition(".")[0] not in ours]


def import_early(names: list[str], own: tuple[str, ...]) -> None:
    modules, before = sys.modules, set(sys.modules)
    for name in names:
        with suppress(Exception):
            importlib.import_module(name)
    early = modules.keys() - before

    class WatchedModules(UserDict):  # type: ignore[type-arg]
        def __contains__(self, name: object) -> bool:
            if name in early:
                void_trace()
            return name in modules

        def __getitem__(self, name: str) -> Any:
            self.__contains__(name)
            return modules[name]

        def __iter__(self) -> Iterator[str]:
            void_trace()
            return iter(modules)

    watched = WatchedModules()
    watched.data = modules

    def get(_: Any) -> Any:
        return watched if sys._getframe(1).f_code.co_filename.startswith(own) else modules

    sys.__class__ = type("module", (types.ModuleType,), {"modules": property(get)})
