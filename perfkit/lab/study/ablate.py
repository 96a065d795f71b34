"""Turns each rule off in turn and measures what it was worth, or searches an engine's passes."""

import math
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from perfkit.cpu import Bf16Path, this_cpu
from perfkit.errors import PerfkitError
from perfkit.lab.engines import (
    DEFAULT_ENGINE,
    InexpressibleVariant,
    Program,
    any_engine,
    load_engine,
)
from perfkit.lab.ir.tensor_type import Shapes
from perfkit.lab.passes.variant import BF16, FP32, Rule, Variant, parse_variant
from perfkit.lab.runtime import onednn
from perfkit.lab.runtime.threads import using_threads
from perfkit.lab.study.ablate_passes import Finding, PassSearch, written_for_paddle
from perfkit.lab.study.accuracy import References
from perfkit.lab.study.as_is import EngineSetup, in_variant
from perfkit.lab.study.input_files import loaded_samples
from perfkit.lab.study.notes import altered_attributes, engine_notes, model_notes
from perfkit.progress import Progress, reporting_to
from perfkit.shipped.accuracy import Accuracy
from perfkit.shipped.boxes import Survival
from perfkit.shipped.children import in_child
from perfkit.shipped.choice import engine_for, is_as_is
from perfkit.shipped.engines.paddle import has_new_ir
from perfkit.shipped.inputs import InputFiles, input_files
from perfkit.shipped.model import ShippedModel
from perfkit.shipped.sources import format_of
from perfkit.shipped.timing import interleaved_seconds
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
    """A study of perfkit's rules fills `rules`, and a search of the engine's passes the rest.

    `culprits` are the passes without which the `finding` goes away. It took `trials` child
    processes to find them among `passes`. `checked` says what was found to be in order.
    """

    model: str
    cpu: str
    bf16_path: Bf16Path
    threads: int
    rules: tuple[RuleEffect, ...]
    engine: str
    engine_version: str
    notes: tuple[str, ...]
    culprits: tuple[str, ...] = ()
    finding: Finding | None = None
    checked: tuple[str, ...] = ()
    passes: int = 0
    trials: int = 0


def ablate(
    model: str | Path,
    *,
    input: InputFiles = None,
    shapes: Shapes | None = None,
    threads: int = 1,
    engine: str | None = None,
    as_is: bool = False,
    passes: bool = False,
    variant: str | None = None,
    max_error: float | None = None,
    options: Mapping[str, object] | None = None,
    without_passes: str | Sequence[str] = (),
    progress: Progress | None = None,
) -> Ablation:
    """Compare `bf16` with each `bf16-no-RULE`, in pairs; or search the engine's own `passes`."""
    spec, files, setup = str(model), input_files(input), EngineSetup(as_is, options, without_passes)
    name = engine and any_engine(engine)
    if not (passes or is_as_is(spec, name, asked=setup.is_asked)):
        if variant or max_error is not None:
            raise PerfkitError("--variant and --max-error steer the search of passes; add --passes")
        return _ablate_rules(spec, files, shapes, threads, name or DEFAULT_ENGINE)
    if max_error is not None and not 0 < max_error < math.inf:
        raise PerfkitError(f"{max_error} is no error; give a number above 0, such as 0.01")
    with ExitStack() as stack, reporting_to(progress), using_threads(threads):
        names: Mapping[str, str] = {}
        if name == "paddle" and not as_is and format_of(spec) != "paddle":
            shipped, names = stack.enter_context(written_for_paddle(spec, shapes, files))
            usual = {"new_ir": "true"} if has_new_ir() else {}
            setup = replace(setup, options={**usual, **(options or {})})
        else:
            shipped = ShippedModel(spec, engine_for(spec, name), shapes, files)
        runner = shipped.engine
        base = setup.settings(runner, shipped.spec, threads)
        in_child(partial(runner.passes, shipped.spec, base))  # Not every engine has any.
        chosen = (
            [parse_variant(variant)] if variant else [FP32, BF16][: 1 if runner.lacks_bf16 else 2]
        )
        cases = [in_variant(base, each) for each in chosen]
        if cases[0].bf16 and runner.lacks_bf16:
            raise PerfkitError(f"{runner.lacks_bf16}; use --variant fp32")
        search = PassSearch(shipped, max_error)
        finding, culprits = search.find(cases)
    if finding and (op := finding.first_wrong_op):
        finding = replace(finding, first_wrong_op=replace(op, name=names.get(op.name, op.name)))
    return Ablation(
        *(spec, this_cpu().model, onednn.bf16_path(), threads, (), runner.name, runner.version),
        notes=tuple(
            f"without {each}, the engine uses no {'bf16' if 'bfloat16' in each else 'oneDNN'}"
            for each in culprits
            if each in runner.basic_passes
        ),
        culprits=tuple(culprits),
        finding=finding,
        checked=tuple(search.checked),
        passes=search.passes,
        trials=search.trials,
    )


def _ablate_rules(
    model: str, files: Sequence[Path], shapes: Shapes | None, threads: int, engine: str
) -> Ablation:
    runner = load_engine(engine)
    if not runner.has_bf16:
        raise PerfkitError(
            f"{runner.bf16_caveat}, so no rule has an effect; ablate on a CPU with AVX-512, "
            "or use the onednn engine"
        )
    with using_threads(threads):
        samples = loaded_samples(model, shapes, files)
        loaded, reference = samples[0], References(samples, None, bool(files))
        baseline = runner.build(loaded, BF16, threads)
        with_rule, notes, effects = (
            reference.accuracy_of(baseline),
            [*engine_notes(runner, [baseline]), *model_notes(model, loaded)],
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
    rule: Rule, programs: Sequence[Program], with_rule: Accuracy, reference: References, means: str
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
