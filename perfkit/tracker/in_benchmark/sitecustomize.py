"""The import guard: it makes sure that a benchmark process imports the commit under test."""

from __future__ import annotations

import importlib
import json
import os
import sys
from importlib.machinery import FileFinder, ModuleSpec, PathFinder
from typing import Any


class CommitFinder:
    """Finds the project's modules in the commit, and never in the working tree or another copy."""

    def __init__(self, guard: dict[str, Any]) -> None:
        self.built = guard["built"]
        self.roots = guard["roots"]
        self.names = set(guard["names"])
        self.own = guard.get("own", {})
        self.working_tree = guard["working_tree"]
        self.checkout = guard["checkout"]
        self.exempt = tuple(each + os.sep for each in guard["exempt"])
        self.real_paths: dict[str, str] = {}

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name in self.names:
            parents = name.split(".")[:-1]
            spec = PathFinder.find_spec(name, [os.path.join(at, *parents) for at in self.roots])
            if not self.built:
                return spec or missing(name)
            if spec and spec.origin:
                return self.from_commit(spec)
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)):
                return self.from_commit(self.unless_shared(spec))
        return None

    def unless_shared(self, spec: ModuleSpec) -> ModuleSpec:
        """Replace a copy that is installed outside the build with the commit's source."""
        origin = spec.origin or ""
        is_shared = "-packages" + os.sep in origin and not origin.startswith(self.exempt)
        if is_shared and spec.name in self.own:
            return PathFinder.find_spec(spec.name, [self.own[spec.name]]) or missing(spec.name)
        return spec

    def from_commit(self, spec: ModuleSpec) -> ModuleSpec:
        """Replace a module of the working tree with the commit's file at the same place."""
        if not (self.working_tree and spec.has_location and spec.origin):
            return spec
        folder, file = os.path.split(spec.origin)
        if folder not in self.real_paths:
            self.real_paths[folder] = os.path.realpath(folder)
        origin = os.path.join(self.real_paths[folder], file)
        if origin.startswith(self.exempt):
            origin = os.path.realpath(origin)  # The suite's neighbours are links to the tree.
        is_installed = "-packages" + os.sep in origin or origin.startswith(sys.base_prefix + "/lib")
        in_tree = origin.startswith(self.working_tree + os.sep)
        if not in_tree or is_installed or origin.startswith(self.exempt):
            return spec
        folder = os.path.dirname(self.checkout + origin[len(self.working_tree) :])
        if spec.submodule_search_locations is not None:
            folder = os.path.dirname(folder)
        return PathFinder.find_spec(spec.name, [folder]) or missing(spec.name)


def missing(name: str) -> ModuleSpec:
    raise ModuleNotFoundError(f"the commit under test has no module {name!r}", name=name)


if __name__ == "sitecustomize" and "PERFKIT_GUARD" in os.environ:
    if "PERFKIT_WATCHED" in os.environ:
        importlib.import_module("perfkit_worker.marks").mark_searches(FileFinder, "_fill_cache")
    finder = CommitFinder(json.loads(os.environ["PERFKIT_GUARD"]))
    if not finder.built:
        sys.path[:0] = finder.roots
    sys.meta_path.insert(0, finder)
    if {"PERFKIT_WATCHED", "PERFKIT_PROBES"} <= os.environ.keys() and sys.version_info >= (3, 8):
        importlib.import_module("perfkit_worker.probing")
    if "PERFKIT_PROFILED" in os.environ:
        importlib.import_module("perfkit_worker.profiling").profile_this_child()
