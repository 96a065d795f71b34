"""One night, from the new commits to the report."""

import logging
import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path

from perfkit.tracker.alerts.alert import Alert
from perfkit.tracker.alerts.review import Review, remember, review
from perfkit.tracker.alerts.status import explanation
from perfkit.tracker.budget import Deadline
from perfkit.tracker.builds.revision import Revision
from perfkit.tracker.history.source import Source, load_history
from perfkit.tracker.measuring.session import Session
from perfkit.tracker.night.anchors import AnchorCheck
from perfkit.tracker.night.backlog import CommitBacklog
from perfkit.tracker.night.commits import line_of_commits
from perfkit.tracker.night.groups import time_groups
from perfkit.tracker.night.investigation import Investigator
from perfkit.tracker.night.remainders import RemainderCheck
from perfkit.tracker.night.results import check_writable
from perfkit.tracker.night.upgrades import UpgradeCheck
from perfkit.tracker.project import Project
from perfkit.tracker.publish import close_night, recorded_night
from perfkit.tracker.selection import Selection
from perfkit.tracker.storage.records import Bisection
from perfkit.tracker.storage.store import Store, store_path
from perfkit.tracker.storage.tables import RUNS

log = logging.getLogger(__name__)

# This much of the budget may go to new commits before the paired runs get their turn.
_MEASURING_SHARE = 0.6
_GROUPS_SHARE = 0.4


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
            "unreached": list(dict.fromkeys(work.unreached)),
            "pythons": {at.name: at.asked_for for at in session.matrix.available if at.asked_for},
            "problem": describe_missing(missing) if missing else None,
        }
        night, judged = night.model_copy(update=outcome), work.review()
        index, new = close_night(project, store, night, judged)
    new = [alert for alert in new if _is_the_nights_finding(alert, judged)]
    explained = (explanation(alert, judged.log(alert)) for alert in new)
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
    )


def _is_the_nights_finding(alert: Alert, judged: Review) -> bool:
    """A regression that only `perfkit bisect` has seen failed that command, and fails no night."""
    sources = {each.source for each in judged.log(alert).evidence}
    return judged.candidates[alert.id].in_history or bool(sources & {"nightly", "anchor"})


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
        self._review: Review | None = None
        self._reviewed_runs = 0
        self.unreached: list[str] = []
        whole_line = bool(plan.git_range or plan.tags)
        self.backlog = CommitBacklog(
            session, store, plan.selection, self._line, whole_line=whole_line, again=plan.again
        )

    def run(self) -> None:
        session, store, selection = self._session, self._store, self._plan.selection
        if not self.backlog.due:
            log.info("no commit is left to measure")
        self.backlog.work(self._deadline.share(_MEASURING_SHARE), self.review)
        newest = [Revision(self._line[-1], each.name) for each in session.matrix.available]
        for index, revision in enumerate(newest):
            share = self._deadline.share(0.5 / (len(newest) - index))
            UpgradeCheck(session, store, self.review(), selection).check_lock(revision, share)
        self._investigate(self._deadline.share(0.6))
        history, share = self.review().history, self._deadline.share(_GROUPS_SHARE)
        time_groups(session, store, history, self._line[-1], selection, share)
        if not self._plan.tags and (start := self._first_anchor()):
            anchoring = self._deadline.share(0.6)
            for index, revision in enumerate(newest):
                share = anchoring.share(1 / (len(newest) - index))
                anchors = AnchorCheck(session, store, self.review(), start)
                anchors.check_on_the_way(revision, selection, share.share(0.5))
                anchors = AnchorCheck(session, store, self.review(), start)
                self.unreached += anchors.check(revision, selection, share)
        self._investigate(self._deadline)
        while RemainderCheck(session, store, self.review()).check(selection, self._deadline):
            self._investigate(self._deadline)
        if self.backlog.work(self._deadline, self.review):
            self._investigate(self._deadline)

    def review(self) -> Review:
        """Review the history as it stands. It is read again only after new runs."""
        previous = self._review if self._reviewed_runs == len(self.backlog.runs) else None
        history = previous.history if previous else load_history(Source.of(self._session.project))
        self._review = review(history, self._store, previous=previous)
        self._reviewed_runs = len(self.backlog.runs)
        return self._review

    def _investigate(self, deadline: Deadline) -> None:
        session, store, selection = self._session, self._store, self._plan.selection
        remember(store, suspected := self.review(), by_nightly=True)
        Investigator(session, store, suspected).investigate(selection, deadline)
        UpgradeCheck(session, store, self.review(), selection).check_alerts(deadline)

    def _first_anchor(self) -> str | None:
        """Take the newest commit that an earlier night measured, or else tonight's oldest."""
        tonight = {run.commit for run in self.backlog.runs if not run.problem}
        line = self._session.repository.first_parents(self._line[-1])
        earlier = [commit for commit in line if commit in self._earlier]
        return next(iter(earlier[-1:] or [commit for commit in line if commit in tonight]), None)
