"""The pairs of one benchmark between two revisions, and the rule by which they are judged."""

from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Final

from perfkit.tracker.builds.revision import Revision, Unmeasurable
from perfkit.tracker.footprints.exposure import Exposure
from perfkit.tracker.measuring.suite import Benchmark
from perfkit.tracker.measuring.tasks import (
    MAX_WATCH_SECONDS,
    MeasurePair,
    Metric,
    Pair,
    Task,
    TraceBenchmark,
)
from perfkit.tracker.settings import BUILD_BIAS, PAIRED_THRESHOLD
from perfkit.tracker.storage.records import ALPHA, Basis, Comparison, Interval, Rule, Verdict
from perfkit.tracker.verdicts.judge import Judgement, change_of, is_relative, judge, worsening

_FAILURES_TO_BELIEVE = 3


@dataclass
class Trial:
    before: Revision
    after: Revision
    benchmark: Benchmark
    rule: Final[Rule]
    metric: Metric = "time"
    exposure: Exposure | None = "loads"
    """None until a trace has shown whether the benchmark can have changed."""
    watch_seconds: float = MAX_WATCH_SECONDS
    pairs: list[Pair] = field(default_factory=list)
    seconds: float = 0.0
    """How much of a budget it has used."""
    failure: Unmeasurable | None = None
    _failures_in_a_row: int = 0
    _judged: tuple[int, Judgement] = (0, Judgement())

    def between(
        self, before: Revision, after: Revision, alpha: float = ALPHA, **settings: Any
    ) -> "Trial":
        """Start a lone trial of the same benchmark between other revisions."""
        rule = self.rule.model_copy(
            update={"alpha": alpha, "claims": 1, "patience": None, "least_pairs": 1}
        )
        return Trial(before, after, self.benchmark, rule, self.metric, **settings)

    def timed_anyway(self) -> "Trial":
        """Start again, with pairs whatever the trace showed. Only edited code needs many."""
        rule = self.rule.model_copy(update={"least_pairs": 1} if self.exposure == "none" else {})
        exposure: Exposure = "runs" if self.exposure == "runs" else "loads"
        return Trial(self.before, self.after, self.benchmark, rule, self.metric, exposure)

    @property
    def task(self) -> Task[Any]:
        """What is to be measured next."""
        before, after, name = self.before, self.after, self.benchmark.name
        if self.exposure is None:
            return TraceBenchmark(
                before=before, after=after, benchmark=name, seconds=self.watch_seconds
            )
        return MeasurePair(before=before, after=after, benchmark=name, metric=self.metric)

    def add(self, outcome: Future[Any]) -> None:
        """Take in the outcome of `task`. A crash counts only if it keeps happening."""
        try:
            result = outcome.result()
        except Unmeasurable as error:
            self._failures_in_a_row += 1
            if self._failures_in_a_row >= _FAILURES_TO_BELIEVE or not error.may_be_chance:
                self.failure = error
            return
        self._failures_in_a_row = 0
        if self.exposure is None:
            self.exposure = result
        else:
            self.pairs.append(result)

    @property
    def judgement(self) -> Judgement:
        if self._judged[0] != len(self.pairs):
            self._judged = len(self.pairs), judge(self.pairs, self.rule)
        return self._judged[1]

    @property
    def verdict(self) -> Verdict:
        if self.exposure == "none":
            return "same"
        if self.failure:
            return "regression" if self.broke else "inconclusive"
        return self.judgement.verdict

    @property
    def is_settled(self) -> bool:
        return self.failure is not None or self.exposure == "none" or self.judgement.is_settled

    @property
    def has_moved(self) -> bool:
        return self.verdict in ("regression", "improvement")

    @property
    def differs(self) -> bool:
        """Whether there is a change to search for, though it may lie too near the threshold."""
        return self.broke if self.failure else self.judgement.differs

    @property
    def looks_worse(self) -> bool:
        """Whether the estimate so far, however unsure, is a regression."""
        return worsening((self.change, self.change), self.rule) > self.judgement.band

    @property
    def broke(self) -> bool:
        """Whether the benchmark fails after, and works before."""
        failure = self.failure
        is_fault = failure is not None and failure.stage in ("build", "run")
        return bool(is_fault and failure and failure.revision != self.before and not self.pairs)

    @property
    def note(self) -> str | None:
        """Why there is no value, or why the values cannot clear the change."""
        if self.failure:
            is_doubt = self.failure.stage in ("unproven", "refused")
            return self.failure.reason if is_doubt else self.failure.where_and_why
        return self.judgement.doubt or None

    @property
    def may_be_new(self) -> bool:
        """Whether it is the side before that lacks the benchmark, skips it or cannot run it."""
        failure = self.failure
        is_lacking = failure and failure.stage in ("build", "run", "skip", "absent")
        return bool(is_lacking and failure and failure.revision == self.before and not self.pairs)

    @property
    def is_counted(self) -> bool:
        return self.rule.counted

    @property
    def is_relative(self) -> bool:
        return is_relative(self.pairs)

    @property
    def changes(self) -> list[float]:
        relative = self.is_relative
        return [change_of(pair, relative=relative) for pair in self.pairs]

    @property
    def change(self) -> float:
        return self.judgement.change

    @property
    def bounds(self) -> Interval:
        """The range of `change`."""
        return self.judgement.bounds

    @property
    def worst_ratio(self) -> float | None:
        """The most by which the benchmark can be worse, as a factor; None if that is unknown."""
        if self.exposure == "none" or (self.verdict == "same" and self.rule.exact):
            return 1.0
        worst = None if self.failure else self._as_ratio(self.judgement.worst)
        return None if worst is None else max(worst, 1.0)

    def comparison(self) -> Comparison:
        ratio = low = high = 1.0 if self.exposure == "none" else None
        if self.pairs and not self.failure:
            ratio, low, high = map(self._as_ratio, (self.change, *self.bounds))
        basis: Basis = "counted" if self.is_counted else "timed"
        if not (self.pairs or self.failure):
            basis = "unchanged" if self.exposure == "none" else "unreached"
        return Comparison(
            benchmark=self.benchmark.name,
            verdict=self.verdict,
            ratio=ratio,
            interval=None if low is None or high is None else (min(low, high), max(low, high)),
            pairs=len(self.pairs),
            unit="instructions" if self.is_counted else self.benchmark.unit,
            before=[pair.before for pair in self.pairs],
            after=[pair.after for pair in self.pairs],
            note=self.note,
            basis=basis,
            rule=self.rule,
            near_threshold=not self.failure and self.judgement.is_near_threshold,
        )

    def _as_ratio(self, change: float) -> float | None:
        if self.is_relative and len(self.pairs) == 1 and change == self.change:
            return self.pairs[0].after / self.pairs[0].before  # A logarithm would round it.
        return self.judgement.as_ratio(change)


def start_trials(
    before: Revision,
    after: Revision,
    benchmarks: list[Benchmark],
    threshold: float | None = None,
    *,
    patience: int | None = None,
    least_pairs: int = 1,
    **settings: Any,
) -> list[Trial]:
    """Start trials that together claim a false change under 5% of the time.

    A benchmark's declared threshold wins over `threshold`.
    """
    claims = max(sum(not benchmark.declaration.exact for benchmark in benchmarks), 1)

    def rule(benchmark: Benchmark) -> Rule:
        declared = benchmark.declaration
        own: dict[str, Any] = {"threshold": declared.threshold or threshold or PAIRED_THRESHOLD}
        counted = settings.get("metric") == "instructions" and benchmark.is_timed
        if not (declared.exact or counted):
            bias = BUILD_BIAS if declared.bias is None else declared.bias
            own |= {"bias": bias, "least_pairs": least_pairs}
        return Rule(**dict(declared) | own, claims=claims, patience=patience, counted=counted)

    return [Trial(before, after, each, rule(each), **settings) for each in benchmarks]
