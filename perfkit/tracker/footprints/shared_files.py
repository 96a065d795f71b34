"""Finds a file outside both builds that one side made, and that the other side then took."""

import hashlib
import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress

from perfkit.files import ignored_directory
from perfkit.tracker.builds.revision import Build
from perfkit.tracker.footprints import file_kinds as kinds
from perfkit.tracker.footprints.footprint import Footprint
from perfkit.tracker.project import Project

# Tools keep their indexes and caches here, which every build refreshes.
_BOOKKEEPING = re.compile(r"^/(etc|var|run|proc|sys|dev)/|/\.")


def taken_from_other_side(
    project: Project,
    footprints: Sequence[Footprint],
    builds: Sequence[Build],
    windows: Sequence[tuple[float, float]],
    is_exempt: Callable[[str], bool],
) -> tuple[Build, str] | None:
    """Name such a file and the side that took it. `windows` say when each build was made.

    A finding is remembered while the file stays as it is, since cached builds would not show it.
    """
    private = (project.work_dir, *(at for each in builds for at in (each.directory, each.scratch)))
    inside = tuple(f"{each}/" for each in private)
    remembered = project.work_dir / "shared"
    known = set(os.listdir(remembered)) if remembered.exists() else set()
    for side, other in ((0, 1), (1, 0)):
        for path in sorted(footprints[side].read - footprints[side].written):
            if path.startswith(inside) or (changed_at := written_at(path)) is None:
                continue
            # The first build may fetch a tool that both sides use, so only the later one counts.
            is_rebuilt = windows[side][0] < windows[other][0] <= changed_at <= windows[other][1]
            if is_rebuilt or path in footprints[other].written:
                is_output = is_rebuilt and not _BOOKKEEPING.search(path)
                if (is_output or kinds.is_code(path)) and not is_exempt(path):
                    (ignored_directory(remembered) / _identity(path, changed_at)).touch()
                    return builds[side], path
            elif known and _identity(path, changed_at) in known:
                return builds[side], path
    return None


def written_at(path: str) -> float | None:
    with suppress(OSError):
        if os.path.isfile(path) and not path.startswith(("/proc/", "/sys/")):
            return os.path.getmtime(path)
    return None


def _identity(path: str, changed_at: float) -> str:
    return hashlib.sha256(repr([path, changed_at]).encode()).hexdigest()[:16]
