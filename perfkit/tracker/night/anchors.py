"""Pairs the newest commit with each benchmark's anchor, whatever the history suspects.

An anchor stays until a change is confirmed or accepted, so small changes add up against it.
"""

import logging
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from perfkit.tracker.alerts.evidence import add_evidence
from perfkit.tracker.alerts.review import Review
from perfkit.tracker.alerts.status import is_answered
from perfkit.tracker.bisection.lineage import CommitLineage
from perfkit.tracker.budget import Deadline
from perfkit.tracker.builds.revision import Revision, Unmeasurable
from perfkit.tracker.formatting import format_count
from perfkit.tracker.git import Repository, git
from perfkit.tracker.measuring.session import Session
from perfkit.tracker.measuring.suite import Benchmark
from perfkit.tracker.night.investigation import run_night_trials
from perfkit.tracker.selection import Selection
from perfkit.tracker.storage.records import SeriesKey
from perfkit.tracker.storage.store import Store
from perfkit.tracker.storage.tables import Evidence
from perfkit.tracker.verdicts.scheduling import PATIENCE
from perfkit.tracker.verdicts.trial import Trial, start_trials

log = logging.getLogger(__name__)

# Benchmarks are settled a few at a time, since one pair of each would settle none.
_BATCH = 20


@dataclass(frozen=True)
class AnchorCheck:
    session: Session
    store: Store
    review: Review
    start: str
    """The anchor of a benchmark that has none yet."""
    _added: list[Evidence] = field(default_factory=list)

    def check(self, newest: Revision, selection: Selection, deadline: Deadline) -> list[str]:
        """Log a paired run for each benchmark. Return those that the time did not suffice for."""
        return self._pair(newest, selection.matches, deadline)

    def check_on_the_way(self, newest: Revision, selection: Selection, deadline: Deadline) -> None:
        """Pair benchmarks at those of the night's commits that `newest` would hide.

        A fix and a later regression would cancel out. And an anchor moves past a confirmed
        change, so a smaller one just before it would never be paired.
        """
        repository, names = self.session.repository, defaultdict[str, set[str]](set)
        for incident in self.review.incidents:
            fixes = {each.fixed_by for each in incident.alerts if each.fixed_by}
            for alert in incident.alerts:
                if alert.status in ("confirmed", "fixed") and selection.matches(alert.benchmark):
                    for commit in (alert.good, *fixes):
                        names[commit].add(alert.benchmark)
        for commit in repository.first_parents(newest.commit, after=self.start):
            if commit in names and not deadline.passed:
                self._pair(newest._replace(commit=commit), names[commit].__contains__, deadline)

    def _pair(
        self, newest: Revision, is_chosen: Callable[[str], bool], deadline: Deadline
    ) -> list[str]:
        try:
            listed = self.session.suite(newest).benchmarks.values()
        except Unmeasurable:
            return []
        trials = self._trials(newest, [each for each in listed if is_chosen(each.name)])
        unreached = []
        by_anchor: dict[Revision, list[Trial]] = defaultdict(list)
        for trial in trials:
            by_anchor[trial.before].append(trial)
        for anchor, group in by_anchor.items():
            if not deadline.passed:
                count = format_count(len(group), "benchmark")
                log.info("pairing %s with %s, the anchor of %s", newest, anchor, count)
            for first in range(0, len(group), _BATCH):
                batch = group[first : first + _BATCH]
                run_night_trials(self.session.executor, batch, deadline)
            for trial in group:
                name, comparison = trial.benchmark.name, trial.comparison()
                key = SeriesKey(name, self.session.machine, newest.environment)
                ends = anchor.commit, newest.commit
                self._added.append(add_evidence(self.store, key, *ends, comparison, "anchor"))
                if not is_answered(comparison):
                    unreached.append(name)
        return unreached

    def _trials(self, newest: Revision, benchmarks: list[Benchmark]) -> list[Trial]:
        """Start the trials that are due. Those that have waited longest for an answer are first."""
        runs: dict[str, list[Evidence]] = defaultdict(list)
        for each in (*self.review.evidence, *self._added):
            # Runs on any machine count, so that another host does not move the anchors.
            if each.source == "anchor" and each.environment == newest.environment:
                runs[each.benchmark].append(each)
        shared: dict[str, str | None] = {}
        due = []
        for benchmark in benchmarks:
            key = SeriesKey(benchmark.name, self.session.machine, newest.environment)
            earlier = runs[benchmark.name]
            own = [each for each in earlier if each.machine == self.session.machine]
            answered = [each for each in own if each.comparison and is_answered(each.comparison)]
            anchor = self._anchor(key, next(reversed(own or earlier), None), newest)
            if anchor not in shared:
                shared[anchor] = _shared_ancestor(self.session.repository, anchor, newest.commit)
            if (before := shared[anchor]) is None or self._is_known(key, benchmark, before):
                continue
            if not any((each.good, each.bad) == (before, newest.commit) for each in answered):
                waited_since = (answered[-1].at or 0.0) if answered else 0.0
                due.append((waited_since, newest._replace(commit=before), benchmark))
        due.sort(key=lambda each: each[0])
        benchmarks = [benchmark for _, _, benchmark in due]
        trials = start_trials(newest, newest, benchmarks, patience=PATIENCE, exposure=None)
        for trial, (_, anchor_revision, _) in zip(trials, due, strict=True):
            trial.before = anchor_revision
        return trials

    def _anchor(self, key: SeriesKey, last: Evidence | None, newest: Revision) -> str:
        anchor = self.start
        if last and (seen := last.comparison):
            has_moved = seen.verdict in ("regression", "improvement")
            anchor = last.bad if has_moved or seen.note else last.good
        until = self.review.history.locate(newest.commit)
        settled = [
            each
            for each in self.review.settled_since(key, anchor)
            if each.cause == "commit" and (until is None or self.review.position(each) <= until)
        ]
        if not settled:
            return anchor
        return _on_main_line(
            self.session.repository, settled[-1].culprit or settled[-1].bad, newest
        )

    def _is_known(self, key: SeriesKey, benchmark: Benchmark, anchor: str) -> bool:
        """A muted series is not judged, and an exact one's history may already do so."""
        history = self.review.history
        if (series := history.find_series(key)) is None:
            return False
        has_anchor = history.position_of.get(anchor) in series.positions
        return self.review.series[series.key].muted or (benchmark.declaration.exact and has_anchor)


def _on_main_line(repository: Repository, commit: str, newest: Revision) -> str:
    """From a commit in a merged branch, the main line's older changes would look new."""
    lineage, revision = CommitLineage(repository), newest._replace(commit=commit)
    line = lineage.first_parents(newest, revision) if repository.find(commit) else []
    if not line or lineage.parents(line[0])[:1] == [revision]:
        return commit
    at = lineage.arrival(commit, line)
    return line[at].commit if at < len(line) else commit


def _shared_ancestor(repository: Repository, anchor: str, newest: str) -> str | None:
    """Give the anchor, or where a rebase left it; None if `newest` does not come after that."""
    if not repository.find(anchor) or repository.is_ancestor(newest, anchor):
        return None
    if repository.is_ancestor(anchor, newest):
        return anchor
    new = git(repository.path, "rev-list", "--first-parent", newest, f"^{anchor}", "--").split()
    return next(iter(repository.parents(new[-1])), None)
