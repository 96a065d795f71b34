"""Puts models in an asv suite. Suites run against old commits, so this interface only ever grows.

class Mine(Suite):
    models = {"mine": "my_package.nets:small"}
    variants = ["fp32", "bf16"]
"""

import abc
import functools
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import torch

from perfkit.lab.engines import (
    DEFAULT_ENGINE,
    InexpressibleVariant,
    Program,
    UnknownEngine,
    known_engine,
    load_engine,
)
from perfkit.lab.ir.graph import Node
from perfkit.lab.ir.spec import import_all
from perfkit.lab.ir.tensor_type import Shapes
from perfkit.lab.models.loader import UnknownModel, check_known, load_model
from perfkit.lab.models.model import Model
from perfkit.lab.passes.placement_file import NewerPlacement
from perfkit.lab.passes.variant import UnknownVariant, parse_variant
from perfkit.lab.study.accuracy import Reference
from perfkit.lab.study.description import describe

__all__ = ["DetectorSuite", "Node", "Suite"]

# A fork server imports this module once, so its forks need not each import the ops and kernels.
for _package in ("ir.ops", "runtime.plain", "runtime.tuned"):
    import_all(f"perfkit.lab.{_package}")

# asv reads NaN as "skipped", so a NaN or infinite error is reported as this.
_BROKEN_ERROR = 1e9
# For each model, variant and engine: its counters by name, the message of its failure, or None
# if the engine cannot run that variant here.
_Counters = Mapping[tuple[str, str, str], Mapping[str, float] | str | None]
_Method = TypeVar("_Method", bound=Callable[..., Any])


def _series(unit: str, **declaration: Any) -> Callable[[_Method], _Method]:
    """Tell asv a series' unit, and the tracker that it is exact."""

    def declare(method: _Method) -> _Method:
        vars(method).update(unit=unit, perfkit={"exact": True, **declaration})
        return method

    return declare


class Suite(abc.ABC):
    """Time, peak memory, error, outputs and conversions, for `models` in each of `variants`."""

    # Variants; or a name for each, so that a commit can change a variant and keep its series.
    variants: Sequence[str] | Mapping[str, str | Path] = ("fp32", "bf16")
    # With engines, each series has a third parameter. Without, the default engine runs them all.
    engines: Sequence[str] = ()
    shapes: Shapes = {}
    threads = 1

    param_names: Sequence[str] = ("model", "variant")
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
        return [list(self.models), list(self.variants), *[list(self.engines)] * bool(self.engines)]

    def __init_subclass__(cls) -> None:
        if isinstance(cls.engines, str):
            cls.engines = [cls.engines]
        if "engines" in vars(cls) and "param_names" not in vars(cls):
            cls.param_names = ("model", "variant", "engine")[: 2 + bool(cls.engines)]

        # asv shares a setup_cache between all classes in which it has the same source line.
        def setup_cache(self: Suite) -> _Counters:
            return self._count_all()

        vars(setup_cache).update(__wrapped__=cls)
        setup_cache.__module__ = cls.__module__

        # Only this benchmark needs the program built beforehand, so it has a setup of its own.
        def time_inference(
            self: Suite, _: _Counters, model: str, variant: str, engine: str = DEFAULT_ENGINE
        ) -> None:
            _inference(cls, model, variant, engine)()

        vars(time_inference).update(setup=lambda _, *params: _inference(cls, *_case(params)))

        # An engine that silently stops using bf16 would otherwise look like a gain in accuracy.
        @_series("nodes", better="neither")
        def track_bf16_kernels(self: Suite, counters: _Counters, *params: str) -> float:
            return _counter(counters, _case(params), "bf16_kernels")

        for method in (setup_cache, time_inference, *[track_bf16_kernels] * bool(cls.engines)):
            if method.__name__ not in vars(cls):
                setattr(cls, method.__name__, method)

    def setup(self, _: _Counters, model: str, variant: str, engine: str = DEFAULT_ENGINE) -> None:
        try:
            check_known(_meaning(model, self.models))
            parse_variant(_meaning(variant, self.variants))
            known_engine(engine)
        except (UnknownModel, UnknownVariant, UnknownEngine, NewerPlacement) as lacking:
            raise NotImplementedError(str(lacking)) from None
        counters = _  # The parameter keeps the name that it was released with.
        if self.engines and counters.get((model, variant, engine), "") is None:
            raise NotImplementedError(f"{engine} cannot run {variant} on this CPU")

    def peakmem_inference(
        self, _: _Counters, model: str, variant: str, engine: str = DEFAULT_ENGINE
    ) -> None:
        _inference(type(self), model, variant, engine)

    # Error moves a little with any harmless reordering, and in fp32 it is all rounding noise.
    @_series("relative L2 error", tolerance=0.25, absolute_tolerance=1e-5)
    def track_error(
        self, counters: _Counters, model: str, variant: str, engine: str = DEFAULT_ENGINE
    ) -> float:
        return _counter(counters, (model, variant, engine), "error")

    # The error cannot see a commit that changes the model, since the reference changes with it.
    @_series("checksum", better="neither", tolerance=1e-3)
    def track_outputs(
        self, counters: _Counters, model: str, variant: str, engine: str = DEFAULT_ENGINE
    ) -> float:
        return _counter(counters, (model, variant, engine), "outputs")

    @_series("conversions")
    def track_conversions(
        self, counters: _Counters, model: str, variant: str, engine: str = DEFAULT_ENGINE
    ) -> float:
        return _counter(counters, (model, variant, engine), "conversions")

    @_series("bytes")
    def track_converted_bytes(
        self, counters: _Counters, model: str, variant: str, engine: str = DEFAULT_ENGINE
    ) -> float:
        return _counter(counters, (model, variant, engine), "converted_bytes")

    @classmethod
    def describe_benchmark(cls, name: str, *params: str) -> dict[str, Any] | None:
        """The tracker's hook: each node's precision, rule, attributes, timings and values."""
        try:
            cls().setup({}, *params)
        except NotImplementedError:
            return None
        model, variant, engine = _case(params)
        if not _can_run(cls, variant, engine):
            return None
        return describe(_program(cls, model, variant, engine))

    def _count_all(self) -> _Counters:
        counters: dict[tuple[str, str, str], Mapping[str, float] | str | None] = {}
        for case in itertools.product(self.models, self.variants, self.engines or [DEFAULT_ENGINE]):
            try:
                counters[case] = (
                    _count(type(self), *case) if _can_run(type(self), *case[1:]) else None
                )
            except Exception as error:  # One broken case must not fail the others.
                counters[case] = f"{type(error).__name__}: {error}"
        return counters


class DetectorSuite(Suite):
    """As `Suite`, and also how many candidates reach NMS."""

    @_series("candidates", better="neither", tolerance=0.25)
    def track_nms_candidates(
        self, counters: _Counters, model: str, variant: str, engine: str = DEFAULT_ENGINE
    ) -> float:
        return _counter(counters, (model, variant, engine), "nms_candidates")


def _meaning(name: str, listed: Sequence[str] | Mapping[str, str | Path]) -> str:
    return str(listed[name]) if isinstance(listed, Mapping) else name


@functools.lru_cache(maxsize=1)
def _model(suite: type[Suite], model: str) -> Model:
    torch.set_num_threads(suite.threads)
    return load_model(_meaning(model, suite().models), suite.shapes)


@functools.lru_cache(maxsize=1)
def _reference(suite: type[Suite], model: str) -> Reference:
    return Reference(_model(suite, model))


def _case(params: Sequence[str]) -> tuple[str, str, str]:
    model, variant, *engine = params
    return model, variant, engine[0] if engine else DEFAULT_ENGINE


def _can_run(suite: type[Suite], variant: str, engine: str) -> bool:
    """A series called bf16 must not hold the times of fp32."""
    chosen, runner = parse_variant(_meaning(variant, suite().variants)), load_engine(engine)
    try:
        runner.means(chosen)
    except InexpressibleVariant:
        return False
    return runner.has_bf16 or not chosen.has_bf16


def _program(suite: type[Suite], model: str, variant: str, engine: str) -> Program:
    chosen = parse_variant(_meaning(variant, suite().variants))
    loaded = _model(suite, model)
    return load_engine(engine).build(loaded, chosen, suite.threads, rewrite=suite().rewrite)


@functools.cache
def _inference(suite: type[Suite], model: str, variant: str, engine: str) -> Callable[[], object]:
    """Built and run once a process, though asv sets up again before every sample."""
    inference = _program(suite, model, variant, engine).bind(_model(suite, model).inputs)
    inference()
    return inference


def _count(suite: type[Suite], model: str, variant: str, engine: str) -> dict[str, float]:
    program, reference = _program(suite, model, variant, engine), _reference(suite, model)
    accuracy = reference.accuracy_of(program)
    broken = accuracy.has_nan or not math.isfinite(accuracy.error)
    return {
        "error": _BROKEN_ERROR if broken else min(accuracy.error, _BROKEN_ERROR),
        "outputs": reference.checksum,
        "conversions": len(program.conversions),
        "converted_bytes": sum(program.conversions),
        "bf16_kernels": program.bf16_computed if suite.engines else math.nan,
        "nms_candidates": math.nan if accuracy.nms_candidates is None else accuracy.nms_candidates,
    }


def _counter(counters: _Counters, case: tuple[str, str, str], name: str) -> float:
    counted = counters[case]
    if isinstance(counted, str):
        raise RuntimeError(counted)
    return counted[name] if counted else math.nan
