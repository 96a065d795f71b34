"""Records a night from its start, and tells people how it ended: the report and notifications."""

import logging
import math
import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from perfkit.errors import PerfkitError
from perfkit.tracker.alerts.alert import Alert
from perfkit.tracker.alerts.evidence import add_evidence
from perfkit.tracker.alerts.review import Review, record, remember, review
from perfkit.tracker.formatting import format_moment
from perfkit.tracker.health import failure, unfinished
from perfkit.tracker.history.series import with_nights
from perfkit.tracker.history.source import Source, load_history
from perfkit.tracker.notify import notify
from perfkit.tracker.project import Project
from perfkit.tracker.report.directory import mark_stopped, read_manifest
from perfkit.tracker.report.site import write_report
from perfkit.tracker.storage.records import Bisection, SeriesKey
from perfkit.tracker.storage.store import Store
from perfkit.tracker.storage.tables import NIGHTS, Night

_log = logging.getLogger(__name__)


@contextmanager
def recorded_night(project: Project, store: Store, machine: str, budget: float) -> Iterator[Night]:
    """Store that a night has started. If the block raises, store and publish that too."""
    night = Night(
        machine=machine,
        started_at=time.time(),
        budget=budget if math.isfinite(budget) else None,
        host=socket.gethostname(),
        pid=os.getpid(),
    )
    store.put(NIGHTS, night)
    # A night that is killed cannot write its report, so the last one is told of it now.
    notice = unfinished(night, machine)
    started = f"A nightly started at {format_moment(night.started_at)}, and has not ended."
    mark_stopped(project.reports_dir, notice, started)
    try:
        yield night
    except BaseException as error:
        problem = str(error) if isinstance(error, PerfkitError | OSError) else repr(error)
        # Whatever ended the night may also prevent this, and it is the error to show.
        with suppress(PerfkitError, OSError):
            night = store.get(NIGHTS, machine=machine, started_at=night.started_at) or night
            ended = {"problem": problem.encode(errors="replace").decode(), "ended_at": time.time()}
            store.put(NIGHTS, night := night.model_copy(update=ended))
            mark_stopped(project.reports_dir, failure(night))
            if isinstance(error, Exception):
                now = review(load_history(Source.of(project)), store)
                remember(store, now)
                write_report(Source.of(project), now, store, project.reports_dir)
                _notify(project, store, now)
        raise


def close_night(
    project: Project, store: Store, night: Night, judged: Review
) -> tuple[Path, list[Alert]]:
    """Store a night's outcome, write the report and notify.

    Returns the report's front page and the regressions that no earlier night has counted.
    """
    with store.transaction():
        store.put(NIGHTS, night.model_copy(update={"ended_at": time.time()}))
        remember(store, judged, by_nightly=True)
    judged = review(with_nights(judged.history, store.all(NIGHTS)), store, previous=judged)
    index = write_report(Source.of(project), judged, store, project.reports_dir)
    # This comes late, since an alert is new only once, and a night killed earlier told nobody.
    new = record(store, judged)
    _notify(project, store, judged)
    return index, new


def record_bisection(project: Project, series: SeriesKey, bisection: Bisection) -> list[Alert]:
    """Log the result of `perfkit bisect`. Returns the alerts that it bears on, or has raised."""
    source, ends = Source.of(project), (bisection.good, bisection.bad)
    if bisection.cause == "environment":
        if bisection.why is None:
            return []  # Releases that do not differ may not be the ones that an alert is about.
        ends = (bisection.why.commit, bisection.why.commit)
    with Store(source.store_path, write=True) as store:
        # The result may merge incidents, whose present ids must then still lead somewhere.
        remember(store, old := review(load_history(source), store))
        added = add_evidence(store, series, *ends, bisection, "command")
        now = review(old.history, store, previous=old)
        remember(store, now)
        concerned = [
            alert
            for alert in now.alerts
            if added.id in (each.id for each in now.entry(alert).evidence)
        ]
        if concerned:
            refresh_report(project, store, now)
    return concerned


def refresh_report(project: Project, store: Store, now: Review) -> None:
    """Write the report again, if the project has one."""
    if read_manifest(project.reports_dir).files:
        try:
            write_report(Source.of(project), now, store, project.reports_dir)
        except (PerfkitError, OSError) as error:
            _log.warning("the report was not rebuilt: %s", error)


def _notify(project: Project, store: Store, judged: Review) -> None:
    for warning in [*judged.history.warnings, *notify(project, store, judged)]:
        _log.warning("%s", warning)
