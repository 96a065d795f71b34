"""A whole bisection, from two refs to a culprit and the reason."""

import hashlib
import math

from perfkit.errors import PerfkitError
from perfkit.tracker.bisection.ends import most_moved, resolve_range
from perfkit.tracker.bisection.journal import Journal
from perfkit.tracker.bisection.largest_step import largest_step
from perfkit.tracker.bisection.locate import Search, Step
from perfkit.tracker.budget import Deadline
from perfkit.tracker.measuring.rig import Rig
from perfkit.tracker.measuring.side import Unmeasurable
from perfkit.tracker.measuring.suite import import_errors, select
from perfkit.tracker.storage.records import Bisection
from perfkit.tracker.verdicts.trial import Trial, start_trials
from perfkit.tracker.why.culprit import explain_step

# The ends only have to differ, and the culprit is checked again, so they need not clear it all.
_ENDS_MARGIN = 1 / 3


def run_bisection(
    rig: Rig,
    good_ref: str,
    bad_ref: str,
    bench: str | None,
    threshold: float | None,
    budget: float,
) -> Bisection:
    good, bad = resolve_range(rig.repository, good_ref, bad_ref)
    rig.progress(f"comparing the ends, {good[:8]} and {bad[:8]}")
    try:
        benchmarks = select(rig.benchmarks(good), bench, import_errors(rig.listing(good)))
    except Unmeasurable as error:
        raise _bad_good_end(good_ref, error) from None
    journal = open_journal(rig, good, bad)
    search = Search(journal, Deadline.after(budget), rig.progress)
    ends = most_moved(search, start_trials(good, bad, benchmarks, threshold, _ENDS_MARGIN))
    if ends.failure and not ends.broke:
        raise _bad_good_end(good_ref if ends.failure.commit == good else bad_ref, ends.failure)
    bisection = explain_change(rig, search, ends)
    if not search.deadline.passed or bisection.verdict != "inconclusive":
        journal.discard()
    return bisection


def open_journal(rig: Rig, good: str, bad: str) -> Journal:
    setting = [good, bad, rig.environment, rig.suite_digest(), rig.kind]
    name = hashlib.sha256(" ".join(setting).encode()).hexdigest()[:16]
    journal = Journal(rig, rig.project.work_dir / "journals" / f"{name}.json")
    if journal.measurements:
        rig.progress(f"resuming, with {journal.measurements} measurements from before")
    return journal


def explain_change(rig: Rig, search: Search, ends: Trial) -> Bisection:
    """Bisect between the commits of a trial, if it showed a change."""
    seen = ends.comparison()
    if ends.has_moved:
        search.progress(f"{seen.benchmark} differs; looking for the commit")
        step = largest_step(search, rig.repository, ends)
    elif seen.verdict == "same":
        step = Step([], 1 - ends.alpha)
    else:
        note = "the budget ran out before the ends were told apart; run it again to go on"
        step = Step(rig.repository.first_parents(ends.after, after=ends.before), 0, note=note)
    proof = step.confirmation
    culprit = step.candidates[0] if proof and len(step.candidates) == 1 else None
    shown = proof.comparison() if proof else seen
    return Bisection(
        verdict="found" if culprit else "no-change" if seen.verdict == "same" else "inconclusive",
        culprit=culprit,
        candidates=step.candidates,
        confidence=step.confidence,
        ratio=shown.ratio,
        interval=shown.interval,
        why=explain_step(rig, proof) if proof and culprit else None,
        benchmark=seen.benchmark,
        good=ends.before,
        bad=ends.after,
        failure=proof.failure.reason if proof and proof.failure else None,
        unexplained=_unexplained(seen.ratio, shown.ratio) if proof else None,
        ends=seen,
        confirmation=shown if proof else None,
        trail=search.trail,
        note=step.note,
    )


def _unexplained(whole: float | None, step: float | None) -> float | None:
    return whole / step if whole is not None and step and math.isfinite(whole / step) else None


def _bad_good_end(ref: str, error: Unmeasurable) -> PerfkitError:
    return PerfkitError(
        f"{ref} cannot be measured ({error}); choose ends at which the benchmark runs"
    )
