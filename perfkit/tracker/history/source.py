"""Where a history comes from: asv's or pytest-benchmark's results, or a CSV file."""

from dataclasses import dataclass
from pathlib import Path

from perfkit.errors import PerfkitError
from perfkit.tracker.history.asv_results import read_results
from perfkit.tracker.history.saved_runs import STORAGE_FOLDER
from perfkit.tracker.history.series import History
from perfkit.tracker.project import Project, find_config, load_project
from perfkit.tracker.selection import Selection
from perfkit.tracker.storage.store import Store, store_path
from perfkit.tracker.storage.tables import ENVIRONMENT_NAMES, NIGHTS, RUNS


@dataclass(frozen=True)
class Source:
    path: Path
    project: Project | None = None
    is_csv: bool = False

    @staticmethod
    def of(project: Project) -> "Source":
        return Source(project.results_dir, project)

    @property
    def store_path(self) -> Path:
        return store_path(self.path)

    @property
    def reports_dir(self) -> Path:
        return self.project.reports_dir if self.project else Path("reports")


def find_source(
    *,
    config: Path | str | None = None,
    results: Path | str | None = None,
    csv: Path | str | None = None,
) -> Source:
    """A configuration that is named always applies; one that is merely here, only to its own."""
    if results is not None and csv is not None:
        raise PerfkitError("--results and --csv each name a whole history; give only one")
    named = None if config is None else load_project(config)
    if csv is not None:
        if not Path(csv).exists() or Path(csv).is_dir():
            raise PerfkitError(f"{csv} is not a file; give --csv the path of a CSV file")
        return Source(Path(csv), named, is_csv=True)
    if results is None and named is None and not find_config() and Path(STORAGE_FOLDER).is_dir():
        # pytest-benchmark makes the folder even when it saves nothing.
        results = STORAGE_FOLDER if any(Path(STORAGE_FOLDER).iterdir()) else None
    if results is None:
        return Source.of(named or load_project())
    directory = Path(results).resolve()
    if not directory.is_dir():
        raise PerfkitError(f"{results} is not a directory; give --results a folder of results")
    return Source(directory, named or _project_about(directory))


def load_history(source: Source, *, bench: str | None = None) -> History:
    """Read every series, or those whose benchmark matches `bench`."""
    pattern = Selection(bench)
    if source.is_csv:
        # pandas is slow to import, and asv's results do not need it.
        from perfkit.tracker.history.csv_history import read_csv

        history = read_csv(source.path, source.project, pattern)
    else:
        with Store(source.store_path) as store:
            runs, nights, names = store.all(RUNS), store.all(NIGHTS), store.all(ENVIRONMENT_NAMES)
        history = read_results(source.path, source.project, runs, nights, names, pattern)
    if bench and history.commits and not history.series:
        raise PerfkitError(f"no benchmark in {source.path} matches {bench!r}; loosen --bench")
    return history


def _project_about(directory: Path) -> Project | None:
    project = load_project() if find_config() else None
    return project if project and project.results_dir == directory else None
