"""A whole bisection, from two refs or versions to a culprit and the reason."""

import logging
import math
from collections.abc import Callable
from dataclasses import replace
from itertools import chain

from perfkit.errors import PerfkitError
from perfkit.tracker.bisection.ends import most_moved, resolve_range
from perfkit.tracker.bisection.journal import open_journal
from perfkit.tracker.bisection.largest_step import by_size, further_steps, largest_step
from perfkit.tracker.bisection.lineage import CommitLineage, Lineage, SequenceLineage
from perfkit.tracker.bisection.locate import Search, Step
from perfkit.tracker.bisection.neighbours import check_dependencies
from perfkit.tracker.budget import Deadline
from perfkit.tracker.builds.revision import Revision, Unmeasurable
from perfkit.tracker.measuring.session import Session
from perfkit.tracker.storage.records import Bisection, Comparison, FoundStep
from perfkit.tracker.verdicts.request import Request, caveats, releases_between
from perfkit.tracker.verdicts.scheduling import is_answered, run_trials
from perfkit.tracker.verdicts.trial import Trial, start_trials
from perfkit.tracker.why.explanation import explain_culprit, identify

log = logging.getLogger(__name__)


Update = Callable[[Bisection], None]


def run_bisection(
    session: Session, good_ref: str, bad_ref: str, request: Request, update: Update = lambda _: None
) -> Bisection:
    """`update` gets all that is known: at the culprit, after its why, at each further step, and
    when the search is interrupted."""
    good, bad, lineage, aside = _range(session, good_ref, bad_ref, request)
    fields = {"merge_base": good.commit} if aside else {}
    if aside:
        log.info("%s is on another branch; starting from the merge base, %s", good_ref, good)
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
    known: list[Bisection] = []

    def tell(bisection: Bisection) -> None:
        known[:] = [bisection.model_copy(update=fields)]
        update(known[0])

    ends = trials[0]
    try:
        ends = most_moved(search, trials)
        if (failure := ends.failure) and _is_unusable(failure, ends, request):
            start = f"the merge base {good}" if aside else good_ref
            raise _unusable_end(start if failure.revision == good else bad_ref, failure)
        bisection = explain_change(session, search, ends, tell)
        if bisection.culprit and not ends.failure:
            tell(bisection)
            _list_steps(session, search, ends, bisection, tell)
            bisection = known[0]
    except KeyboardInterrupt:
        if not known:
            tell(_result(session, search, ends, _so_far(search, ends)))
        raise
    if not search.deadline.passed or bisection.verdict != "inconclusive":
        journal.discard()
    if bisection.verdict == "no-change" and (note := _doubt(search, trials, ends, aside)):
        fields |= {"verdict": "inconclusive", "note": note}
    return bisection.model_copy(update=fields)


def explain_change(
    session: Session, search: Search, ends: Trial, tell: Update = lambda _: None
) -> Bisection:
    """Bisect between the revisions of a trial, if it showed a change."""
    if ends.differs:
        log.info("%s differs; looking for the cause", ends.benchmark.name)
        step = _unless_untouched(search, largest_step(search, ends))
        step = check_dependencies(session, search, step)
    elif ends.verdict == "same":
        step = Step([], 1 - ends.rule.alpha)
    else:
        note = "the budget ran out before the ends were told apart; run it again to go on"
        step = Step(
            search.lineage.first_parents(ends.after, ends.before), 0, note=ends.note or note
        )
    if proof := step.confirmation:
        # The search only asked whether the step is there. Its verdict may take more pairs.
        run_trials(search.executor, [proof], search.deadline, is_done=is_answered)
    bisection = _result(session, search, ends, step)
    if proof and bisection.culprit:
        tell(bisection)
        return bisection.model_copy(
            update={"why": explain_culprit(session, proof, search.deadline)}
        )
    return bisection


def _result(session: Session, search: Search, ends: Trial, step: Step) -> Bisection:
    seen, lineage = _comparison(session, ends), search.lineage
    proof, names = step.confirmation, list(map(lineage.name, step.candidates))
    culprit = names[0] if proof and len(names) == 1 else None
    shown = _comparison(session, proof) if proof else seen
    return Bisection(
        verdict="found" if culprit else "no-change" if seen.verdict == "same" else "inconclusive",
        culprit=culprit,
        candidates=names,
        confidence=step.confidence,
        ratio=shown.ratio,
        interval=shown.interval,
        why=identify(session, proof) if proof and culprit else None,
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
        steps=[_found(session, search, step)] if culprit else [],
    )


def _list_steps(
    session: Session, search: Search, ends: Trial, bisection: Bisection, tell: Update
) -> None:
    """Add the smaller steps: those that were met on the way, and those that the budget allows."""
    found = {each.commit: each for each in bisection.steps}
    for step in chain(search.steps.copy(), further_steps(search, ends)):
        name = search.lineage.name(step.candidates[0])
        if name not in found and len(step.candidates) == 1:
            step = check_dependencies(session, search, _unless_untouched(search, step))
            if step.confirmation:
                found[name] = _found(session, search, step)
                steps = sorted(found.values(), key=lambda each: -_distance(each.comparison))
                tell(bisection.model_copy(update={"steps": steps, "trail": search.trail.copy()}))


def _found(session: Session, search: Search, step: Step) -> FoundStep:
    assert step.confirmation
    return FoundStep(
        commit=search.lineage.name(step.candidates[0]),
        subject=identify(session, step.confirmation).message.partition("\n")[0],
        confidence=step.confidence,
        comparison=step.confirmation.comparison(),
    )


def _distance(step: Comparison) -> float:
    return abs(math.log(step.ratio)) if step.ratio and step.ratio > 0 else math.inf


def _so_far(search: Search, ends: Trial) -> Step:
    note = "interrupted; run the same command again to go on"
    if confirmed := by_size(search.steps, ends):
        return replace(confirmed[0], note=f"a larger step was not ruled out; {note}")
    line = search.suspects or search.lineage.first_parents(ends.after, ends.before)
    return Step(line, 0.0, note=note)


def _doubt(search: Search, trials: list[Trial], ends: Trial, aside: Revision | None) -> str | None:
    """Say why ends that do not differ are still no answer, if they are not."""
    if first := next(filter(_is_unjudged, trials), None):
        return f"{first.benchmark.name} was not judged ({first.note}); the others did not change"
    if aside is None:
        return None
    given = [each.between(aside, each.after) for each in trials]
    if (moved := most_moved(search, given)).verdict == "same":
        return None
    state = "differs" if moved.differs else "may differ"
    return (
        f"{moved.benchmark.name} {state} between the given ends, but not since their merge base, "
        f"so look on the good end's branch: `perfkit bisect {ends.before} {aside}`"
    )


def _range(
    session: Session, good: str, bad: str, request: Request
) -> tuple[Revision, Revision, Lineage, Revision | None]:
    """Give the ends and their order, and the given good end if the merge base replaces it."""
    if request.package:
        line = releases_between(session, request, good, bad)
        if len(line) == 1:
            raise PerfkitError(f"{good} and {bad} are one release; give an older one as GOOD")
        names = {each: each.release[1] for each in line if each.release}
        return line[0], line[-1], SequenceLineage(names), None
    environment = request.environment_in(session.matrix)
    ends = resolve_range(session.repository, good, bad)
    first, last = Revision(ends.good, environment), Revision(ends.bad, environment)
    aside = Revision(ends.aside, environment) if ends.aside else None
    return first, last, CommitLineage(session.repository), aside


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
