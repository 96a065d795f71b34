"""Turns each rule off in turn, and measures what it was worth."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from perfkit.cpu import Bf16Path, this_cpu
from perfkit.errors import PerfkitError
from perfkit.lab.engines import DEFAULT_ENGINE, InexpressibleVariant, Program, load_engine
from perfkit.lab.ir.tensor_type import Shapes
from perfkit.lab.models.loader import load_model
from perfkit.lab.passes.variant import BF16, Rule, Variant
from perfkit.lab.runtime import onednn
from perfkit.lab.runtime.threads import using_threads
from perfkit.lab.study.accuracy import Accuracy, Reference
from perfkit.lab.study.boxes import Survival
from perfkit.lab.study.input_files import with_input_file
from perfkit.lab.study.notes import altered_attributes, engine_notes
from perfkit.lab.study.timing import interleaved_seconds
from perfkit.stats.paired import Estimate, ratio_estimate

_SAME_PROGRAM = Estimate(1.0, (1.0, 1.0))


@dataclass(frozen=True)
class RuleEffect:
    """`ratio` is the time without the rule ÷ the time with it: above 1, the rule saves time.

    Where `changes_graph` is false both are one program, so the ratio is 1 without being measured.
    Where the engine cannot turn the rule off, `expressible` is false, `means` says why, and the
    figures without the rule are NaN or None. Otherwise `means` says how it was turned off, if not
    by perfkit's passes.
    """

    rule: str
    changes_graph: bool
    ratio: float
    interval: tuple[float, float]
    error_with: float
    error_without: float
    conversions_with: int
    conversions_without: int | None
    boxes_with: Survival | None
    boxes_without: Survival | None
    nms_candidates_with: int | None
    nms_candidates_without: int | None
    expressible: bool
    means: str | None


@dataclass(frozen=True)
class Ablation:
    model: str
    cpu: str
    bf16_path: Bf16Path
    threads: int
    rules: tuple[RuleEffect, ...]
    engine: str
    engine_version: str
    notes: tuple[str, ...]


def ablate(
    model: str | Path,
    *,
    input: str | Path | None = None,
    shapes: Shapes | None = None,
    threads: int = 1,
    engine: str = DEFAULT_ENGINE,
) -> Ablation:
    """Compare `bf16` with each `bf16-no-RULE`, in pairs."""
    runner = load_engine(engine)
    if not runner.has_bf16:
        raise PerfkitError(
            f"{runner.bf16_caveat}, so no rule has an effect; ablate on a CPU with AVX-512, "
            "or use the onednn engine"
        )
    with using_threads(threads):
        loaded = with_input_file(load_model(model, shapes), input)
        reference = Reference(loaded)
        baseline = runner.build(loaded, BF16, threads)
        with_rule, notes, effects = (
            reference.accuracy_of(baseline),
            engine_notes(runner, [baseline]),
            [],
        )
        for rule in Rule:
            variant = Variant(off=frozenset({rule}))
            try:
                means = ", ".join(runner.means(variant))
            except InexpressibleVariant as refusal:
                effects.append(
                    _unmeasured(rule, baseline, with_rule, str(refusal).partition(";")[0])
                )
                continue
            program = runner.build(loaded, variant, threads)
            effects.append(_measured(rule, [baseline, program], with_rule, reference, means))
            notes += altered_attributes(runner, program)
    return Ablation(
        model=str(model),
        cpu=this_cpu().model,
        bf16_path=onednn.bf16_path(),
        threads=threads,
        rules=tuple(effects),
        engine=runner.name,
        engine_version=runner.version,
        notes=tuple(notes),
    )


def _unmeasured(rule: Rule, baseline: Program, with_rule: Accuracy, why: str) -> RuleEffect:
    return RuleEffect(
        rule=rule.value,
        changes_graph=False,
        ratio=math.nan,
        interval=(math.nan, math.nan),
        error_with=with_rule.error,
        error_without=math.nan,
        conversions_with=len(baseline.conversions),
        conversions_without=None,
        boxes_with=with_rule.boxes,
        boxes_without=None,
        nms_candidates_with=with_rule.nms_candidates,
        nms_candidates_without=None,
        expressible=False,
        means=why,
    )


def _measured(
    rule: Rule, programs: Sequence[Program], with_rule: Accuracy, reference: Reference, means: str
) -> RuleEffect:
    baseline, program = programs
    changes_graph = program.text != baseline.text
    estimate, without_rule = _SAME_PROGRAM, with_rule
    if changes_graph:
        without_rule = reference.accuracy_of(program)
        calls = [each.bind(each.model.inputs) for each in programs]
        estimate = ratio_estimate(*interleaved_seconds(calls))
    return replace(
        _unmeasured(rule, baseline, with_rule, means),
        changes_graph=changes_graph,
        ratio=estimate.ratio,
        interval=estimate.interval,
        error_without=without_rule.error,
        conversions_without=len(program.conversions),
        boxes_without=without_rule.boxes,
        nms_candidates_without=without_rule.nms_candidates,
        expressible=True,
        means=means or None,
    )
