"""A suite's case: one model, in one variant, on one engine."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from perfkit.errors import PerfkitError
from perfkit.shipped.accuracy import Accuracy
from perfkit.shipped.arrays import Array, Arrays, Shapes
from perfkit.shipped.children import Crash, in_child
from perfkit.shipped.choice import engine_for
from perfkit.shipped.detectors import Scores, is_nms
from perfkit.shipped.engines import Settings
from perfkit.shipped.model import ShippedModel, count_kernels, crash_message

DESCRIPTION_VERSION = 1
TIMED_RUNS = 15
_SAMPLED_VALUES = 64
# Strict JSON has no NaN or infinity, and a diff must still see them.
_NOT_FINITE = 1e30
# asv reads NaN as "skipped", so a NaN or infinite error is reported as this.
_BROKEN_ERROR = 1e9


class Lacking(PerfkitError):
    """This release of perfkit, or this CPU, cannot run the case. Its series are skipped."""


class Refused(PerfkitError):
    """The case would run, but its figures would be those of another model."""


@dataclass(frozen=True)
class Request:
    """This is what a suite asks for, with each path in the commit's checkout."""

    suite: type
    model: str
    variant: str
    engine: str | None
    threads: int
    shapes: Shapes
    inputs: Sequence[Path]
    scores: Scores | None
    options: Mapping[str, str]
    without_passes: frozenset[str]
    rewrite: Callable[[Any], Any] | None


class Case(ABC):
    """Making one loads nothing, and raises `Lacking` for a name that this release does not know."""

    @property
    @abstractmethod
    def inputs(self) -> Arrays: ...

    @abstractmethod
    def can_run(self) -> bool:
        """A series called bf16 must not hold the times of fp32."""

    @abstractmethod
    def prepare(self) -> None:
        """Do what comes before loading, such as importing the engine."""

    @abstractmethod
    def load(self) -> Callable[[], object]:
        """Load the model afresh, and return a call that runs one inference."""

    @abstractmethod
    def count(self) -> dict[str, float]: ...

    @abstractmethod
    def describe(self) -> dict[str, Any]: ...


class ShippedCase(Case):
    def __init__(self, request: Request) -> None:
        self._request, self._engine = request, engine_for(request.model, request.engine)
        if (variant := request.variant.strip().lower()) not in ("fp32", "bf16"):
            raise Lacking(f"a model that runs as it is has no variant {request.variant}")
        if request.rewrite:
            raise PerfkitError("`rewrite` works on the lab's own graph; remove it, or `as_is`")
        self._settings = Settings(
            request.threads, variant == "bf16", True, request.without_passes, request.options
        )

    @property
    def inputs(self) -> Arrays:
        return self._model.inputs

    def can_run(self) -> bool:
        return not (self._settings.bf16 and self._engine.lacks_bf16)

    def prepare(self) -> None:
        assert self._engine.version and self._model

    def load(self) -> Callable[[], object]:
        return self._model.load(self._settings).bind(self.inputs)

    def count(self) -> dict[str, float]:
        """All cases are counted in one process, which one engine's crash must not end."""
        try:
            return in_child(partial(_count, self._model, self._settings))
        except Crash as crash:
            raise Crash(crash_message(self._engine, self._settings, crash)) from None

    def describe(self) -> dict[str, Any]:
        model, session = self._model, self._model.load(self._settings)
        outputs = session.run(self.inputs)
        values = {**model.nms_values(self._settings, self.inputs), **outputs}
        nodes: list[dict[str, Any]] = [
            {
                "name": kernel.name,
                "op": kernel.op,
                "precision": kernel.precision or "",
                "kernel": kernel.implementation,
                "seconds": list(kernel.seconds),
            }
            for kernel in session.kernels(self.inputs, TIMED_RUNS)
        ]
        given = {**self.inputs, **values}
        counts = {
            "candidates": sum(each.candidates(given) for each in model.nms),
            "boxes kept": sum(len(each.kept(given)) for each in model.nms),
        }
        for node in [node for node in nodes if is_nms(node["op"])][: bool(model.nms)]:
            node["attrs"] = counts
        if scores := self._request.scores:
            attrs = {"candidates": scores.candidates(outputs)}
            nodes.append({"name": ", ".join(scores.names), "op": "scores", "attrs": attrs})
        labels = model.labels
        nodes += [
            {
                "name": labels.get(name, f"output {name}"),
                "op": "output",
                "values": sampled(values[name]),
            }
            for name in model.compared_values(values)
        ]
        return {"version": DESCRIPTION_VERSION, "nodes": nodes}

    @cached_property
    def _model(self) -> ShippedModel:
        asked = self._request
        return ShippedModel(asked.model, self._engine, asked.shapes, asked.inputs, asked.scores)


def _count(model: ShippedModel, settings: Settings) -> dict[str, float]:
    session = model.load(settings)
    accuracy = model.accuracy_of(session, settings)
    kernels = session.kernels_to_count(model.inputs)
    return accuracy_counters(accuracy) | {
        "outputs": model.checksum,
        "conversions": sum(kernel.converts for kernel in kernels),
        "bf16_kernels": count_kernels(kernels, "bf16"),
        "int8_kernels": count_kernels(kernels, "int8"),
    }


def accuracy_counters(accuracy: Accuracy) -> dict[str, float]:
    broken = accuracy.has_nan or not math.isfinite(accuracy.error)
    agreeing = accuracy.boxes or accuracy.top1
    counters = {
        "error": _BROKEN_ERROR if broken else min(accuracy.error, _BROKEN_ERROR),
        "nms_candidates": accuracy.nms_candidates,
        "boxes_kept": accuracy.boxes_kept,
        "agreement": agreeing and (agreeing.survived / agreeing.total if agreeing.total else 1),
    }
    return {name: value for name, value in counters.items() if isinstance(value, float | int)}


def sampled(contents: Array) -> list[float]:
    """The positions depend on the size alone, and count in logical order, whatever the layout."""
    count = min(_SAMPLED_VALUES, contents.size)
    positions = np.sort(np.random.default_rng(0).choice(contents.size, count, replace=False))
    picked = map(float, contents.flat[positions].real)
    return [value if math.isfinite(value) else _NOT_FINITE for value in picked]
