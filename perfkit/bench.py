"""Puts models in an asv suite. Suites run against old commits, so this interface only ever grows.

class Mine(Suite):
    models = {"mine": "my_package.nets:small"}
    variants = ["fp32", "bf16"]
"""

import abc
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import torch

from perfkit.lab.ir.graph import Node
from perfkit.lab.ir.tensor_type import Shapes
from perfkit.lab.models.loader import UnknownModel, check_known, load_model
from perfkit.lab.models.model import Model
from perfkit.lab.passes.conversions import converted_bytes, count_conversions
from perfkit.lab.passes.pipeline import apply_variant
from perfkit.lab.passes.placement_file import NewerPlacement
from perfkit.lab.passes.variant import UnknownVariant, parse_variant
from perfkit.lab.runtime.program import Program
from perfkit.lab.study.accuracy import Reference
from perfkit.lab.study.description import describe

__all__ = ["DetectorSuite", "Node", "Suite"]

# asv reads NaN as "skipped", so a NaN or infinite error is reported as this.
_BROKEN_ERROR = 1e9
# For each model and variant, its counters by name, or the message of its failure.
_Counters = Mapping[tuple[str, str], Mapping[str, float] | str]
_Method = TypeVar("_Method", bound=Callable[..., Any])


def _series(unit: str, **declaration: Any) -> Callable[[_Method], _Method]:
    """Tell asv a series' unit, and the tracker that it is exact."""

    def declare(method: _Method) -> _Method:
        vars(method).update(unit=unit, perfkit={"exact": True, **declaration})
        return method

    return declare


class Suite(abc.ABC):
    """Time, peak memory, error and conversions, for each of `models` in each of `variants`."""

    # Variants; or a name for each, so that a commit can change a variant and keep its series.
    variants: Sequence[str] | Mapping[str, str | Path] = ("fp32", "bf16")
    shapes: Shapes = {}
    threads = 1

    param_names = ("model", "variant")
    # By default asv hashes the source below, and a comment here would hide every user's history.
    version = "1"
    rounds = 1
    repeat = 9
    warmup_time = 0.04
    timeout = 600

    @property
    @abc.abstractmethod
    def models(self) -> Sequence[str] | Mapping[str, str | Path]:
        """MODEL arguments; or a name for each, which keeps a path out of the series' names."""

    @staticmethod
    def rewrite(node: Node) -> Node:
        """Override to change each node after placement, with `node.with_attrs(...)`."""
        return node

    @property
    def params(self) -> list[list[str]]:
        return [list(self.models), list(self.variants)]

    def __init_subclass__(cls) -> None:
        # asv shares a setup_cache between all classes in which it has the same source line.
        def setup_cache(self: Suite) -> _Counters:
            return self._count_all()

        vars(setup_cache).update(__wrapped__=cls)
        setup_cache.__module__ = cls.__module__

        # Only this benchmark needs the program built beforehand, so it has a setup of its own.
        def time_inference(self: Suite, _: _Counters, model: str, variant: str) -> None:
            _inference(cls, model, variant)()

        vars(time_inference).update(setup=lambda _, *params: _inference(cls, *params))
        for method in (setup_cache, time_inference):
            if method.__name__ not in vars(cls):
                setattr(cls, method.__name__, method)

    def setup(self, _: _Counters, model: str, variant: str) -> None:
        try:
            check_known(_meaning(model, self.models))
            parse_variant(_meaning(variant, self.variants))
        except (UnknownModel, UnknownVariant, NewerPlacement) as lacking:
            raise NotImplementedError(str(lacking)) from None

    def peakmem_inference(self, _: _Counters, model: str, variant: str) -> None:
        _inference(type(self), model, variant)

    # Error moves a little with any harmless reordering, and in fp32 it is all rounding noise.
    @_series("relative L2 error", tolerance=0.25, absolute_tolerance=1e-5)
    def track_error(self, counters: _Counters, model: str, variant: str) -> float:
        return _counter(counters, model, variant, "error")

    @_series("conversions")
    def track_conversions(self, counters: _Counters, model: str, variant: str) -> float:
        return _counter(counters, model, variant, "conversions")

    @_series("bytes")
    def track_converted_bytes(self, counters: _Counters, model: str, variant: str) -> float:
        return _counter(counters, model, variant, "converted_bytes")

    @classmethod
    def describe_benchmark(cls, name: str, *params: str) -> dict[str, Any] | None:
        """The tracker's hook: each node's precision, rule, timings and sampled values."""
        model, variant = params
        try:
            cls().setup({}, model, variant)
        except NotImplementedError:
            return None
        return describe(_model(cls, model), _program(cls, model, variant))

    def _count_all(self) -> _Counters:
        counters: dict[tuple[str, str], Mapping[str, float] | str] = {}
        for model in self.models:
            for variant in self.variants:
                try:
                    counters[model, variant] = _count(type(self), model, variant)
                except Exception as error:  # One broken case must not fail the others.
                    counters[model, variant] = f"{type(error).__name__}: {error}"
        return counters


class DetectorSuite(Suite):
    """As `Suite`, and also how many candidates reach NMS."""

    @_series("candidates", better="neither", tolerance=0.25)
    def track_nms_candidates(self, counters: _Counters, model: str, variant: str) -> float:
        return _counter(counters, model, variant, "nms_candidates")


def _meaning(name: str, listed: Sequence[str] | Mapping[str, str | Path]) -> str:
    return str(listed[name]) if isinstance(listed, Mapping) else name


@functools.lru_cache(maxsize=1)
def _model(suite: type[Suite], model: str) -> Model:
    torch.set_num_threads(suite.threads)
    return load_model(_meaning(model, suite().models), suite.shapes)


@functools.lru_cache(maxsize=1)
def _reference(suite: type[Suite], model: str) -> Reference:
    return Reference(_model(suite, model))


def _program(suite: type[Suite], model: str, variant: str) -> Program:
    chosen = parse_variant(_meaning(variant, suite().variants))
    return Program(apply_variant(_model(suite, model).graph, chosen, rewrite=suite().rewrite))


@functools.cache
def _inference(suite: type[Suite], model: str, variant: str) -> Callable[[], object]:
    """Built and run once a process, though asv sets up again before every sample."""
    inference = _program(suite, model, variant).bind(_model(suite, model).inputs)
    inference()
    return inference


def _count(suite: type[Suite], model: str, variant: str) -> dict[str, float]:
    program = _program(suite, model, variant)
    accuracy = _reference(suite, model).judge(program)
    broken = accuracy.has_nan or not math.isfinite(accuracy.error)
    return {
        "error": _BROKEN_ERROR if broken else min(accuracy.error, _BROKEN_ERROR),
        "conversions": count_conversions(program.graph),
        "converted_bytes": converted_bytes(program.graph),
        "nms_candidates": math.nan if accuracy.nms_candidates is None else accuracy.nms_candidates,
    }


def _counter(counters: _Counters, model: str, variant: str, name: str) -> float:
    counted = counters[model, variant]
    if isinstance(counted, str):
        raise RuntimeError(counted)
    return counted[name]
