"""Runs one model in several variants, side by side."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from perfkit.cpu import Bf16Path, this_cpu
from perfkit.errors import PerfkitError
from perfkit.files import output_path
from perfkit.lab.engines import DEFAULT_ENGINE, Engine, Program, load_engine
from perfkit.lab.ir.tensor_type import Shapes
from perfkit.lab.models.loader import load_model
from perfkit.lab.models.model import Model
from perfkit.lab.passes.placement import count_bf16_ops
from perfkit.lab.passes.variant import parse_variant
from perfkit.lab.runtime import onednn
from perfkit.lab.runtime.threads import using_threads
from perfkit.lab.study.accuracy import Reference
from perfkit.lab.study.boxes import Survival
from perfkit.lab.study.input_files import save_arrays, with_input_file
from perfkit.lab.study.notes import engine_notes
from perfkit.lab.study.profile import NodeProfile, profile_nodes
from perfkit.lab.study.timing import interleaved_seconds
from perfkit.stats.paired import median_interval, ratio_estimate


@dataclass(frozen=True)
class VariantResult:
    """This is one variant on one engine. `ratio` is its paired time against the first result.

    `bf16_ops` counts the nodes that were placed in bf16, and `ran_in_bf16` those that a bf16 kernel
    computed. `bf16_unused` flags a variant that asked for such a kernel and got none. `means` says
    how the engine turned a rule off, if not by perfkit's passes. Only detectors have `boxes`.
    """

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
    engine: str
    engine_version: str
    ran_in_bf16: int
    bf16_unused: bool
    means: tuple[str, ...]


@dataclass(frozen=True)
class RunResult:
    model: str
    cpu: str
    bf16_path: Bf16Path
    threads: int
    variants: tuple[VariantResult, ...]
    notes: tuple[str, ...]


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
    engines: str | Sequence[str] = DEFAULT_ENGINE,
) -> RunResult:
    """Time each variant on each engine, and measure its error against the fp32 reference."""
    names = [variants] if isinstance(variants, str | Path) else variants
    chosen = [parse_variant(name) for name in names]
    if not chosen:
        raise PerfkitError("there is no variant to run; name at least one, such as bf16")
    if save_outputs is not None:
        save_outputs = output_path(save_outputs, sparing=[model, input, *names])
    runners = list(
        dict.fromkeys(map(load_engine, [engines] if isinstance(engines, str) else engines))
    )
    if not runners:
        raise PerfkitError("there is no engine to run on; name at least one, such as onednn")
    cases = list(product(runners, chosen))
    for engine, variant in cases:
        engine.means(variant)
    with using_threads(threads):
        loaded = with_input_file(load_model(model, shapes), input)
        built = [(e, e.build(loaded, variant, threads, fuse=fuse)) for e, variant in cases]
        results = _measure(loaded, built, profile)
        if save_outputs is not None:
            save_arrays(built[-1][1].run(loaded.inputs), save_outputs)
    notes = (n for each in runners for n in engine_notes(each, [p for e, p in built if e is each]))
    return RunResult(
        str(model), this_cpu().model, onednn.bf16_path(), threads, results, tuple(notes)
    )


def _measure(
    model: Model, built: list[tuple[Engine, Program]], profile: bool
) -> tuple[VariantResult, ...]:
    reference = Reference(model)
    timings = interleaved_seconds([program.bind(model.inputs) for _, program in built])
    results = []
    for (engine, program), seconds in zip(built, timings, strict=True):
        accuracy = reference.accuracy_of(program)
        results.append(
            VariantResult(
                name=program.variant.name,
                median=statistics.median(seconds),
                interval=median_interval(seconds),
                ratio=ratio_estimate(timings[0], seconds).ratio,
                error=accuracy.error,
                has_nan=accuracy.has_nan,
                conversions=len(program.conversions),
                bf16_ops=count_bf16_ops(program.graph),
                nms_candidates=accuracy.nms_candidates,
                boxes=accuracy.boxes,
                profile=profile_nodes(model, program) if profile else None,
                engine=engine.name,
                engine_version=engine.version,
                ran_in_bf16=program.bf16_computed,
                bf16_unused=program.bf16_unused,
                means=tuple(engine.means(program.variant)),
            )
        )
    return tuple(results)
