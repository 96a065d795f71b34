"""A suite's case for which an engine gets the lab's own graph of the model."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from perfkit.lab.engines import (
    DEFAULT_ENGINE,
    InexpressibleVariant,
    Program,
    UnknownEngine,
    known_engine,
    load_engine,
)
from perfkit.lab.ir.spec import import_all
from perfkit.lab.models.loader import UnknownModel, check_known
from perfkit.lab.models.model import Model
from perfkit.lab.passes.placement_file import NewerPlacement
from perfkit.lab.passes.variant import UnknownVariant, parse_variant
from perfkit.lab.study.accuracy import References
from perfkit.lab.study.description import describe
from perfkit.lab.study.input_files import loaded_samples
from perfkit.shipped.arrays import Arrays, Shape
from perfkit.shipped.cases import Case, Lacking, Refused, Request, accuracy_counters
from perfkit.shipped.detectors import Scores
from perfkit.shipped.sources import is_callable
from perfkit.shipped.torch_modules.own_settings import own_settings

# A fork server imports this module once, so its forks need not each import the ops and kernels.
for _package in ("ir.ops", "runtime.plain", "runtime.tuned"):
    import_all(f"perfkit.lab.{_package}")

_Source = tuple[object, str, tuple[tuple[str, Shape], ...], tuple[Path, ...]]


class PlacedCase(Case):
    def __init__(self, request: Request) -> None:
        try:
            check_known(request.model)
            self._variant = parse_variant(request.variant)
            self._engine = known_engine(request.engine or DEFAULT_ENGINE)
        except (UnknownModel, UnknownVariant, UnknownEngine, NewerPlacement) as lacking:
            raise Lacking(str(lacking)) from None
        self._request = request
        shapes = tuple((name, tuple(shape)) for name, shape in request.shapes.items())
        self._source: _Source = request.suite, request.model, shapes, tuple(request.inputs)

    @property
    def inputs(self) -> Arrays:
        return self._model.inputs

    def can_run(self) -> bool:
        engine = load_engine(self._engine)
        try:
            engine.means(self._variant)
        except InexpressibleVariant:
            return False
        return engine.has_bf16 or not self._variant.has_bf16

    def prepare(self) -> None:
        assert load_engine(self._engine).version

    def load(self) -> Callable[[], object]:
        _samples.cache_clear()
        return self._program().bind(self.inputs)

    def count(self) -> dict[str, float]:
        request = self._request
        program, references = self._program(), _references(self._source, request.scores)
        if used := is_callable(request.model) and own_settings(request.model):
            raise Refused(
                f"the module uses {' and '.join(used)}, which the lab's graph of it leaves out; "
                'set engines = ["torch"] to run it as it is'
            )
        counters = accuracy_counters(references.accuracy_of(program)) | {
            "outputs": references.checksum,
            "conversions": len(program.conversions),
            "converted_bytes": sum(program.conversions),
        }
        return counters | ({"bf16_kernels": program.bf16_computed} if request.engine else {})

    def describe(self) -> dict[str, Any]:
        return describe(self._program())

    @property
    def _model(self) -> Model:
        torch.set_num_threads(self._request.threads)
        return _samples(self._source)[0]

    def _program(self) -> Program:
        engine, request = load_engine(self._engine), self._request
        return engine.build(self._model, self._variant, request.threads, rewrite=request.rewrite)


@functools.lru_cache(maxsize=1)
def _samples(source: _Source) -> list[Model]:
    _, spec, shapes, files = source
    return loaded_samples(spec, dict(shapes), files)


@functools.lru_cache(maxsize=1)
def _references(source: _Source, scores: Scores | None) -> References:
    return References(_samples(source), scores, bool(source[3]))
