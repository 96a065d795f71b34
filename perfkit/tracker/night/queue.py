"""Works through a night's commits, in the order that teaches most, as far as the time goes."""

from collections.abc import Callable
from statistics import median

from perfkit.errors import PerfkitError
from perfkit.tracker.alerts.review import Review
from perfkit.tracker.budget import Deadline
from perfkit.tracker.night.recorder import Recorder
from perfkit.tracker.night.selection import commits_in_range, next_commit, since_last_night
from perfkit.tracker.storage.records import Backlog, CommitRun
from perfkit.tracker.storage.tables import BACKLOGS


class CommitQueue:
    def __init__(self, recorder: Recorder, git_range: str | None, *, again: bool) -> None:
        self._recorder = recorder
        self._workbench = workbench = recorder.workbench
        repository = workbench.repository
        self.runs: list[CommitRun] = []
        if git_range:
            self._line = commits_in_range(repository, git_range)
        else:
            branch = workbench.project.config.branches[0] or "HEAD"
            if not (tip := repository.find(branch)):
                raise PerfkitError(
                    f"{repository.path} has no commit on {branch!r}, which is the first of "
                    'the configuration\'s "branches"; correct that, or give a RANGE'
                )
            self._line = repository.first_parents(tip)
        done = {}
        for environment in workbench.environments:
            workbench.use_environment(environment)
            done[environment] = recorder.done(self._line)
        self._known = set[str]().union(*done.values())

        wanted = self._line
        self._backlog_key = None if git_range else f"{recorder.machine} {recorder.bench or ''}"
        if self._backlog_key:
            left_over = recorder.store.get(BACKLOGS, self._backlog_key) or Backlog(commits=[])
            wanted = since_last_night(self._line, self._known, set(left_over.commits))
            wanted = [*wanted, self._line[-1]]
        lacking = {
            commit: [name for name in done if again or commit not in done[name]]
            for commit in wanted
        }
        self._due = {
            commit: environments for commit, environments in lacking.items() if environments
        }
        self._total = len(self._due)
        self._save_backlog()

    @property
    def due(self) -> list[str]:
        return list(self._due)

    def work(self, deadline: Deadline, review_now: Callable[[], Review]) -> bool:
        """The night's first commit is measured whatever the budget. Says whether any was."""
        before = len(self.runs)
        while self._due and (not self.runs or self._seconds_a_commit() < deadline.remaining):
            is_short = self.runs and self._seconds_a_commit() * len(self._due) > deadline.remaining
            suspects = self._suspects(review_now()) if is_short else set()
            self._measure(next_commit(self._line, self._due, self._has_baseline(), suspects))
        return len(self.runs) > before

    def _measure(self, commit: str) -> None:
        workbench = self._workbench
        subject = workbench.repository.commits([commit])[commit].subject
        number = self._total - len(self._due) + 1
        workbench.progress(f"[{number}/{self._total}] {commit[:8]} {subject[:72]}")
        for environment in self._due[commit]:
            workbench.use_environment(environment)
            run = self._recorder.measure(commit)
            self.runs.append(run)
            if run.problem:
                workbench.progress(f"  failed in {environment}: {run.problem}")
                continue
            for name, reason in run.failures.items():
                workbench.progress(f"  {name} failed: {reason}")
            workbench.progress(f"  measured in {environment}, {run.seconds:.0f} s")
        del self._due[commit]
        self._known.add(commit)
        self._save_backlog()

    def _seconds_a_commit(self) -> float:
        seconds = [run.seconds for run in self.runs if not run.problem] or [0.0]
        return median(seconds) * len(self._workbench.environments)

    def _has_baseline(self) -> bool:
        return (
            next(each for each in self._line if each in self._known or each in self._due)
            not in self._due
        )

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
            self._recorder.store.put(BACKLOGS, self._backlog_key, Backlog(commits=self.due))
