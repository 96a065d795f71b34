"""The files that differ between two builds."""

import filecmp
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from perfkit.tracker.builds.revision import Build

_COMPARED = ("project", "env")


class Differences(NamedTuple):
    """Paths within one of the two builds."""

    files: tuple[str, ...]
    """Those that differ, or that only one build has."""
    folders: tuple[str, ...]
    """Those whose lists of entries differ."""


def differences(first: Build, second: Build) -> list[Differences]:
    """Compare the contents, and not the commits, so that what a build generates counts too."""
    filecmp.clear_cache()
    found = [
        each for name in _COMPARED for each in _walk(first.directory, second.directory, Path(name))
    ]
    folders = {path.parent for path, is_lone in found if is_lone}
    return [
        Differences(
            tuple(str(build.directory / path) for path, _ in found),
            tuple(str(build.directory / path) for path in sorted(folders)),
        )
        for build in (first, second)
    ]


def _walk(first: Path, second: Path, path: Path) -> Iterator[tuple[Path, bool]]:
    """Yield each path that differs, and whether one side lacks it."""
    sides = first / path, second / path
    if path.name == "__pycache__":
        return
    if path.name == ".git":
        yield path / "HEAD", False
    elif any(side.is_symlink() for side in sides):
        if len({side.is_symlink() and side.readlink() for side in sides}) > 1:
            # Reads are matched by their real paths, so both targets stand for the link.
            for root, side in zip((first, second), sides, strict=True):
                if side.resolve().is_relative_to(root):
                    targets = [side.resolve(), *side.resolve().rglob("*")]
                    yield from ((each.relative_to(root), True) for each in targets)
    elif all(side.is_file() for side in sides):
        if not (os.path.samefile(*sides) or filecmp.cmp(*sides, shallow=False)):
            yield path, False
    else:
        if not all(side.is_dir() for side in sides):
            yield path, True
        for name in sorted({name for side in sides if side.is_dir() for name in os.listdir(side)}):
            yield from _walk(first, second, path / name)
