"""Turns each rule off in turn, and measures what it was worth."""

from dataclasses import dataclass
from pathlib import Path

from perfkit.cpu import Bf16Path, this_cpu
from perfkit.lab.ir.tensor_type import Shapes
from perfkit.lab.ir.text import to_text
from perfkit.lab.models.loader import load_model
from perfkit.lab.passes.conversions import count_conversions
from perfkit.lab.passes.pipeline import apply_variant
from perfkit.lab.passes.variant import BF16, Rule, Variant
from perfkit.lab.runtime import onednn
from perfkit.lab.runtime.program import Program
from perfkit.lab.runtime.threads import using_threads
from perfkit.lab.study.accuracy import Reference
from perfkit.lab.study.boxes import Survival
from perfkit.lab.study.input_files import with_input_file
from perfkit.lab.study.timing import interleaved_seconds
from perfkit.stats.paired import Estimate, ratio_estimate

_SAME_PROGRAM = Estimate(1.0, (1.0, 1.0))


@dataclass(frozen=True)
class RuleEffect:
    """`ratio` is the time without the rule ÷ the time with it: above 1, the rule saves time.

    Where `changes_graph` is false both are one program, so the ratio is 1 without being measured.
    """

    rule: str
    changes_graph: bool
    ratio: float
    interval: tuple[float, float]
    error_with: float
    error_without: float
    conversions_with: int
    conversions_without: int
    boxes_with: Survival | None
    boxes_without: Survival | None


@dataclass(frozen=True)
class Ablation:
    model: str
    cpu: str
    bf16_path: Bf16Path
    threads: int
    rules: tuple[RuleEffect, ...]


def ablate(
    model: str | Path,
    *,
    input: str | Path | None = None,
    shapes: Shapes | None = None,
    threads: int = 1,
) -> Ablation:
    """Compare `bf16` with each `bf16-no-RULE`, in pairs."""
    effects = []
    with using_threads(threads):
        loaded = with_input_file(load_model(model, shapes), input)
        reference = Reference(loaded)
        baseline = Program(apply_variant(loaded.graph, BF16))
        with_rule = reference.judge(baseline)
        for rule in Rule:
            graph = apply_variant(loaded.graph, Variant(off=frozenset({rule})))
            changes_graph = to_text(graph) != to_text(baseline.graph)
            estimate, without_rule = _SAME_PROGRAM, with_rule
            if changes_graph:
                program = Program(graph)
                without_rule = reference.judge(program)
                calls = [baseline.bind(loaded.inputs), program.bind(loaded.inputs)]
                estimate = ratio_estimate(*interleaved_seconds(calls))
            effects.append(
                RuleEffect(
                    rule=rule.value,
                    changes_graph=changes_graph,
                    ratio=estimate.ratio,
                    interval=estimate.interval,
                    error_with=with_rule.error,
                    error_without=without_rule.error,
                    conversions_with=count_conversions(baseline.graph),
                    conversions_without=count_conversions(graph),
                    boxes_with=with_rule.boxes,
                    boxes_without=without_rule.boxes,
                )
            )
    return Ablation(str(model), this_cpu().model, onednn.bf16_path(), threads, tuple(effects))
