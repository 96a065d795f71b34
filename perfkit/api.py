"""The tracker's public functions.

Each reads `config`, by default ./asv.conf.json. `queue` defaults to $PERFKIT_QUEUE. `suite`
names a statement, a command or a pytest suite to measure. Each function imports what it needs when
it is called, so that no command pays for the libraries of another.
"""

from __future__ import annotations

import logging
import math
import os
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Unpack, get_args
from warnings import warn

from perfkit.cpu import this_cpu
from perfkit.errors import PerfkitError
from perfkit.files import output_path
from perfkit.fleet.options import check_routing, machine_name, queue_url
from perfkit.progress import Progress, reporting_to
from perfkit.tracker.alerts.alert import Alert, Incident
from perfkit.tracker.alerts.evidence import current_job
from perfkit.tracker.alerts.review import review
from perfkit.tracker.alerts.triage import (
    ALERT_ACTIONS,
    alerts_before,
    alerts_to_decide,
    decide,
    find_series,
    muted_benchmarks,
)
from perfkit.tracker.budget import parse_budget
from perfkit.tracker.health import Notice, notices
from perfkit.tracker.history.series import Silent
from perfkit.tracker.history.source import find_source, load_history
from perfkit.tracker.project import Project, find_config
from perfkit.tracker.selection import Selection
from perfkit.tracker.storage.records import Bisection, SeriesKey
from perfkit.tracker.storage.store import Store, store_path
from perfkit.tracker.storage.tables import Action
from perfkit.tracker.suite_options import SuiteOptions, open_project

if TYPE_CHECKING:
    import pandas as pd

    from perfkit.tracker.doctor.problems import Diagnosis
    from perfkit.tracker.gate.run import CompareResult
    from perfkit.tracker.measuring.session import Session
    from perfkit.tracker.measuring.tasks import Metric
    from perfkit.tracker.night.run import NightResult
    from perfkit.tracker.verdicts.request import Request
    from perfkit.tracker.why.on_demand import ProfileResult

log = logging.getLogger(__name__)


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
    health: list[Notice]
    """What is wrong with each machine's measuring."""
    tags: dict[str, str]
    """The tag of each of the alerts' commits that has one."""
    silent: list[Silent]
    """The benchmarks that have never given a value, or that skip themselves."""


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


def nightly(
    git_range: str | None = None,
    *,
    config: Path | str | None = None,
    bench: str | None = None,
    budget: float | str = "30m",
    machine: str | None = None,
    no_build: bool = False,
    again: bool = False,
    tags: bool = False,
    python: str | Sequence[str] = (),
    queue: str | None = None,
    progress: Progress | None = None,
    **suite: Unpack[SuiteOptions],
) -> NightResult:
    """Measure the commits of a range, or else those since the last night, and judge them."""
    from perfkit.tracker.night.run import NightPlan, run_night
    from perfkit.tracker.night.unstarted import record_unstarted

    machine = machine_name(machine)
    try:
        project = open_project(config, suite)
    except PerfkitError as error:
        # Options that name a suite are typed by someone who reads the error.
        if not any(suite.values()):
            record_unstarted(find_config(config), machine, error)
        raise
    plan = NightPlan(machine, git_range, Selection(bench), tags, again, parse_budget(budget))
    project.save()
    with reporting_to(progress):
        opener = partial(_session, project, no_build, _several(python), queue_url(queue), machine)
        return run_night(project, plan, opener)


def compare(
    base: str,
    head: str | None = None,
    *,
    config: Path | str | None = None,
    bench: str | None = None,
    threshold: float | None = None,
    budget: float | str = "5m",
    no_build: bool = False,
    python: str | Sequence[str] = (),
    environment: str | Sequence[str] = (),
    package: str | None = None,
    at: str | None = None,
    metric: Metric = "time",
    measure_all: bool = False,
    fail_fast: bool = False,
    queue: str | None = None,
    machine: str | None = None,
    progress: Progress | None = None,
    **suite: Unpack[SuiteOptions],
) -> CompareResult:
    """Compare `head`, or else the working tree, with `base`. `threshold` is in percent."""
    from perfkit.tracker.gate.run import run_gate

    request = _request(
        bench, threshold, budget, metric, measure_all, environment, python, package, at
    )
    project, url = open_project(config, suite, package), queue_url(queue)
    check_routing(url, machine)
    machine = machine_name(machine)
    with Store(store_path(project.results_dir)) as store:
        muted = muted_benchmarks(store, machine, project.settings)
    with (
        reporting_to(progress),
        _session(project, no_build, request.pythons, url, machine) as session,
    ):
        return run_gate(session, base, head, request, fail_fast=fail_fast, muted=muted)


def bisect(
    good: str,
    bad: str,
    *,
    config: Path | str | None = None,
    bench: str | None = None,
    threshold: float | None = None,
    budget: float | str = "10m",
    no_build: bool = False,
    python: str | None = None,
    environment: str | None = None,
    package: str | None = None,
    at: str | None = None,
    metric: Metric = "time",
    measure_all: bool = False,
    queue: str | None = None,
    machine: str | None = None,
    progress: Progress | None = None,
    update: Callable[[Bisection], None] | None = None,
    **suite: Unpack[SuiteOptions],
) -> Bisection:
    """Find the commit after `good`, up to `bad`, at which a benchmark changed most.

    With `package`, the ends are versions of that package, and so is the culprit. `update` gets
    what is known so far: once the culprit is, as more is learnt, and at a `KeyboardInterrupt`.
    """
    from perfkit.tracker.bisection.run import run_bisection
    from perfkit.tracker.night.job import investigate
    from perfkit.tracker.publish import record_bisection

    request = _request(
        bench, threshold, budget, metric, measure_all, environment, python, package, at
    )
    project, url = open_project(config, suite, package), queue_url(queue)
    check_routing(url, machine)
    machine = machine_name(machine)
    with (
        reporting_to(progress),
        _session(project, no_build, request.pythons, url, machine) as session,
    ):
        with Store(store_path(project.results_dir)) as store:
            job = current_job(store)
        if job and job.alert:
            with Store(store.path, write=True) as store:
                return investigate(session, store, job.incident or job.alert, request.seconds)
        bisection = run_bisection(session, good, bad, request, update or (lambda _: None))
        # The history holds no instruction counts, so those bear on no alert.
        if metric == "time":
            series = SeriesKey(bisection.benchmark, machine, request.environment_in(session.matrix))
            for alert in record_bisection(project, series, bisection):
                log.info("this is now part of alert %s", alert.id)
    return bisection


def profile(
    base: str,
    head: str | None = None,
    *,
    config: Path | str | None = None,
    bench: str | None = None,
    budget: float | str = "1m",
    html: Path | str | None = None,
    speedscope: Path | str | None = None,
    no_build: bool = False,
    python: str | Sequence[str] = (),
    environment: str | Sequence[str] = (),
    package: str | None = None,
    at: str | None = None,
    queue: str | None = None,
    machine: str | None = None,
    progress: Progress | None = None,
    **suite: Unpack[SuiteOptions],
) -> ProfileResult:
    """Say which functions of one benchmark cost more or less at `head`, or in the working tree.

    `html` and `speedscope` are files to write the flame graph to.
    """
    from perfkit.tracker.report.flame_page import save_profile
    from perfkit.tracker.why.on_demand import run_profile

    request = _request(bench, None, budget, "time", True, environment, python, package, at)
    project, url = open_project(config, suite, package), queue_url(queue)
    page = output_path(html, sparing=[project.config_path, speedscope]) if html else None
    stacks = output_path(speedscope, sparing=[project.config_path]) if speedscope else None
    check_routing(url, machine)
    with (
        reporting_to(progress),
        _session(project, no_build, request.pythons, url, machine_name(machine)) as session,
    ):
        result = run_profile(session, base, head, request)
        save_profile(result, page, stacks)
    return result


def doctor(
    *, config: Path | str | None = None, budget: float | str = "10s", python: str | None = None
) -> Diagnosis:
    """Check this machine, and the project if there is one."""
    from perfkit.tracker.doctor.noise import measure_noise
    from perfkit.tracker.doctor.problems import (
        Diagnosis,
        machine_problems,
        noise_problems,
        project_problems,
    )

    seconds, cpu = parse_budget(budget), this_cpu()
    problems = [*project_problems(config), *machine_problems()]
    noise = measure_noise(seconds, python)
    return Diagnosis(cpu.model, cpu.kind, cpu.bf16_path, noise, [*problems, *noise_problems(noise)])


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
    git_range: str | None = None,
    *,
    config: Path | str | None = None,
    results: Path | str | None = None,
    csv: Path | str | None = None,
    bench: str | None = None,
) -> AlertsResult:
    """List the changes in a history, or in a range of it. Nothing is written."""
    source = find_source(config=config, results=results, csv=csv)
    loaded = load_history(source, bench=bench)
    with Store(source.store_path) as store:
        now = review(loaded, store).within(git_range)
    health, tags = notices(loaded, time.time()), loaded.timeline.tags
    named = {
        at
        for each in (*now.alerts, *now.masked)
        for at in (each.good, each.bad, each.culprit, each.fixed_by)
    }
    return AlertsResult(
        series=len(loaded.series),
        points=loaded.points,
        alerts=now.alerts,
        incidents=now.incidents,
        masked=now.masked,
        warnings=[*loaded.warnings, *(str(each) for each in health if not each.shown_after)],
        health=health,
        tags={commit: tag for commit, tag in tags.items() if commit in named},
        silent=loaded.silent,
    )


def triage(
    action: Action,
    target: str | None = None,
    *,
    before: str | None = None,
    commit: str | None = None,
    machine: str | None = None,
    note: str | None = None,
    by: str | None = None,
    config: Path | str | None = None,
    results: Path | str | None = None,
    csv: Path | str | None = None,
) -> TriageResult:
    """Accept, dismiss or reopen an id; mute or unmute a series; exclude or include its `commit`.

    With `before`, accept or dismiss every undecided regression that precedes that commit.
    """
    from perfkit.tracker.report.directory import mark_triaged

    if action not in get_args(Action):
        raise PerfkitError(f"{action!r} is no action; choose from {', '.join(get_args(Action))}")
    if before is not None and (action not in ("accept", "dismiss") or commit):
        raise PerfkitError("--before goes only with accept or dismiss, and with no other commit")
    if before is None and target is None:
        raise PerfkitError(f"{action} needs an id or a series; `perfkit alerts` lists them")
    source = find_source(config=config, results=results, csv=csv)
    loaded = load_history(source)
    with Store(source.store_path, write=True) as store:
        old = review(loaded, store)
        if before is not None:
            chosen, keys = alerts_before(old, before, target, machine), []
        elif action not in ALERT_ACTIONS:
            chosen, keys = [], find_series(old, target or "", machine)
        elif commit or machine:
            raise PerfkitError(f"{action} takes only an id; leave out the commit and machine")
        else:
            chosen, keys = alerts_to_decide(old, action, target or ""), []
        decide(store, old, action, chosen or keys, commit=commit, note=note, by=by)
        new = review(loaded, store, previous=old).alerts
    ids, named = {alert.id for alert in chosen}, {*keys, *(alert.series for alert in chosen)}
    if named:
        mark_triaged(source.reports_dir)
    concerned = [each for each in new if (each.id in ids if ids else each.series in named)]
    return TriageResult(action, concerned, sorted(named))


def report(
    git_range: str | None = None,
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
    directory = Path(out or source.reports_dir)
    with Store(source.store_path) as store:
        index = write_report(
            source, review(loaded, store).within(git_range), store, directory.resolve()
        )
    return ReportResult(index, loaded.warnings)


def _session(
    project: Project, no_build: bool, pythons: tuple[str, ...], url: str | None, machine: str
) -> AbstractContextManager[Session]:
    from perfkit.tracker.builds.builder import BuildOptions
    from perfkit.tracker.measuring.local import open_local_executor
    from perfkit.tracker.measuring.session import open_session

    options = BuildOptions(no_build=no_build, pythons=tuple(dict.fromkeys(pythons)))
    if url is None:
        return open_session(project, options, open_local_executor, machine)
    from perfkit.fleet.executor import open_fleet_executor

    remote = partial(open_fleet_executor, url=url, machine=machine)
    return open_session(project, options, remote, machine)


def _request(
    bench: str | None,
    percent: float | None,
    budget: float | str,
    metric: Metric,
    measure_all: bool,
    environment: str | Sequence[str] | None,
    python: str | Sequence[str] | None,
    package: str | None,
    at: str | None,
) -> Request:
    from perfkit.tracker.verdicts.request import Request

    if percent is not None and not 0 < percent < math.inf:
        raise PerfkitError(
            f"a threshold of {percent:g}% cannot be met; give one above 0, such as 3"
        )
    threshold, seconds = percent and percent / 100, parse_budget(budget)
    sides = (environment,) if isinstance(environment, str) else tuple(environment or ())
    return Request(
        Selection(bench),
        threshold,
        seconds,
        metric,
        measure_all,
        sides,
        _several(python),
        package,
        at,
    )


def _several(pythons: str | Sequence[str] | None) -> tuple[str, ...]:
    """A relative path starts here, and not in the configuration's folder."""
    given = [pythons] if isinstance(pythons, str) else pythons or ()
    return tuple(os.path.abspath(os.path.expanduser(at)) if os.sep in at else at for at in given)
