"""Finds the fastest placement on this CPU that keeps a model's error within a budget."""

import logging
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from perfkit.cpu import this_cpu
from perfkit.errors import PerfkitError
from perfkit.files import output_path
from perfkit.lab.engines import DEFAULT_ENGINE, load_engine
from perfkit.lab.ir.tensor_type import Shapes
from perfkit.lab.models.loader import load_model
from perfkit.lab.models.model import Model
from perfkit.lab.passes.conversions import CONVERSION_OPS, count_conversions
from perfkit.lab.passes.placement import count_bf16_ops
from perfkit.lab.passes.placement_file import Placement, read_placement, write_placement
from perfkit.lab.passes.variant import Variant
from perfkit.lab.runtime import onednn
from perfkit.lab.runtime.threads import using_threads
from perfkit.lab.study.accuracy import is_wrong
from perfkit.lab.study.input_files import with_input_file
from perfkit.lab.study.notes import engine_notes, model_notes, wrong_note
from perfkit.lab.study.sparing import sparing_reads
from perfkit.lab.study.tuning import plot as plotting
from perfkit.lab.study.tuning.measurer import ModelMeasurer
from perfkit.lab.study.tuning.result import TimedPlacement, TuneResult
from perfkit.lab.study.tuning.selection import TimedChoice, select_placement
from perfkit.progress import Progress, reporting_to
from perfkit.shipped.inputs import input_files, named_arrays

MAX_INPUTS = 100
_RECORDED = ("engine", "cpu", "bf16_path", "threads", "max_error", "error", "ratio")

logger = logging.getLogger(__name__)


def tune(
    model: str | Path,
    *,
    max_error: float,
    out: str | Path,
    inputs: str | Path | Sequence[str | Path] = (),
    shapes: Shapes | None = None,
    threads: int = 1,
    plot: str | Path | None = None,
    progress: Progress | None = None,
    engine: str = DEFAULT_ENGINE,
) -> TuneResult:
    """Write the placement to `out`, and time against error to `plot`, by default `out` + .svg."""
    files = input_files(inputs)
    out = output_path(out)
    plot = output_path(plot or f"{out}.svg", sparing=[model, out, *files])
    _check(max_error, files, out, plot)
    runner = load_engine(engine)
    runner.means(Variant(placement=Placement("", {})))
    with reporting_to(progress), using_threads(threads):
        with sparing_reads(out, plot):
            loaded = load_model(model, shapes, named_arrays(files[0]) if files else None)
        if not loaded.graph.nodes:
            raise PerfkitError(f"{model} has no op to place; give a model that computes something")
        samples = _samples(loaded, files)
        measurer = ModelMeasurer(list(samples.values()), runner, threads)
        selection = select_placement(measurer, len(samples), max_error, measurer.bf16)
        chosen = selection.chosen
        notes = engine_notes(runner, [measurer.program(chosen.choice)])
    if not runner.has_bf16:
        notes = [f"{runner.bf16_caveat}, so every node stays in fp32"]
    notes += model_notes(str(model), loaded)
    for fp32 in (each for each in selection.candidates if not each.choice):
        if is_wrong(loaded, fp32.error):
            notes.append(wrong_note(runner.name, runner.version, fp32.error))
    placements = {
        candidate: _described(candidate, measurer, candidate is chosen)
        for candidate in selection.candidates
    }
    result = TuneResult(
        model=str(model),
        cpu=this_cpu().model,
        bf16_path=onednn.bf16_path(),
        threads=threads,
        max_error=max_error,
        kind=placements[chosen].kind,
        ratio=chosen.time.ratio,
        interval=chosen.time.interval,
        error=chosen.error,
        held_out=tuple(list(samples)[index] for index in selection.held_out),
        held_out_error=selection.held_out_error,
        fp32_nodes=tuple(
            node.name
            for node in measurer.graph(chosen.choice).nodes
            if node.precision == "fp32" and node.op not in (*CONVERSION_OPS, "reorder")
        ),
        placements=tuple(sorted(placements.values(), key=lambda each: each.error)),
        out=str(out),
        plot=str(plot),
        engine=runner.name,
        engine_version=runner.version,
        notes=tuple(notes),
    )
    tuned = {"model": Path(model).name} | {key: getattr(result, key) for key in _RECORDED}
    write_placement(out, measurer.precisions(chosen.choice), tuned)
    plotting.plot(result, plot)
    return result


def _check(max_error: float, files: list[Path], out: Path, plot: Path) -> None:
    """Whatever can be refused is refused before the search, and not after it."""
    if not 0 < max_error < math.inf:
        raise PerfkitError(f"{max_error} is no error budget; give a number above 0, such as 0.01")
    if len(files) > MAX_INPUTS:
        raise PerfkitError(f"{len(files)} inputs are too many; give at most {MAX_INPUTS}")
    if plot.suffix.lower() not in plotting.FORMATS:
        raise PerfkitError(f"cannot draw {plot}; end its name in {', '.join(plotting.FORMATS)}")
    if out.exists() and out.stat().st_size:
        try:
            read_placement(out)
        except PerfkitError:
            raise PerfkitError(
                f"{out} exists, and is no placement that this release can read; "
                "remove it, or give --out another name"
            ) from None


def _samples(model: Model, files: list[Path]) -> dict[str, Model]:
    """Load the inputs without repeats, which could pass for inputs that the search never saw."""
    if not files:
        logger.warning("without --input, the error is that on seeded data, not on yours")
        return {"": model}
    samples: dict[str, Model] = {}
    for file in files:
        sample = with_input_file(model, file)
        if twin := next((name for name, s in samples.items() if _same_inputs(s, sample)), None):
            logger.warning(f"{file} holds the same data as {twin}, and is left out")
        else:
            samples[str(file)] = sample
    return samples


def _same_inputs(one: Model, other: Model) -> bool:
    return all(np.array_equal(one.inputs[n], other.inputs[n], equal_nan=True) for n in one.inputs)


def _described(candidate: TimedChoice, measurer: ModelMeasurer, chosen: bool) -> TimedPlacement:
    graph = measurer.graph(candidate.choice)
    return TimedPlacement(
        kind="fp32"
        if not candidate.choice
        else "bf16"
        if candidate.choice == measurer.bf16
        else "mixed",
        chosen=chosen,
        ratio=candidate.time.ratio,
        interval=candidate.time.interval,
        error=candidate.error,
        bf16_ops=count_bf16_ops(graph),
        conversions=count_conversions(graph),
    )
