"""Checks what new packages did, by setting the old environment against the new at one commit."""

import logging
import math
from collections import defaultdict
from dataclasses import dataclass

from perfkit.tracker.alerts.alert import Alert
from perfkit.tracker.alerts.evidence import add_evidence
from perfkit.tracker.alerts.review import Review
from perfkit.tracker.bisection.lineage import SequenceLineage
from perfkit.tracker.bisection.locate import Search
from perfkit.tracker.bisection.run import explain_change
from perfkit.tracker.budget import Deadline
from perfkit.tracker.builds.packages import is_direct, package_changes
from perfkit.tracker.builds.revision import Revision, Unmeasurable
from perfkit.tracker.formatting import format_packages
from perfkit.tracker.measuring.session import Session
from perfkit.tracker.measuring.suite import Benchmark
from perfkit.tracker.measuring.tasks import RunSuite
from perfkit.tracker.selection import Selection
from perfkit.tracker.storage.records import Bisection, Comparison, PackageChange, SeriesKey
from perfkit.tracker.storage.store import Store
from perfkit.tracker.storage.tables import PACKAGE_LOCKS, PackageLock
from perfkit.tracker.verdicts.scheduling import PATIENCE, is_answered, run_trials
from perfkit.tracker.verdicts.trial import start_trials

log = logging.getLogger(__name__)

# Without pairs, a benchmark is suspected if each of these runs is worse than its recent worst.
_UNPAIRED_RUNS = 3
_RECENT_VALUES = 5
_LEAST_UNPAIRED_CHANGE = 0.1
_NO_OLD_ENVIRONMENT = "the old packages cannot be installed again, so this is not a paired run"


@dataclass(frozen=True)
class UpgradeCheck:
    session: Session
    store: Store
    review: Review
    selection: Selection

    def check_lock(self, newest: Revision, deadline: Deadline) -> None:
        """Resolve last night's commit afresh, and judge any package that differs from its lock.

        The lock moves on only once that is done, so a night that runs out of time loses nothing.
        """
        session = self.session
        name = f"{newest.environment} {self.selection.pattern or ''}".strip()
        lock = self.store.get(PACKAGE_LOCKS, machine=session.machine, environment=name)
        if lock and session.repository.find(lock.commit):
            locked = newest._replace(commit=lock.commit)
            changes = package_changes(lock.packages, self._packages(locked) or lock.packages)
            if changes and not self._judge(locked, changes, {}, deadline, lock.packages):
                return
        if packages := self._packages(newest):
            place = {"machine": session.machine, "environment": name, "commit": newest.commit}
            self.store.put(PACKAGE_LOCKS, PackageLock(**place, packages=packages))

    def check_alerts(self, revision: Revision, alerts: list[Alert], deadline: Deadline) -> None:
        """Judge the packages that changed along with steps in the history, at the commit before."""
        groups: dict[tuple[PackageChange, ...], dict[str, Alert]] = defaultdict(dict)
        for alert in alerts:
            groups[tuple(self.review.entry(alert).finding.packages)][alert.benchmark] = alert
        for changes, own in groups.items():
            is_here = self.session.repository.find(revision.commit)
            if not deadline.passed and is_here and self._packages(revision):
                self._judge(revision, list(changes), own, deadline, {})

    def _packages(self, revision: Revision) -> dict[str, str] | None:
        try:
            return self.session.packages(revision)
        except Unmeasurable:
            return None

    def _judge(
        self,
        new: Revision,
        changes: list[PackageChange],
        alerts: dict[str, Alert],
        deadline: Deadline,
        locked: dict[str, str],
    ) -> bool:
        """Judge the alerts' benchmarks, or else all. Return whether the time sufficed."""
        session = self.session
        log.info("the packages have changed: %s", format_packages(changes))
        selection = Selection.exactly(*alerts) if alerts else self.selection
        listed = session.suite(new).benchmarks.values()
        benchmarks = [each for each in listed if selection.matches(each.name)]

        def save(name: str, found: Comparison | Bisection) -> None:
            key = SeriesKey(name, session.machine, new.environment)
            alert = alerts[name].id if alerts else None
            add_evidence(self.store, key, new.commit, new.commit, found, "nightly", alert=alert)

        pins = tuple((each.name, locked.get(each.name, each.before)) for each in changes)
        lineage = _one_package_at_a_time(new, changes, pins)
        old = next(iter(lineage.names))
        # Where an origin was not recorded, an index's namesake must not stand in for a URL.
        direct = {name for name, package in session.packages(new).items() if is_direct(package)}
        is_possible = all(
            name != "python" and not (name in direct and package and " " not in package)
            for name, package in pins
        )
        if not (is_possible and session.matrix.find(new.environment).built and self._packages(old)):
            unpaired = [Comparison.without_pairs(name, _NO_OLD_ENVIRONMENT) for name in alerts]
            for each in unpaired or self._compare_unpaired(new, benchmarks):
                save(each.benchmark, each.model_copy(update={"packages": changes}))
            return True
        trials = start_trials(old, new, benchmarks, patience=PATIENCE)
        run_trials(session.executor, trials, deadline.share(0.7), is_done=is_answered)
        for trial in trials:
            if trial.pairs or trial.failure:
                comparison = trial.comparison().model_copy(update={"packages": changes})
                save(trial.benchmark.name, comparison)
        for trial in trials:
            if trial.verdict == "regression" and not deadline.passed:
                found = explain_change(session, Search(session.executor, lineage, deadline), trial)
                if found.culprit or not deadline.passed:
                    ends = {"good": new.commit, "bad": new.commit}
                    save(trial.benchmark.name, found.model_copy(update=ends))
        return all(trial.is_settled or len(trial.pairs) >= PATIENCE for trial in trials)

    def _compare_unpaired(self, new: Revision, benchmarks: list[Benchmark]) -> list[Comparison]:
        """Run the suite again, and find what is clearly worse than in the history."""
        limits = {each.name: (each, self._recent(new, each)) for each in benchmarks}
        values: dict[str, list[float]] = {name: [] for name in limits if limits[name][1]}
        for _ in range(_UNPAIRED_RUNS):
            if values:
                task = RunSuite(revision=new, bench=Selection.exactly(*values).pattern)
                measured = self.session.executor.submit(task).result().measurements
                values = {
                    name: [*values[name], value]
                    for name, each in measured.items()
                    if (value := each.value) is not None and _is_worse(value, *limits[name])
                }
        found = []
        for name, after in values.items():
            benchmark, before = limits[name]
            ratio = sorted(after)[len(after) // 2] / before[-1] if before[-1] else None
            figures = {
                "ratio": ratio,
                "unit": benchmark.unit,
                "before": before[-1:],
                "after": after,
            }
            found.append(
                Comparison.without_pairs(name, _NO_OLD_ENVIRONMENT).model_copy(update=figures)
            )
        return found

    def _recent(self, revision: Revision, benchmark: Benchmark) -> list[float]:
        """Give the last values up to the revision's commit, on the level that it lies on."""
        history = self.review.history
        key = SeriesKey(benchmark.name, self.session.machine, revision.environment)
        series, end = history.find_series(key), history.position_of.get(revision.commit)
        if series is None or end is None:
            return []
        levels = self.review.series[series.key].levels
        start = max((level.start for level in levels if level.start <= end), default=0)
        values = series.values[(start <= series.positions) & (series.positions <= end)]
        return list(map(float, values[-(1 if benchmark.declaration.exact else _RECENT_VALUES) :]))


def _is_worse(value: float, benchmark: Benchmark, recent: list[float]) -> bool:
    declaration = benchmark.declaration
    least = max(declaration.threshold or 0, _LEAST_UNPAIRED_CHANGE)
    return math.isfinite(value) and all(
        declaration.kind(rose=value > old) == "regression"
        and (
            declaration.moved(old, value)
            if declaration.exact
            else abs(value - old) > least * abs(old)
        )
        for old in recent
    )


def _one_package_at_a_time(
    new: Revision, changes: list[PackageChange], pins: tuple[tuple[str, str | None], ...]
) -> SequenceLineage:
    """Lead from the old packages to the new. Each revision is named for the one that it changes."""
    names = ["the old packages", *(f"{each.name} {each.after or 'absent'}" for each in changes)]
    return SequenceLineage({new._replace(pins=pins[at:]): name for at, name in enumerate(names)})
