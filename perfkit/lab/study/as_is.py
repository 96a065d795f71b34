"""What `run`, `explain` and `ablate` share for a model that the engine loads as it is."""

import difflib
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from perfkit.errors import PerfkitError
from perfkit.lab.passes.variant import BF16, FP32, Variant
from perfkit.lab.study.contender import Contender, VariantResult, accuracy_fields
from perfkit.lab.study.profile import RUNS, NodeProfile
from perfkit.shipped import trials
from perfkit.shipped.accuracy import FP32_TOLERANCE
from perfkit.shipped.children import Crash, in_child
from perfkit.shipped.engines import Engine, Settings
from perfkit.shipped.model import ShippedModel, count_kernels, crash_message, parse_options


@dataclass(frozen=True)
class EngineSetup:
    """What the user asks of the engine itself. Any of it implies that the engine loads the file."""

    as_is: bool
    options: Mapping[str, object] | None
    without_passes: str | Sequence[str]

    @property
    def is_asked(self) -> bool:
        return bool(self.as_is or self.options or self.without_passes)

    def settings(self, engine: Engine, spec: str, threads: int) -> Settings:
        given = self.without_passes
        names = frozenset([given] if isinstance(given, str) else given)
        settings = Settings(threads, options=parse_options(self.options))
        if names:
            # An engine ignores a name that it does not know, and the pass would then still run.
            tried = [settings, replace(settings, bf16=True)][: 1 if engine.lacks_bf16 else 2]
            known = {n for each in tried for n in in_child(partial(engine.passes, spec, each))}
            for name in sorted(names - known):
                similar = difflib.get_close_matches(name, known, cutoff=0)
                raise PerfkitError(
                    f"{engine.name} {engine.version} runs no pass {name!r} on this model; "
                    f"use one such as: {', '.join(similar)}"
                )
        return replace(settings, without_passes=names)


def in_variant(settings: Settings, variant: Variant) -> Settings:
    if variant not in (FP32, BF16):
        raise PerfkitError(
            f"an engine places a model that it loads as it is, so it cannot run {variant.name}; "
            "use fp32 or bf16"
        )
    return replace(settings, bf16=variant.bf16)


def refuse_lab_options(**given: object) -> None:
    for name in (name for name, value in given.items() if value):
        raise PerfkitError(
            f"--{name.replace('_', '-')} works on the lab's own graph, and this model runs as it "
            "is; leave it out"
        )


def cold_start(model: ShippedModel, settings: Settings) -> tuple[float, float]:
    """Time loading and the first inference in a child, which no earlier variant has warmed."""
    trial = partial(trials.cold_start, model, settings)
    try:
        # No other process can import a function of the caller's own script.
        return trial() if model.spec.startswith("__main__:") else in_child(trial)
    except Crash as crash:
        raise Crash(crash_message(model.engine, settings, crash)) from None


def contender(
    model: ShippedModel, settings: Settings, start: tuple[float, float], profile: bool
) -> Contender:
    session = model.load(settings)
    accuracy = model.accuracy_of(session, settings)
    inputs = model.inputs
    kernels = session.kernels(inputs, RUNS) if profile else session.kernels_to_count(inputs)
    in_bf16 = count_kernels(kernels, "bf16")
    nodes = (
        NodeProfile(
            k.name, k.op, k.precision or "", statistics.median(k.seconds or [0]), None, None
        )
        for k in kernels
    )
    result = VariantResult(
        name="bf16" if settings.bf16 else "fp32",
        engine=model.engine.name,
        engine_version=model.engine.version,
        as_is=True,
        loading=start[0],
        first_inference=start[1],
        wrong=not settings.bf16 and model.is_wrong(accuracy.error, session, settings),
        conversions=sum(kernel.converts for kernel in kernels),
        bf16_ops=in_bf16,
        ran_in_bf16=in_bf16,
        # A fused kernel may work in bf16 between operands and results in fp32.
        bf16_unused=settings.bf16 and not in_bf16 and accuracy.error <= FP32_TOLERANCE,
        profile=tuple(nodes) if profile else None,
        **accuracy_fields(accuracy),
    )
    return Contender(result, inputs, session.bind(inputs), partial(session.run, inputs))


def files_of(models: Sequence[ShippedModel]) -> list[Path]:
    return [file for model in models for file in model.outline.files]
