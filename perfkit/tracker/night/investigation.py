"""The loop of a night and of the Bisect button: measure the top need, and fit again."""

import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from perfkit.tracker.alerts.evidence import add_evidence
from perfkit.tracker.alerts.review import Review
from perfkit.tracker.bisection.journal import open_journal
from perfkit.tracker.bisection.lineage import CommitLineage
from perfkit.tracker.bisection.locate import Search
from perfkit.tracker.bisection.run import explain_change
from perfkit.tracker.budget import Deadline
from perfkit.tracker.builds.revision import Revision, Unmeasurable
from perfkit.tracker.formatting import format_blame, format_commit, format_count
from perfkit.tracker.git import DEEPEN
from perfkit.tracker.history.series import Series
from perfkit.tracker.measuring.session import Session
from perfkit.tracker.measuring.tasks import Pair
from perfkit.tracker.night.needs import Need, Why, is_precise
from perfkit.tracker.night.upgrades import UpgradeCheck
from perfkit.tracker.selection import Selection
from perfkit.tracker.storage.records import Bisection, Comparison
from perfkit.tracker.storage.store import Store
from perfkit.tracker.storage.tables import EvidenceSource
from perfkit.tracker.verdicts.scheduling import PATIENCE, is_answered, run_trials
from perfkit.tracker.verdicts.trial import Trial, start_trials

log = logging.getLogger(__name__)

# No kind of need takes more of the time that is left at once, so that it starves no other.
_TURN_SHARE = 0.5
# Benchmarks are settled a few at a time, since one pair of each would settle none.
_BATCH = 20


def work_through(
    due: Callable[[], list[Need]],
    meet: Callable[[list[Need], Deadline], list[Need]],
    deadline: Deadline,
) -> list[Need]:
    """Meet needs as far as the time goes, and return those that are left.

    `due` gives them, the most urgent first. `meet` takes some that share their work, and returns
    those that are done. When one kind of need has used up its turn, all of that kind wait for the
    others, and the one that took the time waits longest.
    """
    waits: Counter[Need] = Counter()
    done: set[Need] = set()
    kind, turn = None, deadline
    while (left := [at for at in due() if at not in done]) and not (waits and deadline.passed):
        first = min(left, key=waits.__getitem__)
        alike = [at for at in left if at.why == first.why]
        batch = [at for at in alike if (at.good, at.bad) == (first.good, first.bad)]
        batch = [first] if first.is_search else batch
        is_last = len(batch) == len(left) and waits[first]
        if is_last or first.why != kind or turn.passed:
            kind, turn = first.why, deadline if is_last else deadline.share(_TURN_SHARE)
        finished = meet(batch, turn)
        done.update(batch if is_last and first.why == Why.COMMITS else finished)
        waits.update([*batch, *(alike if turn.passed else ())])
    return left


@dataclass
class Investigator:
    """Meets the needs of series, and logs what it measures."""

    session: Session
    store: Store
    review_now: Callable[[], Review]
    source: EvidenceSource = "nightly"
    unpaired: dict[str, str] = field(default_factory=dict)
    """Why pairs of a benchmark could not be taken, or cannot clear it."""

    def meet(self, needs: list[Need], deadline: Deadline) -> list[Need]:
        review, first = self.review_now(), needs[0]
        series = {need: review.history.series_by_key[need.series] for need in needs if need.series}
        environment = self._environment(series[first])
        series = {need: at for need, at in series.items() if self._environment(at) == environment}
        if first.why == Why.PACKAGES:
            alerts = [review.entries[need.alert or ""].alert for need in series]
            check = UpgradeCheck(self.session, self.store, review, Selection())
            check.check_alerts(Revision(first.good, environment), alerts, deadline)
            return [] if deadline.passed else [*series]
        good, bad = Revision(first.good, environment), Revision(first.bad, environment)
        trials = self._start(review, series, good, bad)
        if not deadline.passed and trials:
            what = format_count(len(trials), "benchmark")
            log.info("pairing %s at %s", what, format_blame(good.commit, bad.commit, None))
        waiting = list(trials.items())
        for start in range(0, len(waiting), _BATCH):
            self._pair(dict(waiting[start : start + _BATCH]), deadline)
        unfinished = {need for need, trial in waiting if not _is_met(need, trial)}
        if first.is_search and (ends := trials.get(first)) and ends.differs:
            unfinished = set() if self._search(first, ends, deadline) else {first}
        return [need for need in series if need not in unfinished]

    def trace(self, needs: list[Need], deadline: Deadline) -> None:
        """Clear the suspicions that a trace alone can clear, which takes no pair."""
        review = self.review_now()
        for need in needs:
            if need.series and not deadline.passed:
                series = review.history.series_by_key[need.series]
                ends = (Revision(at, self._environment(series)) for at in (need.good, need.bad))
                for trial in self._start(review, {need: series}, *ends).values():
                    if trial.exposure is None:
                        trial.add(self.session.executor.submit(trial.task))
                        if trial.is_settled:
                            self._save(need, trial.comparison())

    def postpone(self, needs: list[Need]) -> None:
        """Log a first anchor that the time did not reach, so that the next night starts from it."""
        review = self.review_now()
        for need in needs:
            if need.series and not review.series[need.series].books.is_anchored:
                self._save(need, Comparison.without_pairs(need.series.benchmark, None))

    def _environment(self, series: Series) -> str:
        """The service may be asked about a series that was recorded in another environment."""
        names = [each.name for each in self.session.matrix.available]
        return series.latest_environment if series.latest_environment in names else names[0]

    def _start(
        self, review: Review, series: dict[Need, Series], good: Revision, bad: Revision
    ) -> dict[Need, Trial]:
        """Start each need's trial, or go on with its pairs. Log why one cannot start."""
        repository, known = self.session.repository, {}
        missing = [at.commit for at in (good, bad) if not repository.find(at.commit)]
        if missing:
            remedy = DEEPEN if repository.source.is_shallow() else "fetch it"
            reason = (
                f"{format_commit(missing[0])} is not in this clone, which may be shallow; {remedy}"
            )
            for need, each in series.items():
                self.unpaired[each.key.benchmark] = reason
                # It is logged once, so that a later clone still has its attempts.
                if all(at.result.note != reason for at in review.series[each.key].books.runs):
                    self._save(need, Comparison.without_pairs(each.key.benchmark, reason))
            return {}
        if not repository.is_ancestor(good.commit, bad.commit):
            return {}
        try:
            known, reason = self.session.suite(good).benchmarks, ""
        except Unmeasurable as error:
            reason = error.reason
        for need, each in series.items():
            if (name := each.key.benchmark) not in known:
                note = f"at {good}: {reason or 'does not exist'}"
                self._save(need, Comparison.without_pairs(name, note), is_news=bool(reason))
        present = [need for need, each in series.items() if each.key.benchmark in known]
        # Those that have waited longest for an answer go first.
        present.sort(key=lambda need: _last_answer(review, series[need]) if not need.alert else 0)
        benchmarks = [known[series[need].key.benchmark] for need in present]
        # A trace sees files, and not packages.
        exposure = "loads" if present and self.session.package_changes(good, bad) else None
        trials = start_trials(good, bad, benchmarks, patience=PATIENCE, exposure=exposure)
        return {
            need: _resumed(trial, review, series[need])
            for need, trial in zip(present, trials, strict=True)
        }

    def _pair(self, trials: dict[Need, Trial], deadline: Deadline) -> None:
        need_of = {id(trial): need for need, trial in trials.items()}
        had = {need: len(trial.pairs) for need, trial in trials.items()}

        def is_done(trial: Trial) -> bool:
            return _is_met(need_of[id(trial)], trial)

        run_trials(self.session.executor, [*trials.values()], deadline, is_done=is_done)
        for need, trial in trials.items():
            if len(trial.pairs) > had[need] or trial.failure or trial.exposure == "none":
                is_new = trial.failure and trial.failure.stage in ("skip", "absent")
                is_new = is_new and trial.failure and trial.failure.revision == trial.before
                self._save(need, trial.comparison(), is_news=not (is_new or trial.has_moved))

    def _search(self, need: Need, ends: Trial, deadline: Deadline) -> bool:
        """The journal lets a search that runs out of time go on at its next turn, or next night."""
        session = self.session
        journal = open_journal(session, ends.before, ends.after)
        search = Search(journal, CommitLineage(session.repository), deadline)
        bisection = explain_change(session, search, ends)
        is_finished = bool(bisection.culprit) or not deadline.passed
        if is_finished:
            self._save(need, bisection)
            journal.discard()
        return is_finished

    def _save(self, need: Need, found: Comparison | Bisection, *, is_news: bool = False) -> None:
        """With `is_news`, people are told of a note, which says why the run tells nothing."""
        assert need.series
        if is_news and found.note:
            self.unpaired[found.benchmark] = found.note
        source = "anchor" if need.why == Why.ANCHOR else self.source
        add_evidence(self.store, need.series, need.good, need.bad, found, source)


def _is_met(need: Need, trial: Trial) -> bool:
    if need.why == Why.SIZE:
        return trial.exposure == "none" or is_precise(trial.comparison(), trial.rule.threshold)
    judged = trial.judgement
    is_ruled_out = (
        need.why == Why.SUSPICION
        and judged.base is None
        and abs(judged.change) <= judged.band
        and max(map(abs, judged.bounds)) < abs(need.size) / 2
    )
    return is_ruled_out or is_answered(trial) or (need.is_search and trial.differs)


def _resumed(trial: Trial, review: Review, series: Series) -> Trial:
    """Go on with the newest run between these commits, under the rule that it began with."""
    books = review.series[series.key].books
    span = books.line.span(trial.before.commit, trial.after.commit)
    last = next((at.result for at in reversed(books.runs) if at.span == span), None)
    if not (last and last.pairs and last.rule) or last.note:
        return trial
    if last.rule.threshold != trial.rule.threshold:
        return trial
    pairs = list(map(Pair, last.before, last.after))
    return Trial(trial.before, trial.after, trial.benchmark, last.rule, pairs=pairs)


def _last_answer(review: Review, series: Series) -> float:
    runs = reversed(review.series[series.key].books.runs)
    return next((at.evidence.at or 0 for at in runs if at.result.verdict != "inconclusive"), 0)
