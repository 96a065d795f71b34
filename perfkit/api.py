"""The tracker's public functions.

Each reads `config`, by default ./asv.conf.json. `queue` defaults to $PERFKIT_QUEUE. Each imports
what it needs when it is called, so that no command pays for the libraries of another.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, get_args
from warnings import warn

from perfkit.errors import PerfkitError
from perfkit.fleet.options import check_routing, machine_name, queue_url
from perfkit.tracker.alerts.alert import Alert, Incident
from perfkit.tracker.alerts.review import review
from perfkit.tracker.alerts.triage import ALERT_ACTIONS, alerts_to_decide, decide, find_series
from perfkit.tracker.budget import parse_budget
from perfkit.tracker.history.source import find_source, load_history
from perfkit.tracker.project import load_project
from perfkit.tracker.selection import Selection
from perfkit.tracker.storage.records import Bisection, SeriesKey
from perfkit.tracker.storage.store import Store
from perfkit.tracker.storage.tables import Action

if TYPE_CHECKING:
    import pandas as pd

    from perfkit.tracker.measuring.rig import RigOpener
    from perfkit.tracker.night.run import NightResult
    from perfkit.tracker.verdicts.gate import CompareResult


@dataclass(frozen=True)
class AlertsResult:
    series: int
    points: int
    alerts: list[Alert]
    """Worst first."""
    incidents: list[Incident]
    masked: list[Alert]
    """The worsenings that coincide with an event, such as an edit of the benchmark."""
    warnings: list[str]


@dataclass(frozen=True)
class TriageResult:
    action: Action
    alerts: list[Alert]
    """Those concerned, as they stand afterwards."""
    series: list[SeriesKey]


@dataclass(frozen=True)
class ReportResult:
    index: Path
    """The front page."""
    warnings: list[str]


def silent(_: str) -> None:
    """The default for `progress`."""


def nightly(
    git_range: str | None = None,
    *,
    config: Path | str | None = None,
    bench: str | None = None,
    budget: float | str = "30m",
    machine: str | None = None,
    no_build: bool = False,
    again: bool = False,
    queue: str | None = None,
    progress: Callable[[str], None] = silent,
) -> NightResult:
    """Measure the commits of a range, or else those since the last night, and judge them."""
    from perfkit.tracker.night.run import NightPlan, run_night

    Selection(bench)
    machine = machine_name(machine)
    plan = NightPlan(git_range, bench, machine, no_build, again, parse_budget(budget))
    return run_night(load_project(config), plan, progress, _rig(queue_url(queue), machine))


def compare(
    base: str,
    head: str | None = None,
    *,
    config: Path | str | None = None,
    bench: str | None = None,
    threshold: float | None = None,
    budget: float | str = "5m",
    no_build: bool = False,
    queue: str | None = None,
    machine: str | None = None,
    progress: Callable[[str], None] = silent,
) -> CompareResult:
    """Compare `head`, or else the working tree, with `base`. `threshold` is in percent."""
    from perfkit.tracker.verdicts.gate import run_gate

    Selection(bench)
    fraction, seconds = _as_fraction(threshold), parse_budget(budget)
    open_rig = _pair_rig(queue, machine)
    with open_rig(load_project(config), no_build=no_build, progress=progress) as rig:
        return run_gate(rig, base, head, bench, fraction, seconds)


def bisect(
    good: str,
    bad: str,
    *,
    config: Path | str | None = None,
    bench: str | None = None,
    threshold: float | None = None,
    budget: float | str = "10m",
    no_build: bool = False,
    queue: str | None = None,
    machine: str | None = None,
    progress: Callable[[str], None] = silent,
) -> Bisection:
    """Find the commit after `good`, up to `bad`, at which a benchmark changed most."""
    from perfkit.tracker.bisection.run import run_bisection
    from perfkit.tracker.publish import record_bisection

    Selection(bench)
    fraction, seconds = _as_fraction(threshold), parse_budget(budget)
    open_rig, project = _pair_rig(queue, machine), load_project(config)
    with open_rig(project, no_build=no_build, progress=progress) as rig:
        bisection = run_bisection(rig, good, bad, bench, fraction, seconds)
        series = SeriesKey(bisection.benchmark, machine_name(machine), rig.environment)
    record_bisection(project, series, bisection)
    return bisection


def history(
    *,
    config: Path | str | None = None,
    results: Path | str | None = None,
    csv: Path | str | None = None,
    bench: str | None = None,
) -> pd.DataFrame:
    """Every value, in the columns benchmark, machine, environment, commit, date, value and unit."""
    from perfkit.tracker.history.frame import as_frame

    loaded = load_history(find_source(config=config, results=results, csv=csv), bench=bench)
    for warning in loaded.warnings:
        warn(warning, stacklevel=2)
    return as_frame(loaded)


def alerts(
    *,
    config: Path | str | None = None,
    results: Path | str | None = None,
    csv: Path | str | None = None,
    bench: str | None = None,
) -> AlertsResult:
    """List the changes in a history, in both directions. Nothing is written."""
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
    config: Path | str | None = None,
    results: Path | str | None = None,
    csv: Path | str | None = None,
) -> TriageResult:
    """Accept, dismiss or reopen an id; mute or unmute a series; exclude or include its `commit`."""
    if action not in get_args(Action):
        raise PerfkitError(f"{action!r} is no action; choose from {', '.join(get_args(Action))}")
    source = find_source(config=config, results=results, csv=csv)
    loaded = load_history(source)
    with Store(source.store_path, write=True) as store:
        old = review(loaded, store)
        if action not in ALERT_ACTIONS:
            chosen, keys = [], find_series(old, target, machine)
        elif commit or machine:
            raise PerfkitError(f"{action} takes only an id; leave out the commit and machine")
        else:
            chosen = alerts_to_decide(old, action, target)
            keys = [alert.series for alert in chosen]
        decide(store, old, action, chosen or keys, commit=commit, note=note, by=by)
        new = review(loaded, store, previous=old).alerts
    ids, named = {alert.id for alert in chosen}, set(keys)
    concerned = [each for each in new if (each.id in ids if ids else each.series in named)]
    return TriageResult(action, concerned, sorted(named))


def report(
    *,
    config: Path | str | None = None,
    results: Path | str | None = None,
    csv: Path | str | None = None,
    bench: str | None = None,
    out: Path | str | None = None,
) -> ReportResult:
    """Write the static report into `out`: by default the project's reports_dir, or ./reports."""
    from perfkit.tracker.report.site import write_report

    source = find_source(config=config, results=results, csv=csv)
    loaded = load_history(source, bench=bench)
    directory = Path(out or (source.project.reports_dir if source.project else "reports"))
    with Store(source.store_path) as store:
        index = write_report(source, review(loaded, store), store, directory.resolve())
    return ReportResult(index, loaded.warnings)


def _rig(url: str | None, machine: str) -> RigOpener:
    if url is None:
        from perfkit.tracker.measuring.workbench import open_workbench

        return open_workbench
    from perfkit.fleet.remote_rig import open_remote_rig

    return partial(open_remote_rig, url=url, machine=machine)


def _pair_rig(queue: str | None, machine: str | None) -> RigOpener:
    url = queue_url(queue)
    check_routing(url, machine)
    return _rig(url, machine_name(machine))


def _as_fraction(percent: float | None) -> float | None:
    if percent is not None and not 0 < percent < math.inf:
        raise PerfkitError(
            f"a threshold of {percent:g}% cannot be met; give one above 0, such as 3"
        )
    return percent and percent / 100
