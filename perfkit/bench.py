"""Puts models in an asv suite. Suites run against old commits, so this interface only ever grows.

class Mine(Suite):
    models = {"mine": "my_package.nets:small"}
    variants = ["fp32", "bf16"]
"""

import abc
import functools
import itertools
import math
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from perfkit.errors import PerfkitError
from perfkit.shipped import timing
from perfkit.shipped.arrays import Shapes
from perfkit.shipped.cases import Case, Lacking, Refused, Request, ShippedCase
from perfkit.shipped.choice import (
    AS_IS_ENGINES,
    AS_IS_FORMATS,
    USUAL_ENGINES,
    OtherEngine,
    canonical,
    is_as_is,
    loads,
)
from perfkit.shipped.commit_files import NotInCommit, file_in_commit, model_in_commit
from perfkit.shipped.detectors import named_scores
from perfkit.shipped.inputs import InputFiles, input_files
from perfkit.shipped.model import parse_options
from perfkit.shipped.sources import format_by_name

if TYPE_CHECKING:
    from perfkit.lab.ir.graph import Node

__all__ = ["DetectorSuite", "Node", "Suite"]

# For each model, variant and engine: its counters by name, its failure, or None if it is skipped.
_Key = tuple[str, str, str | None]
_Counters = Mapping[_Key, Mapping[str, float] | Exception | None]
_Method = TypeVar("_Method", bound=Callable[..., Any])
_THROUGHPUT_SECONDS = 1.0


def __getattr__(name: str) -> Any:
    """Only `Node` needs the lab at import, and a suite may run where there is none."""
    if name != "Node":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from perfkit.lab.ir.graph import Node

    return Node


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
    inputs: InputFiles = None
    # The engine loads each model's file itself. Some formats and engines imply it.
    as_is = False
    options: Mapping[str, object] = {}
    without_passes: Sequence[str] = ()
    # Further series: "loading", "first_inference", "p99", "throughput", "agreement", "boxes_kept".
    watch: Sequence[str] = ()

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
    def rewrite(node: "Node") -> "Node":
        """Override to change each node after placement, with `node.with_attrs(...)`."""
        return node

    @property
    def params(self) -> list[list[str]]:
        return [list(self.models), list(self.variants), *[list(self.engines)] * bool(self.engines)]

    def __init_subclass__(cls) -> None:
        for name in ("engines", "watch", "without_passes"):
            if isinstance(getattr(cls, name), str):
                setattr(cls, name, [getattr(cls, name)])
        if unknown := set(cls.watch) - _WATCHED.keys():
            raise ValueError(f"cannot watch {min(unknown)!r}; use some of: {', '.join(_WATCHED)}")
        specs = _listed_models(cls)
        shipped = [spec for spec in specs if _is_declared_as_is(cls, spec)]
        if shipped and not cls.engines:
            kinds = (format_by_name(spec) or "paddle" for spec in shipped)
            cls.engines = [*dict.fromkeys(USUAL_ENGINES[kind] for kind in kinds)]
            cls.engines += ["compiled"] * (shipped != specs)
        if "engines" in vars(cls) and "param_names" not in vars(cls):
            cls.param_names = ("model", "variant", "engine")[: 2 + bool(cls.engines)]
        if shipped != specs:
            # A fork server then imports torch once for all benchmarks. A failure comes up later.
            with suppress(PerfkitError):
                _placed_case()

        # asv shares a setup_cache between all classes in which it has the same source line.
        def setup_cache(self: Suite) -> _Counters:
            return self._count_all()

        vars(setup_cache).update(__wrapped__=cls)
        setup_cache.__module__ = cls.__module__

        methods: list[Callable[..., Any]] = [setup_cache, _time_inference(cls)]
        methods += [track_bf16_kernels] * bool(cls.engines) + [track_int8_kernels] * bool(shipped)
        has_own_nms = bool(shipped) and not getattr(cls, "scores", True)
        watched = [*cls.watch, *["boxes_kept"] * has_own_nms]
        if shipped and shipped == specs and "track_converted_bytes" not in vars(cls):
            cls.track_converted_bytes = None  # type: ignore[assignment]
        methods += [_WATCHED[name](cls) for name in watched]
        for method in methods:
            if method.__name__ not in vars(cls):
                setattr(cls, method.__name__, method)

    def setup(
        self, counters: _Counters, model: str, variant: str, engine: str | None = None
    ) -> None:
        try:
            _case(type(self), model, variant, engine)
        except (Lacking, NotInCommit) as lacking:
            raise NotImplementedError(str(lacking)) from None
        if (counted := counters.get((model, variant, engine), {})) is None:
            raise NotImplementedError(f"{engine} cannot run {variant} on this CPU")
        if isinstance(counted, Refused):
            raise counted

    def peakmem_inference(
        self, _: _Counters, model: str, variant: str, engine: str | None = None
    ) -> None:
        _inference(type(self), model, variant, engine)

    # Error moves a little with any harmless reordering, and in fp32 it is all rounding noise.
    @_series("relative L2 error", tolerance=0.25, absolute_tolerance=1e-5)
    def track_error(
        self, counters: _Counters, model: str, variant: str, engine: str | None = None
    ) -> float:
        return _counter(counters, "error", model, variant, engine)

    # The error cannot see a commit that changes the model, since the reference changes with it.
    @_series("checksum", better="neither", tolerance=1e-3)
    def track_outputs(
        self, counters: _Counters, model: str, variant: str, engine: str | None = None
    ) -> float:
        return _counter(counters, "outputs", model, variant, engine)

    @_series("conversions")
    def track_conversions(
        self, counters: _Counters, model: str, variant: str, engine: str | None = None
    ) -> float:
        return _counter(counters, "conversions", model, variant, engine)

    @_series("bytes")
    def track_converted_bytes(
        self, counters: _Counters, model: str, variant: str, engine: str | None = None
    ) -> float:
        return _counter(counters, "converted_bytes", model, variant, engine)

    @classmethod
    def describe_benchmark(cls, name: str, *params: str) -> dict[str, Any] | None:
        """The tracker's hook: each node's precision, rule, attributes, timings and values."""
        try:
            case = _case(cls, *params)
        except (Lacking, NotInCommit):
            return None
        return case.describe() if case.can_run() else None

    def _count_all(self) -> _Counters:
        counters: dict[_Key, Mapping[str, float] | Exception | None] = {}
        engines: Sequence[str | None] = self.engines or [None]
        for key in itertools.product(self.models, self.variants, engines):
            try:
                case = _case(type(self), *key)
                counters[key] = case.count() if case.can_run() else None
            except Refused as refusal:
                counters[key] = refusal
            except Exception as error:  # One broken case must not fail the others.
                counters[key] = RuntimeError(f"{type(error).__name__}: {error}")
        return counters


def _meaning(name: str, listed: Sequence[str] | Mapping[str, str | Path]) -> str:
    return str(listed[name] if isinstance(listed, Mapping) else name)


def _listed_models(suite: type[Suite]) -> list[str]:
    """A base class has none yet, and neither has one that computes them in a property."""
    models: Any = suite.models
    return (
        [_meaning(name, models) for name in models]
        if isinstance(models, Sequence | Mapping)
        else []
    )


def _is_declared_as_is(suite: type[Suite], spec: str) -> bool:
    """This reads no file, so that the suite has the same series at every commit."""
    engines = set(map(canonical, suite.engines))
    is_asked = suite.as_is or suite.options or suite.without_passes
    return bool(is_asked or format_by_name(spec) in AS_IS_FORMATS or engines & {*AS_IS_ENGINES})


def _placed_case() -> Callable[[Request], Case]:
    try:
        from perfkit.lab.study.placed_case import PlacedCase
    except ModuleNotFoundError as error:
        raise PerfkitError(
            f"this suite needs perfkit's lab, and the environment has no {error.name}; set "
            "as_is = True to run the model on its engine alone, or add perfkit to the matrix"
        ) from None
    return PlacedCase


@functools.cache
def _case(suite: type[Suite], model: str, variant: str, engine: str | None = None) -> Case:
    def in_commit(given: str | Path) -> str:
        return model_in_commit(str(given), suite.__module__)

    declared = suite()
    spec, given = in_commit(_meaning(model, declared.models)), declared.inputs
    # Inputs beside the suite's file are part of it, and so the same for every commit.
    paths = map(Path, [given] if isinstance(given, str | Path) else given or ())
    inputs = [each if each.is_absolute() else file_in_commit(each, None) for each in paths]
    request = Request(
        suite=suite,
        model=spec,
        variant=in_commit(_meaning(variant, declared.variants)),
        engine=engine,
        threads=declared.threads,
        shapes=declared.shapes,
        inputs=input_files(inputs),
        scores=named_scores(
            getattr(declared, "scores", None), getattr(declared, "score_threshold", None)
        ),
        options=parse_options(declared.options),
        without_passes=frozenset(declared.without_passes),
        rewrite=None if declared.rewrite is Suite.rewrite else declared.rewrite,
    )
    is_asked = bool(declared.as_is or request.options or request.without_passes)
    if not is_as_is(spec, engine, asked=is_asked, among=declared.engines):
        return _placed_case()(request)
    try:
        return ShippedCase(request)
    except OtherEngine as misfit:
        # A suite may list models of several formats, each with its own engine.
        if any(loads(each, spec) for each in declared.engines):
            raise Lacking(str(misfit)) from None
        raise


@functools.cache
def _inference(suite: type[Suite], *params: str | None) -> Callable[[], object]:
    """Loaded and run once a process, though asv sets up again before every sample."""
    inference = _case(suite, *params).load()
    inference()
    return inference


def _counter(
    counters: _Counters, name: str, model: str, variant: str, engine: str | None = None
) -> float:
    counted = counters[model, variant, engine]
    if isinstance(counted, Exception):
        raise counted
    return counted.get(name, math.nan) if counted else math.nan


# An engine that silently stops using bf16 would otherwise look like a gain in accuracy.
@_series("nodes", better="neither")
def track_bf16_kernels(self: Suite, counters: _Counters, *params: str) -> float:
    return _counter(counters, "bf16_kernels", *params)


@_series("nodes", better="neither")
def track_int8_kernels(self: Suite, counters: _Counters, *params: str) -> float:
    return _counter(counters, "int8_kernels", *params)


@_series("boxes", better="neither", tolerance=0.25, absolute_tolerance=1)
def track_boxes_kept(self: Suite, counters: _Counters, *params: str) -> float:
    return _counter(counters, "boxes_kept", *params)


@_series("share", better="higher", tolerance=0.01)
def track_agreement(self: Suite, counters: _Counters, *params: str) -> float:
    share = _counter(counters, "agreement", *params)
    if math.isnan(share):
        raise PerfkitError(
            "agreement needs class scores or an NMS, and your own `inputs`; set them"
        )
    return share


def track_p99(self: Suite, _: _Counters, *params: str) -> float:
    return timing.p99(timing.call_seconds(_inference(type(self), *params), timing.CALLS_FOR_P99))


def track_throughput(self: Suite, _: _Counters, *params: str) -> float:
    inference, end = _inference(type(self), *params), time.perf_counter() + _THROUGHPUT_SECONDS
    seconds = timing.call_seconds(inference, 1)
    while time.perf_counter() < end:
        seconds += timing.call_seconds(inference, 1)
    return timing.throughput(seconds, _case(type(self), *params).inputs)


vars(track_p99).update(unit="seconds")
vars(track_throughput).update(unit="samples/s", perfkit={"better": "higher"})
# A second load in one process would find the first one's caches.
_ONCE_A_PROCESS = {"number": 1, "repeat": 1, "warmup_time": 0}


def _set_up_by(method: _Method, prepare: Callable[..., object], **attributes: Any) -> _Method:
    """Give a benchmark a setup of its own, which asv calls after the class's."""
    vars(method).update(attributes, setup=lambda _, *params: prepare(*params))
    return method


def _time_inference(suite: type[Suite]) -> Callable[..., None]:
    def time_inference(
        self: Suite, _: _Counters, model: str, variant: str, engine: str | None = None
    ) -> None:
        _inference(suite, model, variant, engine)()

    return _set_up_by(time_inference, lambda *given: _inference(suite, *(*given, None)[:3]))


def _time_loading(suite: type[Suite]) -> Callable[..., None]:
    loaded = []  # Freeing the model is no part of loading it.

    def time_loading(self: Suite, _: _Counters, *params: str) -> None:
        loaded.append(_case(suite, *params).load())

    def prepare(*params: str) -> None:
        loaded.clear()
        _case(suite, *params).prepare()

    return _set_up_by(time_loading, prepare, **_ONCE_A_PROCESS)


def _time_first_inference(suite: type[Suite]) -> Callable[..., None]:
    fresh: list[Callable[[], object]] = []

    def time_first_inference(self: Suite, _: _Counters, *params: str) -> None:
        fresh[0]()

    def prepare(*params: str) -> None:
        fresh[:] = [_case(suite, *params).load()]

    return _set_up_by(time_first_inference, prepare, **_ONCE_A_PROCESS)


_WATCHED: dict[str, Callable[[type[Suite]], Callable[..., Any]]] = {
    "loading": _time_loading,
    "first_inference": _time_first_inference,
    "p99": lambda _: track_p99,
    "throughput": lambda _: track_throughput,
    "agreement": lambda _: track_agreement,
    "boxes_kept": lambda _: track_boxes_kept,
}


class DetectorSuite(Suite):
    """As `Suite`, and also how many candidates reach NMS."""

    # Where NMS is outside the model: the outputs that feed it, and the score that they must pass.
    scores: str | Sequence[str] | None = None
    score_threshold: float | None = None

    @_series("candidates", better="neither", tolerance=0.25)
    def track_nms_candidates(
        self, counters: _Counters, model: str, variant: str, engine: str | None = None
    ) -> float:
        return _counter(counters, "nms_candidates", model, variant, engine)
