"""One night, from the new commits to the report."""

import logging
import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path

from perfkit.tracker.alerts.alert import Alert
from perfkit.tracker.alerts.review import Review, review
from perfkit.tracker.budget import Deadline
from perfkit.tracker.builds.revision import Revision
from perfkit.tracker.git import DEEPEN
from perfkit.tracker.health import format_unpaired
from perfkit.tracker.history.source import Source, load_history
from perfkit.tracker.measuring.session import Session
from perfkit.tracker.night.backlog import CommitBacklog
from perfkit.tracker.night.commits import line_of_commits
from perfkit.tracker.night.groups import time_groups
from perfkit.tracker.night.investigation import Investigator, work_through
from perfkit.tracker.night.needs import Need, Scope, Why, needs
from perfkit.tracker.night.results import check_writable
from perfkit.tracker.night.upgrades import UpgradeCheck
from perfkit.tracker.project import Project
from perfkit.tracker.publish import close_night, recorded_night
from perfkit.tracker.selection import Selection
from perfkit.tracker.storage.records import Bisection
from perfkit.tracker.storage.store import Store, store_path
from perfkit.tracker.storage.tables import RUNS

log = logging.getLogger(__name__)

# A trace may go past the budget by this share of it, since it spares people a false suspicion.
_TRACING_SHARE = 0.1


@dataclass(frozen=True)
class NightPlan:
    machine: str
    git_range: str | None = None
    selection: Selection = field(default_factory=Selection)
    tags: bool = False
    again: bool = False
    seconds: float = math.inf


@dataclass(frozen=True)
class NightResult:
    measured: list[str]
    """Oldest first, as are the other commits."""
    failed: list[str]
    postponed: list[str]
    """The commits for which the budget did not suffice."""
    alerts: list[Alert]
    new_regressions: list[str]
    """The ids of the alerts that were confirmed tonight."""
    bisections: list[Bisection]
    """What was found out about those, worst first."""
    machine: str
    report: Path
    unreached: list[str]
    """The benchmarks that the budget left unsettled against their anchors. They go first next."""
    missing: dict[str, str]
    """Why each environment of the matrix that was left out cannot be made."""
    unpaired: dict[str, str]
    """Why pairs of a benchmark could not be taken, or cannot clear it, by its name."""


def run_night(
    project: Project, plan: NightPlan, open_session: Callable[[], AbstractContextManager[Session]]
) -> NightResult:
    check_writable(project, plan.machine)
    with (
        Store(store_path(project.results_dir), write=True) as store,
        recorded_night(project, store, plan.machine, plan.seconds) as night,
        open_session() as session,
    ):
        session.matrix.find()  # This refuses a matrix of which nothing can be made.
        work = _NightWork(session, store, plan)
        planned = work.backlog.due
        work.run()
        runs, missing = work.backlog.runs, session.matrix.missing | work.backlog.unbuilt
        outcome = {
            "measured": [
                at for at in planned if any(r.commit == at and not r.problem for r in runs)
            ],
            "failed": [at for at in planned if any(r.commit == at and r.problem for r in runs)],
            "postponed": work.backlog.due,
            "unreached": work.unreached,
            "unpaired": work.investigator.unpaired,
            "failed_environments": work.failed_environments(missing),
            "pythons": {at.name: at.asked_for for at in session.matrix.available if at.asked_for},
            "problem": describe_missing(missing) if missing else None,
        }
        night, judged = night.model_copy(update=outcome), work.review()
        index, new = close_night(project, store, night, judged)
    new = [alert for alert in new if _is_the_nights_finding(alert, judged)]
    explained = (judged.entry(alert).explanation for alert in new)
    return NightResult(
        measured=night.measured,
        failed=night.failed,
        postponed=night.postponed,
        alerts=judged.alerts,
        new_regressions=[alert.id for alert in new],
        bisections=[each.bisection for each in explained if each and each.bisection],
        machine=plan.machine,
        report=index,
        unreached=work.unreached,
        missing=missing,
        unpaired=night.unpaired,
    )


def _is_the_nights_finding(alert: Alert, judged: Review) -> bool:
    """A regression that only `perfkit bisect` has seen failed that command, and fails no night."""
    entry = judged.entry(alert)
    sources = {each.source for each in entry.evidence}
    return bool(entry.finding.seen or not sources or sources - {"command", "job"})


def describe_missing(missing: dict[str, str]) -> str:
    reasons = "; ".join(f"{name} ({reason})" for name, reason in missing.items())
    return (
        f"these environments cannot be made: {reasons}; mend that, or choose others with --python"
    )


class _NightWork:
    def __init__(self, session: Session, store: Store, plan: NightPlan) -> None:
        self._session = session
        self._store = store
        self._plan = plan
        self._deadline = Deadline.after(plan.seconds)
        branch = session.project.config.branches[0] or "HEAD"
        source = session.repository.source
        self._line = line_of_commits(source, branch, plan.git_range, tags=plan.tags)
        self._earlier = {run.commit for run in store.all(RUNS) if not run.problem}
        self._trunk = source.first_parents(self._line[-1])
        self.investigator = Investigator(session, store, self.review)
        self._review: Review | None = None
        self._reviewed_runs = 0
        self.unreached: list[str] = []
        whole_line = bool(plan.git_range or plan.tags)
        self.backlog = CommitBacklog(
            session, store, plan.selection, self._line, whole_line=whole_line, again=plan.again
        )

    def run(self) -> None:
        if not self.backlog.due:
            log.info("no commit is left to measure")
        if (
            self._earlier
            and self._earlier.isdisjoint(self._trunk)
            and self._session.repository.source.is_shallow()
        ):
            reason = f"this shallow clone has no earlier commit to pair with; {DEEPEN}"
            self.investigator.unpaired["every benchmark"] = reason
        left = work_through(self._due, self._meet, self._deadline)
        suspicions = [need for need in left if need.why == Why.SUSPICION]
        self.investigator.trace(suspicions, Deadline.after(self._plan.seconds * _TRACING_SHARE))
        anchors = [need for need in left if need.why == Why.ANCHOR]
        self.investigator.postpone(anchors)
        if unpaired := self.investigator.unpaired:
            log.warning("pairs could not judge %s", format_unpaired(unpaired))
        self.unreached = sorted({need.series.benchmark for need in anchors if need.series})

    def failed_environments(self, missing: dict[str, str]) -> dict[str, str]:
        """Why each gave nothing at the newest commit, unless that goes for all of them."""
        runs = self._store.all(RUNS, commit=self._line[-1], machine=self._session.machine)
        problems = {run.environment: run.problem for run in runs}
        names = [each.name for each in self._session.matrix.available]
        failed = missing | {name: why for name in names if (why := problems.get(name))}
        return failed if any(name in problems and name not in failed for name in names) else {}

    def review(self) -> Review:
        """Review the history as it stands. It is read again only after new runs."""
        previous = self._review if self._reviewed_runs == len(self.backlog.runs) else None
        history = previous.history if previous else load_history(Source.of(self._session.project))
        self._review = review(history, self._store, previous=previous)
        self._reviewed_runs = len(self.backlog.runs)
        return self._review

    def _due(self) -> list[Need]:
        session, now = self._session, self.review()
        environments = {each.name for each in session.matrix.available}
        here = [
            each.key
            for each in now.history.series
            if each.latest_machine == session.machine and each.latest_environment in environments
            if not each.retired and self._plan.selection.matches(each.key.benchmark)
        ]
        scope = Scope() if self._plan.tags else Scope(self._line[-1], self._first_anchor())
        chores = [Why.COMMITS] * bool(self.backlog.due) + [Why.LOCK, Why.GROUPS]
        return sorted([*map(Need, chores), *needs(now, here, scope)], key=lambda need: need.why)

    def _meet(self, batch: list[Need], deadline: Deadline) -> list[Need]:
        session, store, selection = self._session, self._store, self._plan.selection
        match batch[0].why:
            case Why.COMMITS:
                self.backlog.work(deadline, self.review)
                return []
            case Why.LOCK:
                for each in session.matrix.available:
                    check = UpgradeCheck(session, store, self.review(), selection)
                    check.check_lock(Revision(self._line[-1], each.name), deadline)
            case Why.GROUPS:
                history = self.review().history
                time_groups(session, store, history, self._line[-1], selection, deadline)
            case _:
                return self.investigator.meet(batch, deadline)
        return [] if deadline.passed else batch

    def _first_anchor(self) -> str | None:
        """Take the newest commit that an earlier night measured, or else tonight's oldest."""
        tonight = {run.commit for run in self.backlog.runs if not run.problem}
        earlier = [commit for commit in self._trunk if commit in self._earlier]
        return next(iter(earlier[-1:] or [at for at in self._trunk if at in tonight]), None)
