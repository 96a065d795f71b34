"""Works through a night's commits, in the order that teaches most, as far as the time goes."""

from collections.abc import Callable
from statistics import median

from perfkit.errors import PerfkitError
from perfkit.tracker.alerts.review import Review
from perfkit.tracker.budget import Deadline
from perfkit.tracker.night.recorder import Recorder
from perfkit.tracker.night.selection import commits_in_range, next_commit, since_last_night
from perfkit.tracker.storage.tables import BACKLOGS, Backlog, CommitRun


class CommitQueue:
    def __init__(self, recorder: Recorder, git_range: str | None, *, again: bool) -> None:
        self._recorder = recorder
        self._rig = rig = recorder.rig
        repository = rig.repository
        self.runs: list[CommitRun] = []
        if git_range:
            self._line = commits_in_range(repository, git_range)
        else:
            branch = rig.project.config.branches[0] or "HEAD"
            if not (tip := repository.find(branch)):
                raise PerfkitError(
                    f"{repository.path} has no commit on {branch!r}, which is the first of "
                    'the configuration\'s "branches"; correct that, or give a RANGE'
                )
            self._line = repository.first_parents(tip)
        done = {name: recorder.done(self._line, name) for name in rig.environments}
        self._known = set[str]().union(*done.values())

        wanted = self._line
        self._backlog_key = None if git_range else f"{recorder.machine} {recorder.bench or ''}"
        if self._backlog_key:
            left_over = recorder.store.get(BACKLOGS, name=self._backlog_key)
            wanted = since_last_night(
                self._line, self._known, set(left_over.commits if left_over else ())
            )
            wanted = [*wanted, self._line[-1]]
        lacking = {
            commit: [name for name in done if again or commit not in done[name]]
            for commit in wanted
        }
        self._due = {
            commit: environments for commit, environments in lacking.items() if environments
        }
        self._running: set[str] = set()
        """Of those due."""
        self._total = len(self._due)
        self._save_backlog()

    @property
    def due(self) -> list[str]:
        return list(self._due)

    def work(self, deadline: Deadline, review_now: Callable[[], Review]) -> bool:
        """The night's first commit is measured whatever the budget. Says whether any was."""
        before = len(self.runs)
        while True:
            while self._may_start(deadline):
                self._start(self._choose(deadline, review_now))
            if not self._running:
                return len(self.runs) > before
            self._finish()

    def _may_start(self, deadline: Deadline) -> bool:
        if len(self._running) == len(self._due) or (self._running and not self._rig.room):
            return False
        is_first = not (self.runs or self._running)
        return is_first or self._seconds_a_commit() < deadline.remaining

    def _choose(self, deadline: Deadline, review_now: Callable[[], Review]) -> str:
        waiting = self._due.keys() - self._running
        rounds = len(waiting) / (len(self._running) + 1)
        is_short = self.runs and self._seconds_a_commit() * rounds > deadline.remaining
        suspects = self._suspects(review_now()) if is_short else set()
        return next_commit(self._line, waiting, self._has_baseline(), suspects)

    def _start(self, commit: str) -> None:
        subject = self._rig.repository.commits([commit])[commit].subject
        self._running.add(commit)
        self._known.add(commit)
        number = self._total - len(self._due) + len(self._running)
        self._rig.progress(f"[{number}/{self._total}] {commit[:8]} {subject[:72]}")
        for environment in self._due[commit]:
            self._recorder.start(commit, environment)

    def _finish(self) -> None:
        run, progress = self._recorder.finish(), self._rig.progress
        self.runs.append(run)
        if run.problem:
            progress(f"  {run.commit[:8]} failed in {run.environment}: {run.problem}")
        else:
            for name, reason in run.failures.items():
                progress(f"  {name} failed at {run.commit[:8]}: {reason}")
            progress(f"  {run.commit[:8]} measured in {run.environment}, {run.seconds:.0f} s")
        self._due[run.commit].remove(run.environment)
        if not self._due[run.commit]:
            del self._due[run.commit]
            self._running.remove(run.commit)
            self._save_backlog()

    def _seconds_a_commit(self) -> float:
        seconds = [run.seconds for run in self.runs if not run.problem] or [0.0]
        return median(seconds) * len(self._rig.environments)

    def _has_baseline(self) -> bool:
        oldest = next(each for each in self._line if each in self._known or each in self._due)
        return oldest in self._running or oldest not in self._due

    def _suspects(self, review: Review) -> set[str]:
        """The commits within open alerts' ranges."""
        position = {commit: index for index, commit in enumerate(self._line)}
        ranges = {
            (each.good, each.bad) for each in review.alerts if each.is_open and not each.culprit
        }
        return {
            commit
            for good, bad in ranges
            for commit in self._line[position.get(good, 0) : position.get(bad, 0)]
        }

    def _save_backlog(self) -> None:
        if self._backlog_key:
            self._recorder.store.put(BACKLOGS, Backlog(name=self._backlog_key, commits=self.due))
