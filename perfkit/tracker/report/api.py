"""What `perfkit report` does, as a function."""

from dataclasses import dataclass
from pathlib import Path

from perfkit.tracker.alerts.review import review
from perfkit.tracker.history.source import find_source, load_history
from perfkit.tracker.report.site import write_report
from perfkit.tracker.storage.store import Store


@dataclass(frozen=True)
class ReportResult:
    index: Path
    """The front page."""
    warnings: list[str]


def report(
    *,
    config: Path | str | None = None,
    results: Path | str | None = None,
    csv: Path | str | None = None,
    bench: str | None = None,
    out: Path | str | None = None,
) -> ReportResult:
    """Write the static report into `out`: by default the project's reports_dir, or ./reports."""
    source = find_source(config=config, results=results, csv=csv)
    history = load_history(source, bench=bench)
    directory = Path(out or (source.project.reports_dir if source.project else "reports"))
    with Store(source.store_path) as store:
        index = write_report(source, review(history, store), store, directory.resolve())
    return ReportResult(index, history.warnings)
