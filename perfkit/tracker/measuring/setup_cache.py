"""What a `setup_cache` left behind, wherever it wrote it."""

import hashlib
import os
import shutil
from pathlib import Path

from perfkit.tracker.builds.revision import Build
from perfkit.tracker.footprints.footprint import Footprint

Stamp = tuple[int, int] | None


class SetupCache:
    """asv runs all users of one cache before the next is made, and a pair cannot.

    So the files written beside the suite are saved, in case another `setup_cache` clears them.
    """

    def __init__(self, build: Build, directory: Path, probes: Path | None) -> None:
        """Create it just before `setup_cache` runs in `directory`."""
        self.directory = directory
        self.probes = probes
        self.footprint: Footprint | None = None
        """None unless it was made under the tracer."""
        self._build = build
        self._before = _stamps(build.suite)
        self._saved: dict[Path, Path] = {}
        self._outside: dict[Path, tuple[Stamp, str]] = {}

    def serves(self, *, is_watched: bool, probes: Path | None) -> bool:
        """A probe that was set off may have disturbed the values, which only a trace can ignore."""
        if probes:
            return probes == self.probes
        if self.footprint is None:
            return not is_watched
        return not self.footprint.probes - {"imports"}

    def save(self) -> None:
        copies = self.directory.with_name(f"{self.directory.name}-saved")
        copies.mkdir()
        for path, stamp in _stamps(self._build.suite).items():
            if self._before.get(path) != stamp:
                self._saved[path] = Path(shutil.copy2(path, copies / str(len(self._saved))))
        private = (self._build.directory, self._build.scratch)
        for path in map(Path, self.footprint.written if self.footprint else ()):
            if path.is_file() and not any(map(path.is_relative_to, private)):
                self._outside[path] = _stamp(path), _digest(path)

    def restore(self) -> None:
        for path, copy in self._saved.items():
            if _stamp(path) != _stamp(copy):
                path.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(copy, path)

    def overwritten(self) -> list[str]:
        """List the files outside the build that have other contents by now."""
        for path, (stamp, digest) in self._outside.items():
            if _stamp(path) not in (stamp, None) and _digest(path) == digest:
                self._outside[path] = _stamp(path), digest
        return [str(path) for path, (stamp, _) in self._outside.items() if _stamp(path) != stamp]


def _stamps(directory: Path) -> dict[Path, Stamp]:
    folders = (each for each in os.walk(directory) if not each[0].endswith("__pycache__"))
    paths = (Path(folder, name) for folder, _, names in folders for name in names)
    return {path: _stamp(path) for path in paths if path.is_file()}


def _stamp(path: Path) -> Stamp:
    status = path.stat() if path.exists() else None
    return status and (status.st_mtime_ns, status.st_size)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
