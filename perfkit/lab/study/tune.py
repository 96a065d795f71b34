"""Finds the fastest placement on this CPU that keeps a model's error within a budget."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from perfkit.cpu import this_cpu
from perfkit.errors import PerfkitError
from perfkit.files import output_path
from perfkit.lab.ir.tensor_type import Shapes
from perfkit.lab.models.loader import load_model
from perfkit.lab.models.model import Model
from perfkit.lab.passes.conversions import CONVERSION_OPS, count_conversions
from perfkit.lab.passes.placement import count_bf16_ops
from perfkit.lab.passes.placement_file import read_placement, write_placement
from perfkit.lab.runtime import onednn
from perfkit.lab.runtime.threads import using_threads
from perfkit.lab.study.input_files import with_input_file
from perfkit.lab.study.tuning import plot as plotting
from perfkit.lab.study.tuning.contest import Entry, hold_contest
from perfkit.lab.study.tuning.model_lab import ModelLab
from perfkit.lab.study.tuning.result import TimedPlacement, TuneResult

MAX_INPUTS = 100
_RECORDED = ("cpu", "bf16_path", "threads", "max_error", "error", "ratio")


def tune(
    model: str | Path,
    *,
    max_error: float,
    out: str | Path,
    inputs: str | Path | Sequence[str | Path] = (),
    shapes: Shapes | None = None,
    threads: int = 1,
    plot: str | Path | None = None,
    progress: Callable[[str], None] = lambda _: None,
) -> TuneResult:
    """Write the placement to `out`, and time against error to `plot`, by default `out` + .svg."""
    files = [inputs] if isinstance(inputs, str | Path) else list(inputs)
    out = output_path(out)
    plot = output_path(plot or f"{out}.svg", sparing=[out, *files])
    _check(max_error, files, out, plot)
    with using_threads(threads):
        loaded = load_model(model, shapes)
        if not loaded.graph.nodes:
            raise PerfkitError(f"{model} has no op to place; give a model that computes something")
        samples = _samples(loaded, files, progress)
        lab = ModelLab(list(samples.values()))
        outcome = hold_contest(lab, len(samples), max_error, lab.bf16, progress)
    winner = outcome.winner
    placements = {entry: _described(entry, lab, entry is winner) for entry in outcome.entries}
    result = TuneResult(
        model=str(model),
        cpu=this_cpu().model,
        bf16_path=onednn.bf16_path(),
        threads=threads,
        max_error=max_error,
        kind=placements[winner].kind,
        ratio=winner.time.ratio,
        interval=winner.time.interval,
        error=winner.error,
        held_out=tuple(list(samples)[index] for index in outcome.held_out),
        held_out_error=outcome.held_out_error,
        fp32_nodes=tuple(
            node.name
            for node in lab.graph(winner.choice).nodes
            if node.precision == "fp32" and node.op not in (*CONVERSION_OPS, "reorder")
        ),
        placements=tuple(sorted(placements.values(), key=lambda each: each.error)),
        out=str(out),
        plot=str(plot),
    )
    tuned = {"model": Path(model).name} | {key: getattr(result, key) for key in _RECORDED}
    write_placement(out, lab.precisions(winner.choice), tuned)
    plotting.plot(result, plot)
    return result


def _check(max_error: float, files: list[str | Path], out: Path, plot: Path) -> None:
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


def _samples(
    model: Model, files: list[str | Path], progress: Callable[[str], None]
) -> dict[str, Model]:
    """A repeat is left out, since it could pass for an input that the search never saw."""
    if not files:
        progress("warning: without --input, the error is that on seeded data, not on yours")
        return {"": model}
    samples: dict[str, Model] = {}
    for file in files:
        sample = with_input_file(model, file)
        if twin := next((name for name, s in samples.items() if _same_inputs(s, sample)), None):
            progress(f"warning: {file} holds the same data as {twin}, and is left out")
        else:
            samples[str(file)] = sample
    return samples


def _same_inputs(one: Model, other: Model) -> bool:
    return all(np.array_equal(one.inputs[n], other.inputs[n], equal_nan=True) for n in one.inputs)


def _described(entry: Entry, lab: ModelLab, chosen: bool) -> TimedPlacement:
    graph = lab.graph(entry.choice)
    return TimedPlacement(
        kind="fp32" if not entry.choice else "bf16" if entry.choice == lab.bf16 else "mixed",
        chosen=chosen,
        ratio=entry.time.ratio,
        interval=entry.time.interval,
        error=entry.error,
        bf16_ops=count_bf16_ops(graph),
        conversions=count_conversions(graph),
    )
