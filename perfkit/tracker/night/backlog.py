"""Works through a night's commits, in the order that teaches most, as far as the time goes."""

import logging
import time
from collections.abc import Callable
from statistics import median

from perfkit.tracker.alerts.review import Review
from perfkit.tracker.budget import Deadline
from perfkit.tracker.builds.revision import Revision, Unmeasurable
from perfkit.tracker.measuring.executor import completed
from perfkit.tracker.measuring.session import Session
from perfkit.tracker.measuring.tasks import RunSuite, SuiteRun
from perfkit.tracker.night.commits import next_commit, since_last_night
from perfkit.tracker.night.results import ResultWriter
from perfkit.tracker.selection import Selection
from perfkit.tracker.storage.store import Store
from perfkit.tracker.storage.tables import BACKLOGS, Backlog, CommitRun

log = logging.getLogger(__name__)


class CommitBacklog:
    def __init__(
        self,
        session: Session,
        store: Store,
        selection: Selection,
        line: list[str],
        *,
        whole_line: bool,
        again: bool,
    ) -> None:
        """Take all of the line of commits, or only what is new on it since the last night."""
        self._session = session
        self._store = store
        self._selection = selection
        self._line = wanted = line
        self._writer = ResultWriter(session, store, selection)
        self.runs: list[CommitRun] = []
        done = {each.name: self._writer.done(line, each.name) for each in session.matrix.available}
        self._known = set[str]().union(*done.values())
        self._name = None if whole_line else f"{session.machine} {selection.pattern or ''}"
        if self._name:
            left_over = store.get(BACKLOGS, name=self._name)
            waiting = set(left_over.commits if left_over else ())
            wanted = [*since_last_night(line, self._known, waiting), line[-1]]
            if self._known.isdisjoint(line) and len(set(wanted)) < len(line):
                log.info("the first night takes the newest commits; give a RANGE for older ones")
        lacking = {
            commit: [name for name in done if again or commit not in done[name]]
            for commit in wanted
        }
        self._due = {commit: names for commit, names in lacking.items() if names}
        """The environments that each commit still lacks."""
        self._started: set[str] = set()
        self._chosen: list[Revision] = []
        self._unbuilt: dict[Revision, Unmeasurable] = {}
        """These did not build, and nothing showed that the commit is at fault. They stay due."""
        self._retried: set[Revision] = set()
        self._total = len(self._due)
        self._save()

    @property
    def due(self) -> list[str]:
        return list(self._due)

    @property
    def unbuilt(self) -> dict[str, str]:
        """Why a commit is left for the next night, by the name of its environment."""
        return {at.environment: error.where_and_why for at, error in self._unbuilt.items()}

    def work(self, deadline: Deadline, review_now: Callable[[], Review]) -> bool:
        """Measure commits, the night's first whatever the budget. Return whether any was."""

        def take() -> tuple[tuple[Revision, float], RunSuite] | None:
            if not self._chosen and self._may_start(deadline):
                self._start(self._choose(deadline, review_now))
            if not self._chosen and not deadline.passed:
                self._retry_unbuilt()
            if not self._chosen:
                return None
            revision = self._chosen.pop(0)
            task = RunSuite(revision=revision, bench=self._selection.pattern)
            return (revision, time.time()), task

        before = len(self.runs)
        for (revision, started_at), future in completed(self._session.executor, take):
            try:
                outcome = future.result()
            except Unmeasurable as error:
                if error.stage == "setup":
                    log.info("  %s; this is not held against the commit", error.where_and_why)
                    self._unbuilt[revision] = error
                    continue
                outcome = SuiteRun(seconds=0, problem=str(error))
            self._finish(self._writer.write(revision, started_at, outcome))
        return len(self.runs) > before

    def _retry_unbuilt(self) -> None:
        """A commit that was built since can serve as the control that they lacked."""
        built = {run.environment for run in self.runs if run.fingerprint}
        for revision in self._unbuilt.keys() - self._retried:
            if revision.environment in built:
                del self._unbuilt[revision]
                self._retried.add(revision)
                self._chosen.append(revision)

    def _may_start(self, deadline: Deadline) -> bool:
        is_in_time = not self._started or self._seconds_a_commit() < deadline.remaining
        return is_in_time and not self._started.issuperset(self._due)

    def _choose(self, deadline: Deadline, review_now: Callable[[], Review]) -> str:
        waiting = self._due.keys() - self._started
        rounds = len(waiting) / self._session.executor.capacity
        is_short = self.runs and self._seconds_a_commit() * rounds > deadline.remaining
        suspects = self._suspects(review_now()) if is_short else set()
        oldest = next(each for each in self._line if each in self._known or each in self._due)
        return next_commit(self._line, waiting, oldest not in waiting, suspects)

    def _start(self, commit: str) -> None:
        subject = self._session.repository.commits([commit])[commit].subject
        self._started.add(commit)
        self._known.add(commit)
        log.info("[%d/%d] %s %s", len(self._started), self._total, commit[:8], subject[:72])
        self._chosen = [Revision(commit, name) for name in self._due[commit]]

    def _finish(self, run: CommitRun) -> None:
        self.runs.append(run)
        if run.problem:
            log.info("  %s failed in %s: %s", run.commit[:8], run.environment, run.problem)
        else:
            for name, reason in run.failures.items():
                log.info("  %s failed at %s: %s", name, run.commit[:8], reason)
            log.info("  %s measured in %s, %.0f s", run.commit[:8], run.environment, run.seconds)
        self._due[run.commit].remove(run.environment)
        if not self._due[run.commit]:
            del self._due[run.commit]
            self._save()

    def _seconds_a_commit(self) -> float:
        seconds = [run.seconds for run in self.runs if not run.problem] or [0.0]
        return median(seconds) * len(self._session.matrix.available)

    def _suspects(self, review: Review) -> set[str]:
        """List the commits within the ranges of open alerts."""
        position = {commit: index for index, commit in enumerate(self._line)}
        ranges = {
            (each.good, each.bad) for each in review.alerts if each.is_open and not each.culprit
        }
        return {
            commit
            for good, bad in ranges
            for commit in self._line[position.get(good, 0) : position.get(bad, 0)]
        }

    def _save(self) -> None:
        if self._name:
            self._store.put(BACKLOGS, Backlog(name=self._name, commits=self.due))
