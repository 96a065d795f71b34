"""Makes sure, inside each benchmark process, that the code imported is the commit under test."""

from __future__ import annotations

import json
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader


class CommitFinder:
    """Finds the project's modules in the commit, ahead of the checkout and any installed copy."""

    def __init__(self, roots: list[str], names: list[str], required: list[str]) -> None:
        self.roots = roots
        self.names = names
        self.required = required

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self.names:
            return None
        spec = PathFinder.find_spec(name, self.roots)
        if spec is None and name in self.required:
            raise ModuleNotFoundError(f"the commit under test has no module {name!r}", name=name)
        return spec


def keep_bytecode_out_of(directory: str) -> None:
    """The suite lies in the user's working tree, where we leave no `__pycache__`."""
    write = SourceFileLoader.set_data

    def set_data(loader: SourceFileLoader, path: str, data: bytes, **options: int) -> None:
        if not path.startswith(directory + os.sep):
            write(loader, path, data, **options)

    SourceFileLoader.set_data = set_data  # type: ignore[method-assign, assignment]


def install(guard: dict[str, list[str]]) -> None:
    unbuilt = guard["roots"]
    sys.path[:0] = unbuilt
    roots = unbuilt or sys.path[:]
    sys.meta_path.insert(0, CommitFinder(roots, guard["names"], guard["names"] if unbuilt else []))
    for directory in guard["read_only"]:
        keep_bytecode_out_of(directory)


if __name__ == "sitecustomize" and "PERFKIT_GUARD" in os.environ:
    install(json.loads(os.environ["PERFKIT_GUARD"]))
