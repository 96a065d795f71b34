"""The pull-request gate: every benchmark at two commits."""

from dataclasses import dataclass

from perfkit.errors import PerfkitError
from perfkit.tracker.budget import Deadline
from perfkit.tracker.measuring.rig import Rig
from perfkit.tracker.measuring.side import Unmeasurable
from perfkit.tracker.measuring.suite import import_errors, is_in_module, matches, select
from perfkit.tracker.storage.records import Comparison, Verdict
from perfkit.tracker.verdicts.rounds import run_trials
from perfkit.tracker.verdicts.trial import Trial, start_trials

_WORST_FIRST: list[Verdict] = ["regression", "inconclusive", "improvement", "same"]


@dataclass(frozen=True)
class CompareResult:
    base: str
    head: str | None
    """None for the working tree."""
    verdict: Verdict
    """The worst of the benchmarks'."""
    benchmarks: list[Comparison]
    """Worst first."""
    skipped: dict[str, str]
    """Why each benchmark that has nothing to be compared with was left out."""


def run_gate(
    rig: Rig,
    base: str,
    head: str | None,
    bench: str | None,
    threshold: float | None,
    budget: float,
) -> CompareResult:
    before = rig.repository.resolve(base)
    named = rig.repository.resolve(head) if head is not None else None
    after = named or rig.staging.snapshot(rig.tether.new_directory())
    labels = {after: head or "the working tree", before: base}
    rig.progress(f"building {labels[before]} and {labels[after]}")
    try:
        known = rig.benchmarks(before) | rig.benchmarks(after, beside=before)
    except Unmeasurable as error:
        raise PerfkitError(
            f"{labels[error.commit]} cannot be measured: {error}; mend that and compare again"
        ) from None
    errors = import_errors(rig.listing(after))
    trials = start_trials(before, after, select(known, bench, errors), threshold)
    rig.progress(f"comparing {len(trials)} benchmark{'s' * (len(trials) > 1)}")
    deadline = Deadline.after(budget)
    run_trials(rig, trials, deadline, rig.progress)

    left_out = [trial for trial in trials if _has_no_counterpart(rig, trial)]
    if all(trial.failure and not trial.broke for trial in trials):
        first = trials[0].comparison()
        raise PerfkitError(
            f"no benchmark could be compared ({first.benchmark} {first.note}); "
            "mend the suite, or choose others with --bench"
        )
    skipped = {trial.benchmark.name: str(trial.comparison().note) for trial in left_out}
    compared = [trial.comparison() for trial in trials if trial.benchmark.name not in skipped]
    compared += [
        _unimportable(module, error)
        for module, error in errors.items()
        if matches(bench, module) and not any(is_in_module(name, module) for name in known)
    ]
    compared.sort(key=lambda each: (_WORST_FIRST.index(each.verdict), each.benchmark))
    return CompareResult(before, named, compared[0].verdict, compared, skipped)


def _unimportable(module: str, error: str) -> Comparison:
    """Stands for the benchmarks of a module that neither commit imports, lest they pass unseen."""
    note = f"cannot be imported: {error}"
    return Comparison(
        benchmark=module, verdict="inconclusive", ratio=None, interval=None, pairs=0, note=note
    )


def _has_no_counterpart(rig: Rig, trial: Trial) -> bool:
    """Skipped on either side, or new. One that fails on both sides stays, as inconclusive."""
    if trial.failure is None or trial.broke:
        return False
    if trial.failure.stage == "skip":
        return True
    alone = Trial(trial.after, trial.after, trial.benchmark, trial.threshold)
    alone.measure(rig)
    return alone.failure is None
