"""Runs one model in several variants, side by side."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from perfkit.cpu import Bf16Path, this_cpu
from perfkit.errors import PerfkitError
from perfkit.files import output_path
from perfkit.lab.ir.tensor_type import Shapes
from perfkit.lab.models.loader import load_model
from perfkit.lab.models.model import Model
from perfkit.lab.passes.conversions import count_conversions
from perfkit.lab.passes.pipeline import apply_variant
from perfkit.lab.passes.placement import count_bf16_ops
from perfkit.lab.passes.variant import Variant, parse_variant
from perfkit.lab.runtime import onednn
from perfkit.lab.runtime.program import Program
from perfkit.lab.runtime.threads import using_threads
from perfkit.lab.study.accuracy import Reference
from perfkit.lab.study.boxes import Survival
from perfkit.lab.study.input_files import save_arrays, with_input_file
from perfkit.lab.study.profile import NodeProfile, profile_nodes
from perfkit.lab.study.timing import interleaved_seconds
from perfkit.stats.paired import median_interval, ratio_estimate


@dataclass(frozen=True)
class VariantResult:
    """`ratio` is the paired time against the first variant's. Only detectors have `boxes`."""

    name: str
    median: float
    interval: tuple[float, float]
    ratio: float
    error: float
    has_nan: bool
    conversions: int
    bf16_ops: int
    nms_candidates: int | None
    boxes: Survival | None
    profile: tuple[NodeProfile, ...] | None


@dataclass(frozen=True)
class RunResult:
    model: str
    cpu: str
    bf16_path: Bf16Path
    threads: int
    variants: tuple[VariantResult, ...]


def run(
    model: str | Path,
    *,
    variants: str | Path | Sequence[str | Path] = ("fp32", "bf16"),
    input: str | Path | None = None,
    shapes: Shapes | None = None,
    threads: int = 1,
    fuse: bool = True,
    profile: bool = False,
    save_outputs: str | Path | None = None,
) -> RunResult:
    """Time each variant, and measure its error against the fp32 reference."""
    names = [variants] if isinstance(variants, str | Path) else variants
    chosen = [parse_variant(name) for name in names]
    if not chosen:
        raise PerfkitError("there is no variant to run; name at least one, such as bf16")
    if save_outputs is not None:
        save_outputs = output_path(save_outputs, sparing=[model, input, *names])
    with using_threads(threads):
        loaded = with_input_file(load_model(model, shapes), input)
        programs = [Program(apply_variant(loaded.graph, v, fuse=fuse)) for v in chosen]
        results = _measure(loaded, chosen, programs, profile)
        if save_outputs is not None:
            save_arrays(programs[-1].run(loaded.inputs), save_outputs)
    return RunResult(str(model), this_cpu().model, onednn.bf16_path(), threads, results)


def _measure(
    model: Model, variants: list[Variant], programs: list[Program], profile: bool
) -> tuple[VariantResult, ...]:
    reference = Reference(model)
    timings = interleaved_seconds([program.bind(model.inputs) for program in programs])
    results = []
    for variant, program, seconds in zip(variants, programs, timings, strict=True):
        accuracy = reference.judge(program)
        results.append(
            VariantResult(
                name=variant.name,
                median=statistics.median(seconds),
                interval=median_interval(seconds),
                ratio=ratio_estimate(timings[0], seconds).ratio,
                error=accuracy.error,
                has_nan=accuracy.has_nan,
                conversions=count_conversions(program.graph),
                bf16_ops=count_bf16_ops(program.graph),
                nms_candidates=accuracy.nms_candidates,
                boxes=accuracy.boxes,
                profile=profile_nodes(model, program) if profile else None,
            )
        )
    return tuple(results)
