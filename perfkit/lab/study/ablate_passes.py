"""Finds which of an engine's own passes makes a model crash, go wrong or run slowly.

The engine runs only in child processes, so a pass that crashes it is just one more answer.
"""

import logging
import math
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Literal, TypeVar

from perfkit.errors import PerfkitError
from perfkit.lab.engines.paddle.predictor import paddle_model
from perfkit.lab.study.input_files import loaded_samples, save_arrays
from perfkit.shipped import trials
from perfkit.shipped.accuracy import tolerance
from perfkit.shipped.arrays import Shapes
from perfkit.shipped.children import Crash, in_child
from perfkit.shipped.engines import Settings, load_engine
from perfkit.shipped.libraries import EngineFailure
from perfkit.shipped.model import ShippedModel
from perfkit.shipped.pass_search import culprits_among, find_culprits, first_wrong_op, groups
from perfkit.stats.paired import Estimate, ratio_estimate

T = TypeVar("T")
Symptom = Literal["crash", "wrong", "slow"]
# A pass counts as slow if the model takes this many times as long with it.
SLOW_RATIO = 1.1
_FEWEST_TRIAL_SECONDS, _TRIAL_SECONDS_A_REFERENCE_SECOND = 120, 50

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class WrongOp:
    """This is an op of the model's file. `error` is that of its result."""

    name: str
    op: str
    error: float


@dataclass(frozen=True)
class Finding:
    """`error_with` and `ratio` are the error and the time with the culprits; `cause` is a crash's.

    `ratio` is the time with them ÷ the time without, and is measured only for `slow`.
    """

    symptom: Symptom
    variant: str
    options: Mapping[str, str]
    cause: str | None
    error_with: float
    error_without: float
    ratio: float
    interval: tuple[float, float]
    first_wrong_op: WrongOp | None


@dataclass(frozen=True)
class _Outcome:
    symptom: Symptom | None
    error: float = math.nan
    cause: str | None = None


class PassSearch:
    """`checked` names each case in which nothing was found, and `trials` counts the children."""

    def __init__(self, model: ShippedModel, max_error: float | None) -> None:
        self._model, self._max_error = model, max_error
        self.trials, self.passes = 0, 0
        self.checked: list[str] = []
        start = time.monotonic()
        try:
            model.use_references(in_child(model.references))
        except (Crash, EngineFailure) as failure:
            raise PerfkitError(
                f"{model.spec} fails with {model.engine.name}'s optimisations off too "
                f"({_cause(failure)}), so no pass is at fault; check the model and its inputs"
            ) from None
        allowed = _TRIAL_SECONDS_A_REFERENCE_SECOND * (time.monotonic() - start)
        self._seconds = max(_FEWEST_TRIAL_SECONDS, math.ceil(allowed))

    def find(self, cases: Sequence[Settings]) -> tuple[Finding | None, list[str]]:
        """Return the first fault, with its culprits. Crashes and wrong results come first."""
        others = self._model.engine.other_options(self._model.spec)
        for case in cases:
            for options in [{}, *(each for each in others if each.keys() - case.options.keys())]:
                settings = replace(case, options={**case.options, **options})
                if (outcome := self._outcome(settings)).symptom:
                    return self._fault(settings, outcome)
                self.checked.append(f"{_named(settings)} is right")
        for settings in cases:
            if found := self._slowness(settings):
                return found
            self.checked.append(f"no pass slows {_named(settings)}")
        return None, []

    def _fault(self, settings: Settings, outcome: _Outcome) -> tuple[Finding, list[str]]:
        assert outcome.symptom
        outcome_without = cache(lambda passes: self._outcome(_without(settings, passes)))

        def cures(passes: frozenset[str]) -> bool:
            return outcome_without(passes).symptom is None

        optional, basic = self._passes(settings)
        # Giving up oneDNN or bf16 cures most faults, so that is the last answer.
        culprits = find_culprits(optional, cures) or next(
            ([name] for name in basic if cures(frozenset([name]))), []
        )
        finding = Finding(
            symptom=outcome.symptom,
            variant=_variant(settings),
            options=settings.options,
            cause=outcome.cause,
            error_with=outcome.error,
            error_without=outcome_without(frozenset(culprits)).error if culprits else math.nan,
            ratio=math.nan,
            interval=(math.nan, math.nan),
            first_wrong_op=self._wrong_op(settings, outcome)
            if outcome.symptom == "wrong"
            else None,
        )
        return finding, culprits

    def _slowness(self, settings: Settings) -> tuple[Finding, list[str]] | None:
        optional, basic = self._passes(settings)
        cost = cache(partial(self._cost, settings))

        def saves(least: float, passes: frozenset[str]) -> bool:
            return cost(passes).ratio > least and cost(passes).interval[0] > 1

        # Giving up bf16 is a choice of variant, and no fault of a pass.
        for group in [*groups(optional), *([name] for name in basic if not settings.bf16)]:
            if not saves(SLOW_RATIO, frozenset(group)):
                continue
            half = max(math.sqrt(cost(frozenset(group)).ratio), SLOW_RATIO)
            culprits = culprits_among(group, partial(saves, half)) if group[1:] else list(group)
            # The search picked these for their luck too, so the figure comes from a fresh trial.
            fresh = self._cost(settings, frozenset(culprits))
            if not (fresh.ratio > SLOW_RATIO and fresh.interval[0] > 1):
                continue
            usual, cured = (self._outcome(_without(settings, each)) for each in ((), culprits))
            if not cured.symptom:
                case, timing = (_variant(settings), settings.options), (fresh.ratio, fresh.interval)
                return Finding(
                    "slow", *case, None, usual.error, cured.error, *timing, None
                ), culprits
        return None

    def _passes(self, settings: Settings) -> tuple[list[str], list[str]]:
        engine = self._model.engine
        passes = in_child(partial(engine.passes, self._model.spec, settings))
        self.passes = len(passes)
        basic = [name for name in engine.basic_passes if name in passes]
        return [name for name in passes if name not in basic], basic

    def _outcome(self, settings: Settings) -> _Outcome:
        try:
            error, is_wrong = self._trial(trials.judge, settings, self._max_error)
            outcome = _Outcome("wrong" if is_wrong else None, error)
        except (Crash, EngineFailure) as failure:
            outcome = _Outcome("crash", cause=_cause(failure))
        said = outcome.symptom or "right"
        logger.info("  %s, %s: %s", _named(settings), _listed(settings.without_passes), said)
        return outcome

    def _cost(self, settings: Settings, passes: frozenset[str]) -> Estimate:
        """Return the time with these passes ÷ the time without."""
        try:
            seconds = self._trial(trials.side_by_side, _without(settings, passes), settings)
        except (Crash, EngineFailure):
            logger.info("  %s, %s: fails", _named(settings), _listed(passes))
            return Estimate(math.nan, (math.nan, math.nan))
        estimate = ratio_estimate(*seconds)
        share = 1 / estimate.ratio
        logger.info("  %s, %s: %.2f of the time", _named(settings), _listed(passes), share)
        return estimate

    def _wrong_op(self, settings: Settings, outcome: _Outcome) -> WrongOp | None:
        model = self._model
        limit = min(self._max_error or tolerance(rounds=settings.bf16), outcome.error / 2)
        errors: dict[str, float] = {}

        def is_wrong(value: str) -> bool:
            errors[value] = self._trial(trials.error_of, settings, value)
            return errors[value] > limit

        try:
            worst, error = self._trial(trials.worst_value, settings)
            errors[worst] = error
            op = first_wrong_op(model.outline, worst, model.intermediates, is_wrong)
        except (Crash, EngineFailure):
            return None
        return WrongOp(op.name, op.type, errors.get(op.outputs[0], error)) if op else None

    def _trial(self, work: Callable[..., T], *arguments: object) -> T:
        self.trials += 1
        return in_child(partial(work, self._model, *arguments), self._seconds)


@contextmanager
def written_for_paddle(
    spec: str, shapes: Shapes | None, files: Sequence[Path]
) -> Iterator[tuple[ShippedModel, Mapping[str, str]]]:
    """Yield the program that the lab writes for a model, and the lab's name for each variable."""
    samples = loaded_samples(spec, shapes, files)
    written = paddle_model(samples[0].graph)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "model.pdmodel").write_bytes(written.program)
        (folder / "model.pdiparams").write_bytes(written.parameters)
        saved = [folder / f"{index}.npz" for index in range(len(samples))]
        for sample, path in zip(samples, saved, strict=True):
            save_arrays({written.variables[n]: each for n, each in sample.inputs.items()}, path)
        model = ShippedModel(str(folder / "model.pdmodel"), load_engine("paddle"), files=saved)
        yield model, {variable: value for value, variable in written.variables.items()}


def _without(settings: Settings, passes: Iterable[str]) -> Settings:
    return replace(settings, without_passes=settings.without_passes.union(passes))


def _variant(settings: Settings) -> str:
    return "bf16" if settings.bf16 else "fp32"


def _named(settings: Settings) -> str:
    options = " and ".join(f"{name}={value}" for name, value in settings.options.items())
    return _variant(settings) + f" with {options}" * bool(options)


def _listed(passes: frozenset[str]) -> str:
    if len(passes) > 2:
        return f"without {len(passes)} passes"
    return f"without {' and '.join(sorted(passes))}" if passes else "with all passes"


def _cause(failure: Exception) -> str:
    """Leave out the remedy, which is this very search."""
    return str(failure).rpartition("; ")[0] or str(failure)
