"""The report as it stands now, kept up with the results and the store."""

import os
import pickle
import subprocess
import sys
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path

from perfkit.errors import PerfkitError
from perfkit.tracker.alerts.review import Review, review
from perfkit.tracker.health import outcome
from perfkit.tracker.history.series import with_nights
from perfkit.tracker.history.source import Source, load_history
from perfkit.tracker.project import load_project
from perfkit.tracker.report.contents import ReportData
from perfkit.tracker.report.directory import read_manifest
from perfkit.tracker.report.site import ReportFiles
from perfkit.tracker.storage.store import Store
from perfkit.tracker.storage.tables import NIGHTS, RUNS, Night

Stamp = tuple[int, int] | None


@dataclass(frozen=True)
class Snapshot:
    source: Source
    site: ReportFiles
    store_stamp: Stamp
    begun_at: float
    running: list[Night]
    _made: dict[str, bytes] = field(default_factory=dict)
    _making: dict[str, threading.Lock] = field(default_factory=dict)

    @property
    def contents(self) -> ReportData:
        return self.site.contents

    @property
    def is_behind(self) -> bool:
        """Whether the store has changed, or a night was killed, which leaves no trace there."""
        is_killed = any(outcome(night) != "running" for night in self.running)
        return is_killed or self.store_stamp != _stamp(self.source.store_path)

    def file(self, path: str) -> bytes | None:
        """Made once, however many ask for it at once."""
        if path not in self.site.files:
            return None
        with self._making.setdefault(path, threading.Lock()):
            if path not in self._made:
                self._made[path] = self.site.files[path]()
            return self._made[path]


class LiveReport:
    """Readers get whole snapshots, and never wait for the results to be read again."""

    def __init__(self, source: Source) -> None:
        self.store_path = source.store_path
        self.problem: str | None = None
        """Why the results or the configuration could not be read again, if so."""
        self._rebuilding = threading.Lock()
        self._inputs = _inputs_of(source)
        self._snapshot = _take(source, _read(source), None)

    def current(self) -> Snapshot:
        """Up to date with the store, unless another thread is just then making it so."""
        is_behind = self._snapshot.is_behind
        if is_behind and self._rebuilding.acquire(blocking=False):
            try:
                self._rebuild()
            except PerfkitError as error:
                self.problem = str(error)
            finally:
                self._rebuilding.release()
        return self._snapshot

    def fresh(self) -> Snapshot:
        """Holds every write made before this call. Callers who wait together share one rebuild."""
        asked_at = time.monotonic()
        with self._rebuilding:
            if self._snapshot.begun_at <= asked_at:
                self._rebuild()
            return self._snapshot

    def follow_results(self) -> None:
        """Read the results and the configuration again, if they have changed."""
        source = self._snapshot.source
        inputs = _inputs_of(source)
        if inputs == self._inputs:
            return
        if source.project:
            source = Source(source.path, load_project(source.project.config_path))
        detected = _read_in_child(source)
        with self._rebuilding:
            self._snapshot = _take(source, detected, self._snapshot.contents)
        self._inputs = inputs

    def _rebuild(self) -> None:
        contents = self._snapshot.contents
        self._snapshot = _take(self._snapshot.source, contents.review, contents)


def _read(source: Source) -> Review:
    history = load_history(source)
    with Store(source.store_path) as store:
        return review(history, store)


def _read_in_child(source: Source) -> Review:
    """Reading a long history in this process would hold up requests."""
    child = subprocess.run(
        [sys.executable, "-P", "-m", __name__],
        input=pickle.dumps(source),
        capture_output=True,
        start_new_session=True,
    )
    if child.returncode != 0:
        raise PerfkitError(child.stderr.decode(errors="replace").strip() or "reading was killed")
    detected: Review = pickle.loads(child.stdout)
    return detected


def _take(source: Source, detected: Review, previous: ReportData | None) -> Snapshot:
    # Noted first, so that a write during the reading leaves the snapshot marked as behind.
    begun_at, stamp = time.monotonic(), _stamp(source.store_path)
    links = previous.manifest if previous else read_manifest(source.reports_dir)
    with Store(source.store_path) as store:
        now = review(with_nights(detected.history, store.all(NIGHTS)), store, previous=detected)
        contents = ReportData(source, now, store, links, previous)
    running = [night for night in contents.nights if outcome(night) == "running"]
    return Snapshot(source, ReportFiles(contents, live=True), stamp, begun_at, running)


def _inputs_of(source: Source) -> object:
    """Changes whenever the history may have. A commit that failed shows only as a run."""
    paths = [*source.path.glob("*.json"), *source.path.glob("*/*.json")]
    tips = []
    if project := source.project:
        paths.append(project.config_path)
        # A rebase takes commits out of the history, though no file has changed.
        if repository := project.repository_at_hand():
            tips = [repository.find(branch or "HEAD") for branch in project.config.branches]
    with Store(source.store_path) as store:
        return {path: _stamp(path) for path in paths}, store.count(RUNS), tips


def _stamp(path: Path) -> Stamp:
    try:
        status = os.stat(path)
    except FileNotFoundError:
        return None
    return status.st_mtime_ns, status.st_size


if __name__ == "__main__":
    try:
        pickle.dump(_read(pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
    except PerfkitError as error:
        sys.exit(str(error))
