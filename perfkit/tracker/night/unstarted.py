"""Records a night that could not even read its configuration."""

import re
import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from perfkit.errors import PerfkitError
from perfkit.tracker.git import git, git_bytes
from perfkit.tracker.health import failure
from perfkit.tracker.project import CONFIG_NAMES, MAX_CONFIG_BYTES, Project, load_project
from perfkit.tracker.publish import recorded_night
from perfkit.tracker.report.directory import mark_stopped
from perfkit.tracker.storage.store import Store, store_path
from perfkit.tracker.storage.tables import NIGHTS, Night

_MOST_VERSIONS = 10


def record_unstarted(path: Path | None, machine: str, error: PerfkitError) -> None:
    """Tell the project's report and people, if it has had a night before.

    The last committed configuration that can be read says where they are, and how to judge the
    history. Without one, the report is only marked, since rebuilding it might change its alerts.
    """
    path = (path or Path(CONFIG_NAMES[0])).resolve()
    with suppress(PerfkitError, OSError):
        project = _last_readable(path)
        results = project.results_dir if project else _folder(path, "results_dir", "results")
        if not store_path(results).exists():
            return
        with Store(store_path(results), write=True) as store:
            if project:
                with recorded_night(project, store, machine, 0):
                    raise error
            now = time.time()
            night = Night(machine=machine, started_at=now, ended_at=now, problem=str(error))
            store.put(NIGHTS, night)
        mark_stopped(_folder(path, "reports_dir", "reports"), failure(night))


def _last_readable(path: Path) -> Project | None:
    with suppress(PerfkitError), tempfile.TemporaryDirectory() as folder:
        options = (f"-n{_MOST_VERSIONS}", "HEAD", "--", f":(literal){path.name}")
        for commit in git(path.parent, "rev-list", *options).split():
            with suppress(PerfkitError):
                copy = Path(folder, path.name)
                copy.write_bytes(
                    git_bytes(path.parent, "cat-file", "blob", f"{commit}:./{path.name}")
                )
                return replace(load_project(copy), config_path=path)
    return None


def _folder(path: Path, key: str, default: str) -> Path:
    """A file that is no valid JSON mostly still shows this one entry."""
    with path.open(errors="replace") as file:
        found = re.search(rf'(?m)^[^/\n]*"{key}"\s*:\s*"([^"\0]+)"', file.read(MAX_CONFIG_BYTES))
    return path.parent / (found[1] if found else default)
