"""The tracker's reading and triage as functions: what `perfkit alerts` and `perfkit triage` do."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, get_args
from warnings import warn

from perfkit.errors import PerfkitError
from perfkit.tracker.alerts.alert import Alert, Incident
from perfkit.tracker.alerts.records import Action
from perfkit.tracker.alerts.review import review
from perfkit.tracker.alerts.triage import decide, find_commit, find_series, mark_series
from perfkit.tracker.history.source import find_source, load_history
from perfkit.tracker.storage.records import SeriesKey
from perfkit.tracker.storage.store import Store

if TYPE_CHECKING:
    import pandas as pd

Location = Path | str | None


@dataclass(frozen=True)
class AlertsResult:
    series: int
    points: int
    alerts: list[Alert]
    """Worst first."""
    incidents: list[Incident]
    masked: list[Alert]
    """Worsenings that coincide with an event, such as an upgrade, and are blamed on no commit."""
    warnings: list[str]


@dataclass(frozen=True)
class TriageResult:
    action: Action
    alerts: list[Alert]
    """Those concerned, as they stand afterwards."""
    series: list[SeriesKey]


def history(
    *,
    config: Location = None,
    results: Location = None,
    csv: Location = None,
    bench: str | None = None,
) -> "pd.DataFrame":
    """Every value, in the columns benchmark, machine, environment, commit, date, value and unit."""
    from perfkit.tracker.history.frame import as_frame

    loaded = load_history(find_source(config=config, results=results, csv=csv), bench=bench)
    for warning in loaded.warnings:
        warn(warning, stacklevel=2)
    return as_frame(loaded)


def alerts(
    *,
    config: Location = None,
    results: Location = None,
    csv: Location = None,
    bench: str | None = None,
) -> AlertsResult:
    """The changes in all of history, in both directions. Nothing is written."""
    source = find_source(config=config, results=results, csv=csv)
    loaded = load_history(source, bench=bench)
    with Store(source.store_path) as store:
        now = review(loaded, store)
    return AlertsResult(
        len(loaded.series), loaded.points, now.alerts, now.incidents, now.masked, loaded.warnings
    )


def triage(
    action: Action,
    target: str,
    *,
    commit: str | None = None,
    machine: str | None = None,
    note: str | None = None,
    by: str | None = None,
    config: Location = None,
    results: Location = None,
    csv: Location = None,
) -> TriageResult:
    """Accept, dismiss or reopen an id; mute or unmute a series; exclude or include its `commit`."""
    if action not in get_args(Action):
        raise PerfkitError(f"{action!r} is no action; choose from {', '.join(get_args(Action))}")
    source = find_source(config=config, results=results, csv=csv)
    loaded = load_history(source)
    with Store(source.store_path, create=True) as store:
        before = review(loaded, store)
        if action == "accept" or action == "dismiss" or action == "reopen":
            if commit or machine:
                raise PerfkitError(f"{action} takes only an id; leave out the commit and machine")
            decided = decide(store, before, action, target, note=note, by=by)
            ids, keys = {alert.id for alert in decided}, [alert.series for alert in decided]
        else:
            ids, keys = set(), find_series(before, target, machine)
            commit = commit and find_commit(loaded, commit)
            mark_series(store, action, keys, commit=commit, note=note, by=by)
        after = review(loaded, store, previous=before).alerts
    named = set(keys)
    concerned = [each for each in after if (each.id in ids if ids else each.series in named)]
    return TriageResult(action, concerned, sorted(named))
