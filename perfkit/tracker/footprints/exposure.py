"""Whether a benchmark can have changed between two builds, by what its footprints show."""

import dataclasses
import json
import os
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Literal

from perfkit.tracker.builds.guard import Layout
from perfkit.tracker.builds.revision import Build
from perfkit.tracker.footprints.differences import Differences, within
from perfkit.tracker.footprints.edits import Probes, probes
from perfkit.tracker.footprints.file_kinds import STANDARD_LIBRARY, is_document
from perfkit.tracker.footprints.footprint import Footprint
from perfkit.tracker.footprints.shared_files import written_at

Exposure = Literal["none", "loads", "runs"]
"""Whether a benchmark meets nothing that differs, may meet it, or surely runs edited code."""

# Beyond this many edited modules nearly every benchmark is exposed, and parsing them is wasted.
MAX_PROBED_MODULES = 300
_FOUND_BY_IMPORTS = re.compile(r"\.(py|pyc|so|egg-info)$")


class Change:
    """What differs between two builds, and the probes that tell whether a run meets it."""

    def __init__(self, layout: Layout, builds: Sequence[Build], opened_at: Sequence[float]) -> None:
        self._builds = builds
        self._opened_at = opened_at
        self._differences = Differences.between(*builds)
        self._probes: dict[str, tuple[Probes, Probes]] = {}
        self._imported: set[str] = set()
        self._by_sources: dict[tuple[bytes, ...], tuple[Probes, Probes] | None] = {}
        modules = {each for each in self._differences.contents if each.endswith(".py")}
        lone, due = modules & self._differences.lone, modules - self._differences.lone
        # A module that only one side has is harmless if it is an edited line that imports it.
        while due and len(self._probes) + len(due) <= MAX_PROBED_MODULES:
            for path in due:
                self._add_probes(path)
            due = set(filter(self._is_imported, lone))
            lone -= due
        self.plans = [self._write_plan(layout, side) for side in range(len(builds))]
        """The file that tells each side's worker where to put the probes."""

    @cached_property
    def has_edited_code(self) -> bool:
        files = self._differences.contents - self._differences.folders
        return not all(is_document(each.partition("/")[2]) for each in files)

    @property
    def has_changed_imports(self) -> bool:
        return bool(self._imported)

    @cached_property
    def needs_both_sides(self) -> bool:
        """The sides run alike up to their first difference, so the one after can speak for both.

        It cannot where the side before has code that the other lacks.
        """
        has_extras = any(before.has_extras for before, _ in self._probes.values())
        return has_extras or self.has_changed_imports or bool(self._differences.wholes)

    def may_have_missed(self, after: Footprint) -> bool:
        """Whether an import listed a folder in which only the side before has a module."""
        return not self._folders_with_removals.isdisjoint(within(self._builds[1], after.searched))

    def exposure(self, footprints: Sequence[Footprint], *, counts_imports: bool) -> Exposure:
        """Judge the footprints of both sides, or of the side after.

        `counts_imports` is for a benchmark whose value includes the cost of its imports.
        """
        if any("runs" in each.probes for each in footprints):
            return "runs"
        telling = {"loads", "imports"} if counts_imports else {"loads"}
        sides = list(zip(footprints[::-1], self._builds[::-1], self._opened_at[::-1], strict=False))
        for footprint, build, opened_at in sides:
            if footprint.blind or footprint.outside or footprint.probes & telling:
                return "loads"
            if self._differences.are_touched_by(footprint, build):
                return "loads"
            # Edited code may have filled a cache on disk during another benchmark.
            if any((written_at(at) or 0) > opened_at for at in footprint.read - footprint.written):
                return "loads"
        if self._imported and len({self._modules(*each[:2]) for each in sides}) > 1:
            return "loads"
        return "none"

    @cached_property
    def _folders_with_removals(self) -> set[str]:
        first = self._builds[0].directory
        removed = (at for at in self._differences.lone if os.path.lexists(first / at))
        found = (at for at in removed if (first / at).is_dir() or _FOUND_BY_IMPORTS.search(at))
        return set(map(os.path.dirname, found))

    def _add_probes(self, path: str) -> None:
        files = [build.directory / path for build in self._builds]
        sources = tuple(each.read_bytes() if each.is_file() else b"" for each in files)
        if sources not in self._by_sources:  # A built project has several copies of each.
            self._by_sources[sources] = probes(sources)
        if path not in self._differences.modes and (found := self._by_sources[sources]):
            self._probes[path] = found
            self._imported.update(*(each.imported for each in found))

    def _is_imported(self, path: str) -> bool:
        """A copy that one side's build left behind lies in no folder that both sides have."""
        folder, _, name = re.sub(r"(/__init__)?\.py$", "", path).rpartition("/")
        is_in_reach = (
            folder not in self._differences.lone or f"{folder}/__init__.py" in self._probes
        )
        return is_in_reach and name in self._imported

    def _modules(self, footprint: Footprint, build: Build) -> frozenset[str]:
        """A changed import may load a module whose own statements do anything."""
        loaded = within(build, footprint.read | footprint.compiled)
        found = (
            at for at in loaded if at.endswith((".py", ".so")) and not STANDARD_LIBRARY.match(at)
        )
        return frozenset(found) - (self._differences.lone & self._probes.keys())

    def _write_plan(self, layout: Layout, side: int) -> Path:
        build, every = self._builds[side], [at for both in self._probes.values() for at in both]
        installed = (
            folder
            for name in layout.modules(build.directory / "project")
            for folder in build.directory.glob(f"env/lib/*/site-packages/{name}")
        )
        plan = {
            "modules": {
                str(build.directory / path): dataclasses.asdict(both[side])
                for path, both in self._probes.items()
            },
            "docstrings": [text for each in every for text in each.docstrings],
            "methods": [name for each in every for name in each.methods],
            "own": [build.directory / "project", build.directory / "suite", *installed],
        }
        path = build.scratch / f"probes-{self._builds[1 - side].scratch.name}.json"
        path.write_text(
            json.dumps(plan, default=lambda at: str(at) if isinstance(at, Path) else [*at])
        )
        return path
