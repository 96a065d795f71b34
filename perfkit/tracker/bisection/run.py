"""A whole bisection, from two refs or versions to a culprit and the reason."""

import logging
import math

from perfkit.errors import PerfkitError
from perfkit.tracker.bisection.ends import most_moved, resolve_range
from perfkit.tracker.bisection.journal import open_journal
from perfkit.tracker.bisection.largest_step import largest_step
from perfkit.tracker.bisection.lineage import CommitLineage, Lineage, SequenceLineage
from perfkit.tracker.bisection.locate import Search, Step
from perfkit.tracker.bisection.neighbours import check_dependencies
from perfkit.tracker.budget import Deadline
from perfkit.tracker.builds.revision import Revision, Unmeasurable
from perfkit.tracker.measuring.session import Session
from perfkit.tracker.storage.records import Bisection, Comparison
from perfkit.tracker.verdicts.request import Request, caveats, releases_between
from perfkit.tracker.verdicts.scheduling import is_answered, run_trials
from perfkit.tracker.verdicts.trial import Trial, start_trials
from perfkit.tracker.why.culprit import explain_step

log = logging.getLogger(__name__)


def run_bisection(session: Session, good_ref: str, bad_ref: str, request: Request) -> Bisection:
    good, bad, lineage = _range(session, good_ref, bad_ref, request)
    log.info("comparing the ends, %s and %s", good, bad)
    try:
        benchmarks = session.suite(good).select(request.selection)
    except Unmeasurable as error:
        raise _unusable_end(good_ref, error) from None
    caveats(session, request, good, bad, benchmarks)
    journal = open_journal(session, good, bad)
    search = Search(journal, lineage, Deadline.after(request.seconds))
    # Among several benchmarks, a trace soon sets aside those that the range cannot have changed.
    is_traced = len(benchmarks) > 1 and not (request.measure_all or request.package)
    trials = start_trials(
        good,
        bad,
        benchmarks,
        request.threshold,
        metric=request.metric,
        exposure=None if is_traced else "loads",
    )
    ends = most_moved(search, trials)
    if ends.failure and _is_unusable(ends.failure, ends, request):
        raise _unusable_end(good_ref if ends.failure.revision == good else bad_ref, ends.failure)
    bisection = explain_change(session, search, ends)
    if not search.deadline.passed or bisection.verdict != "inconclusive":
        journal.discard()
    if bisection.verdict == "no-change" and (first := next(filter(_is_unjudged, trials), None)):
        note = f"{first.benchmark.name} was not judged ({first.note}); the others did not change"
        return bisection.model_copy(update={"verdict": "inconclusive", "note": note})
    return bisection


def explain_change(session: Session, search: Search, ends: Trial) -> Bisection:
    """Bisect between the revisions of a trial, if it showed a change."""
    seen, lineage = _comparison(session, ends), search.lineage
    if ends.differs:
        log.info("%s differs; looking for the cause", seen.benchmark)
        step = _unless_untouched(search, largest_step(search, ends))
        step = check_dependencies(session, search, step)
    elif seen.verdict == "same":
        step = Step([], 1 - ends.rule.alpha)
    else:
        note = "the budget ran out before the ends were told apart; run it again to go on"
        step = Step(lineage.first_parents(ends.after, ends.before), 0, note=ends.note or note)
    proof, names = step.confirmation, list(map(lineage.name, step.candidates))
    if proof:
        # The search only asked whether the step is there. Its verdict may take more pairs.
        run_trials(search.executor, [proof], search.deadline, is_done=is_answered)
    culprit = names[0] if proof and len(names) == 1 else None
    shown = _comparison(session, proof) if proof else seen
    return Bisection(
        verdict="found" if culprit else "no-change" if seen.verdict == "same" else "inconclusive",
        culprit=culprit,
        candidates=names,
        confidence=step.confidence,
        ratio=shown.ratio,
        interval=shown.interval,
        why=explain_step(session, proof) if proof and culprit else None,
        benchmark=seen.benchmark,
        good=lineage.name(ends.before),
        bad=lineage.name(ends.after),
        failure=proof.failure.reason if proof and proof.failure else None,
        unexplained=_unexplained(seen.ratio, shown.ratio) if proof else None,
        ends=seen,
        confirmation=shown if proof else None,
        trail=search.trail,
        note=step.note,
        cause="environment" if ends.before.commit == ends.after.commit else "commit",
    )


def _range(
    session: Session, good: str, bad: str, request: Request
) -> tuple[Revision, Revision, Lineage]:
    if request.package:
        line = releases_between(session, request, good, bad)
        if len(line) == 1:
            raise PerfkitError(f"{good} and {bad} are one release; give an older one as GOOD")
        names = {each: each.release[1] for each in line if each.release}
        return line[0], line[-1], SequenceLineage(names)
    environment = request.environment_in(session.matrix)
    first, last = (Revision(at, environment) for at in resolve_range(session.repository, good, bad))
    return first, last, CommitLineage(session.repository)


def _unless_untouched(search: Search, step: Step) -> Step:
    """Never blame a commit that changed nothing which the benchmark loads or reads."""
    proof = step.confirmation
    if proof is None or proof.failure or proof.benchmark.declaration.exact:
        return step
    traced = proof.between(proof.before, proof.after, exposure=None)
    traced.add(search.executor.submit(traced.task))
    if traced.exposure != "none":
        return step
    note = "the timings point to a commit that changes nothing the benchmark loads or reads"
    return Step(step.candidates, 0.0, note=f"{note}; the machine or the builds are uneven")


def _is_unusable(failure: Unmeasurable, ends: Trial, request: Request) -> bool:
    """A change that was not applied is no bad choice of ends, and gets its own answer."""
    if ends.broke:
        return bool(request.package) and failure.stage == "build"
    return failure.stage != "unproven"


def _is_unjudged(trial: Trial) -> bool:
    """A benchmark that fails at the good end may simply be newer than it."""
    return bool(trial.note) and not trial.may_be_new


def _comparison(session: Session, trial: Trial) -> Comparison:
    packages = session.package_changes(trial.before, trial.after)
    return trial.comparison().model_copy(update={"packages": packages})


def _unexplained(whole: float | None, step: float | None) -> float | None:
    return whole / step if whole is not None and step and math.isfinite(whole / step) else None


def _unusable_end(ref: str, error: Unmeasurable) -> PerfkitError:
    remedy = "mend that" if error.stage == "setup" else "choose ends at which the benchmark runs"
    return PerfkitError(error.explain(ref, remedy))
