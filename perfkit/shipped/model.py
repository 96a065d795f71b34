"""A model on the engine that loads it, with its inputs and its reference."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from perfkit.errors import PerfkitError
from perfkit.shipped.accuracy import (
    Accuracy,
    checksum,
    overall,
    relative_error,
    tolerance,
    top1_agreement,
)
from perfkit.shipped.arrays import UNNAMED, Array, Arrays, InputType, Shapes
from perfkit.shipped.boxes import survival
from perfkit.shipped.detectors import Nms, Scores, is_nms, limit_inputs
from perfkit.shipped.engines import Engine, Kernel, Session, Settings
from perfkit.shipped.inputs import read_inputs, seeded
from perfkit.shipped.shapes import fixed_shape, with_shapes

_ROUNDED = ("bf16", "fp16", "int8")


class ShippedModel:
    """Making one reads the model's outline. Only `load` and what needs the reference run it."""

    def __init__(
        self,
        spec: str,
        engine: Engine,
        shapes: Shapes | None = None,
        files: Sequence[Path] = (),
        scores: Scores | None = None,
    ) -> None:
        self.spec, self.engine, self._files, self._scores = spec, engine, files, scores
        self.outline = engine.outline(spec, shapes or {})
        self.nms = [Nms(op) for op in self.outline.ops if is_nms(op.type)]
        self._references: list[dict[str, Array]] = []
        try:
            self._kinds = with_shapes(self.outline.inputs, shapes or {})
            self.inputs = self._read(files[0]) if files else self._default_inputs()
        except PerfkitError as error:
            raise PerfkitError(f"{spec}: {error}") from None

    def load(self, settings: Settings) -> Session:
        return self.engine.load(self.spec, settings)

    def samples(self) -> Iterator[Arrays]:
        yield self.inputs
        yield from map(self._read, self._files[1:])

    def references(self) -> list[dict[str, Array]]:
        """Return for each sample what the engine computes in fp32 with its optimisations off."""
        if not self._references:
            session = self.load(Settings(optimized=False, exposed=self._at_nms))
            self._references = [session.run(inputs) for inputs in self.samples()]
        return self._references

    def use_references(self, references: list[dict[str, Array]]) -> None:
        """Take them from a child process, so that this one need not run the engine."""
        self._references = references

    def accuracy_of(self, session: Session, settings: Settings) -> Accuracy:
        # More outputs may change what the engine fuses, so the timed session has none of them.
        exposing = self.load(replace(settings, exposed=self._at_nms)) if self._at_nms else None
        accuracies = []
        for inputs, expected in zip(self.samples(), self.references(), strict=True):
            outputs = session.run(inputs)
            values = {**(exposing.run(inputs) if exposing else {}), **outputs}
            accuracies.append(self._compared(inputs, outputs, values, expected))
        return overall(accuracies)

    def is_wrong(self, error: float, session: Session, settings: Settings) -> bool:
        """A model that is quantized, or that casts by itself, rounds even as `fp32`."""
        if error <= tolerance(rounds=settings.bf16):
            return False
        return error > tolerance(rounds=True) or not rounds(session.kernels_to_count(self.inputs))

    def nms_values(self, settings: Settings, inputs: Arrays) -> Arrays:
        return self.load(replace(settings, exposed=self._at_nms)).run(inputs) if self.nms else {}

    @property
    def labels(self) -> dict[str, str]:
        """Name NMS's operands alike in every export, whatever the file calls them."""
        return {
            value: f"the {role} of NMS" + f" {index + 1}" * (len(self.nms) > 1)
            for index, each in enumerate(self.nms)
            for value, role in zip(each.operands, ("boxes", "scores"), strict=True)
        }

    @property
    def intermediates(self) -> set[str]:
        """Name the values that depend on the inputs, and that an engine can return."""
        lists = {op.outputs[0] for op in self.outline.ops if op.type in self.engine.list_ops}
        return self.outline.after(self.outline.inputs) - lists - self.outline.inputs.keys()

    @property
    def checksum(self) -> float:
        expected = self.references()[0]
        return checksum(expected[name] for name in self.compared_values(expected))

    def compared_values(self, values: Arrays) -> list[str]:
        """Name what the error is taken of: no result of NMS, nor labels that come with scores."""
        limits = {name for each in self.nms for name in each.limits}
        names = [name for name in values if name not in self._after_nms and name not in limits]
        real = [name for name in names if values[name].dtype.kind in "fc"]
        return real or [name for name in names if values[name].dtype.kind in "biu"]

    def _compared(
        self, inputs: Arrays, outputs: Arrays, values: Arrays, expected: Arrays
    ) -> Accuracy:
        names = self.compared_values(expected)
        accuracy = Accuracy(
            errors=tuple(relative_error(values[name], expected[name]) for name in names),
            has_nan=any(np.isnan(values[name]).any() for name in names),
        )
        if self.nms:
            values, expected = {**inputs, **values}, {**inputs, **expected}
            wanted, found = ([each.kept(of) for each in self.nms] for of in (expected, values))
            accuracy = replace(
                accuracy,
                nms_candidates=sum(each.candidates(values) for each in self.nms),
                boxes=survival(wanted, found),
                boxes_kept=sum(map(len, found)),
            )
        if self._scores:
            return replace(accuracy, nms_candidates=self._scores.candidates(outputs))
        if self._files and not self.nms:
            return replace(accuracy, top1=top1_agreement(outputs, expected))
        return accuracy

    @cached_property
    def _at_nms(self) -> tuple[str, ...]:
        wanted = dict.fromkeys(value for each in self.nms for value in each.values)
        return tuple(value for value in wanted if value not in self.outline.inputs)

    @cached_property
    def _after_nms(self) -> set[str]:
        return self.outline.after(value for each in self.nms for value in each.op.outputs)

    def _default_inputs(self) -> Arrays:
        if self.outline.examples is not None:
            return self.outline.examples
        rng, optional = np.random.default_rng(0), self._usual_values((1, 1))
        return self._completed(
            {
                name: seeded(name, fixed_shape(name, kind), kind.dtype, rng)
                for name, kind in self._kinds.items()
                if name not in optional or len(optional) == len(self._kinds)
            }
        )

    def _read(self, file: Path) -> Arrays:
        return self._completed(read_inputs(file, self._kinds, list(self._usual_values((1, 1)))))

    def _completed(self, given: Arrays) -> Arrays:
        """Add the inputs that have a usual value, in the shape that the others imply."""
        main = max((array.shape for array in given.values()), key=len, default=())
        kinds = with_shapes(self._kinds, {name: array.shape for name, array in given.items()})
        inputs = dict(given)
        for name, value in self._usual_values(main[-2:]).items():
            if name not in given:
                kind = _with_leading_sizes(kinds[name], main)
                inputs[name] = np.full(fixed_shape(name, kind), value, kind.dtype)
        return {name: inputs[name] for name in self._kinds}

    def _usual_values(self, image_size: Sequence[int]) -> dict[str, float | Sequence[int]]:
        """Random data would make no sense in these: NMS's limits, and inputs that are customary."""
        usual: dict[str, float | Sequence[int]] = {"token_type_ids": 0}
        usual |= {"scale_factor": 1, "im_shape": image_size}
        usual |= limit_inputs(self.outline, self.nms)
        return {name: value for name, value in usual.items() if name in self._kinds}


def _with_leading_sizes(kind: InputType, main: Sequence[int]) -> InputType:
    """A dimension that is still open is the main input's at that place, such as its batch."""
    dimensions = kind.dimensions if kind.dimensions is not None else (UNNAMED,)
    sizes = (
        main[i] if isinstance(d, str) and i < len(main) else d for i, d in enumerate(dimensions)
    )
    return replace(kind, dimensions=tuple(sizes))


def count_kernels(kernels: Sequence[Kernel], precision: str) -> int:
    return sum(kernel.precision == precision and not kernel.converts for kernel in kernels)


def rounds(kernels: Sequence[Kernel]) -> bool:
    """Tell whether the model works in fewer bits than fp32's anywhere."""
    return any(kernel.converts or kernel.precision in _ROUNDED for kernel in kernels)


def parse_options(given: Mapping[str, object] | None) -> dict[str, str]:
    return {name: str(value) for name, value in (given or {}).items()}


def crash_message(engine: Engine, settings: Settings, how: Exception) -> str:
    variant = "bf16" if settings.bf16 else "fp32"
    return f"the {engine.name} engine crashed ({how}) in {variant}; {engine.remedy}"
