"""Runs one model in several variants and on several engines, side by side."""

import statistics
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from perfkit.cpu import Bf16Path, this_cpu
from perfkit.errors import PerfkitError
from perfkit.lab.engines import (
    DEFAULT_ENGINE,
    Engine,
    Program,
    any_engine,
    load_engine,
    slow_bf16_caveat,
)
from perfkit.lab.models.model import Model
from perfkit.lab.passes.placement import count_bf16_ops
from perfkit.lab.passes.variant import BF16, FP32, Variant, parse_variant
from perfkit.lab.runtime import onednn
from perfkit.lab.runtime.threads import using_threads
from perfkit.lab.study.accuracy import References, is_wrong
from perfkit.lab.study.as_is import (
    EngineSetup,
    cold_start,
    contender,
    files_of,
    in_variant,
    refuse_lab_options,
)
from perfkit.lab.study.contender import Contender, VariantResult, accuracy_fields
from perfkit.lab.study.input_files import arrays_path, loaded_samples, save_arrays
from perfkit.lab.study.notes import engine_notes, model_notes, own_engine, wrong_note
from perfkit.lab.study.profile import profile_nodes
from perfkit.lab.study.sparing import sparing_reads
from perfkit.shipped.arrays import Arrays, Shapes
from perfkit.shipped.children import Crash
from perfkit.shipped.choice import engine_for, is_as_is
from perfkit.shipped.detectors import Scores, named_scores
from perfkit.shipped.engines import Settings
from perfkit.shipped.inputs import InputFiles, input_files
from perfkit.shipped.libraries import EngineFailure
from perfkit.shipped.model import ShippedModel
from perfkit.shipped.timing import CALLS_FOR_P99, call_seconds, interleaved_calls, p99, throughput
from perfkit.stats.paired import median_interval, ratio_estimate

MAX_CALLS = 1_000_000
# A model that runs as it is gets enough calls for a 99th percentile, if they fit in this.
_SECONDS_FOR_P99 = 10
_Start = tuple[ShippedModel, Settings, tuple[float, float]]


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
    variants: str | Path | Sequence[str | Path] | None = None,
    input: InputFiles = None,
    shapes: Shapes | None = None,
    threads: int = 1,
    fuse: bool = True,
    profile: bool = False,
    save_outputs: str | Path | None = None,
    engines: str | Sequence[str] | None = None,
    as_is: bool = False,
    options: Mapping[str, object] | None = None,
    without_passes: str | Sequence[str] = (),
    scores: str | Sequence[str] | None = None,
    score_threshold: float | None = None,
    calls: int | None = None,
) -> RunResult:
    """Time each variant on each engine, and measure its error against the fp32 reference."""
    spec, files, setup = str(model), input_files(input), EngineSetup(as_is, options, without_passes)
    names = [variants] if isinstance(variants, str | Path) else variants
    chosen = [FP32, BF16] if names is None else [parse_variant(name) for name in names]
    if not chosen:
        raise PerfkitError("there is no variant to run; name at least one, such as bf16")
    if calls is not None and not 1 <= calls <= MAX_CALLS:
        raise PerfkitError(f"cannot time {calls} calls; give a number from 1 to {MAX_CALLS:,}")
    outside = named_scores(scores, score_threshold)
    if save_outputs is not None:
        save_outputs = arrays_path(save_outputs, [model, *files, *(names or ())])
    notes: list[str] = []
    with using_threads(threads):
        with sparing_reads(save_outputs) as read:
            runners = _runners(spec, engines, setup, notes)
            placing = [load_engine(name) for name, is_loaded in runners.items() if not is_loaded]
            for engine in placing:
                for variant in chosen:
                    engine.means(variant)
            shipped = [
                ShippedModel(spec, engine_for(spec, name), shapes, files, outside)
                for name, is_loaded in runners.items()
                if is_loaded
            ]
            refuse_lab_options(no_fuse=not fuse and not placing)
            read += files_of(shipped)
            begun = time.perf_counter()
            samples = loaded_samples(spec, shapes, files) if placing else []
            importing = time.perf_counter() - begun
        # A crash then comes in a child, before this process runs the engine.
        starts = list(_cold_starts(shipped, chosen, setup, threads, names is None, notes))
        contenders = [contender(*each, profile) for each in starts]
        if placing:
            lab = _Lab(samples, outside, bool(files), threads, fuse, profile, importing)
            notes += model_notes(spec, samples[0], is_plain=engines is None)
            for engine in placing:
                contenders += lab.contenders(engine, chosen, notes)
        if not contenders:
            raise PerfkitError(f"{notes[-1]}; use --variant fp32, or another engine")
        contenders.sort(key=lambda each: list(runners).index(each.result.engine))
        results = _timed(contenders, calls)
        if save_outputs is not None:
            save_arrays(contenders[-1].outputs(), save_outputs)
    notes += _result_notes(results)
    return RunResult(spec, this_cpu().model, onednn.bf16_path(), threads, results, tuple(notes))


def _runners(
    spec: str, engines: str | Sequence[str] | None, setup: EngineSetup, notes: list[str]
) -> dict[str, bool]:
    """Return each engine's name, and whether it loads the model as it is."""
    if engines is None:
        if is_as_is(spec, None, asked=setup.is_asked) or own_engine(spec, notes):
            return {engine_for(spec, None).name: True}
        return {DEFAULT_ENGINE: False}
    names = list(map(any_engine, [engines] if isinstance(engines, str) else engines))
    if not names:
        raise PerfkitError("there is no engine to run on; name at least one, such as onednn")
    return {name: is_as_is(spec, name, asked=setup.is_asked, among=names) for name in names}


def _cold_starts(
    models: Sequence[ShippedModel],
    variants: Sequence[Variant],
    setup: EngineSetup,
    threads: int,
    are_defaults: bool,
    notes: list[str],
) -> Iterator[_Start]:
    """A row called bf16 must not hold fp32's figures, so it is left out where there is no bf16."""
    for model in models:
        base = setup.settings(model.engine, model.spec, threads)
        for settings in [in_variant(base, variant) for variant in variants]:
            if settings.bf16 and model.engine.lacks_bf16:
                notes.append(model.engine.lacks_bf16)
                continue
            try:
                yield model, settings, cold_start(model, settings)
            except (Crash, EngineFailure) as failure:
                if not (settings.bf16 and are_defaults):
                    raise
                notes.append(f"bf16 is left out, since {failure}")
            else:
                if settings.bf16 and (caveat := slow_bf16_caveat(model.engine.name)):
                    notes.append(caveat)


class _Lab:
    """This places the lab's graph of a model. `importing` is how long that took to make."""

    def __init__(
        self,
        samples: Sequence[Model],
        scores: Scores | None,
        are_the_users: bool,
        threads: int,
        fuse: bool,
        profile: bool,
        importing: float,
    ) -> None:
        self._model, self._references = samples[0], References(samples, scores, are_the_users)
        self._threads, self._fuse, self._profile, self._importing = (
            threads,
            fuse,
            profile,
            importing,
        )

    def contenders(
        self, engine: Engine, variants: Sequence[Variant], notes: list[str]
    ) -> list[Contender]:
        built = [self._built(engine, variant) for variant in variants]
        notes += engine_notes(engine, [program for program, _ in built])
        return [each for _, each in built]

    def _built(self, engine: Engine, variant: Variant) -> tuple[Program, Contender]:
        model, begun = self._model, time.perf_counter()
        program = engine.build(model, variant, self._threads, fuse=self._fuse)
        built = time.perf_counter()
        call = program.bind(model.inputs)
        call()
        ran = time.perf_counter()
        accuracy = self._references.accuracy_of(program)
        result = VariantResult(
            name=variant.name,
            engine=engine.name,
            engine_version=engine.version,
            as_is=False,
            loading=self._importing + built - begun,
            first_inference=ran - built,
            wrong=not variant.has_bf16 and is_wrong(model, accuracy.error),
            conversions=len(program.conversions),
            bf16_ops=count_bf16_ops(program.graph),
            ran_in_bf16=program.bf16_computed,
            bf16_unused=program.bf16_unused,
            means=tuple(engine.means(variant)),
            profile=profile_nodes(model, program) if self._profile else None,
            **accuracy_fields(accuracy),
        )
        return program, Contender(result, model.inputs, call, partial(_outputs, program))


def _outputs(program: Program) -> Arrays:
    model = program.model
    outputs = program.run(model.inputs)
    return (
        model.post_processing.run({**model.inputs, **outputs}) if model.post_processing else outputs
    )


def _timed(contenders: Sequence[Contender], fewest: int | None) -> tuple[VariantResult, ...]:
    calls = [each.call for each in contenders]
    if fewest is None and any(each.result.as_is for each in contenders):
        slowest = max(min(call_seconds(call, 2)) for call in calls)
        fewest = min(CALLS_FOR_P99, int(_SECONDS_FOR_P99 / slowest))
    timings = interleaved_calls(calls, fewest_calls=fewest or 0)
    rounds = [list(map(statistics.fmean, each)) for each in timings]
    results = []
    for each, timing, seconds in zip(contenders, timings, rounds, strict=True):
        singles = [call for sample in timing for call in sample]
        results.append(
            replace(
                each.result,
                median=statistics.median(seconds),
                interval=median_interval(seconds),
                ratio=ratio_estimate(rounds[0], seconds).ratio,
                p99=p99(singles),
                throughput=throughput(singles, each.inputs),
                calls=len(singles),
            )
        )
    return tuple(results)


def _result_notes(results: Sequence[VariantResult]) -> Iterator[str]:
    for each in results:
        if each.wrong:
            yield wrong_note(each.engine, each.engine_version, each.error)
        if each.as_is and each.bf16_unused:
            yield f"no bf16 kernel ran on {each.engine} {each.engine_version} in: bf16"
