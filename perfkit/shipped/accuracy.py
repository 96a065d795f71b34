"""How far a model's results are from the reference's, and when that makes them wrong."""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from perfkit.shipped.arrays import Array, Arrays
from perfkit.shipped.boxes import Survival

# Reordering fp32 sums gives errors of about 1e-6. Where values are rounded to 8 or 16 bits, such a
# change flips some roundings, which gives a few hundredths.
FP32_TOLERANCE, ROUNDED_TOLERANCE = 1e-3, 0.25


@dataclass(frozen=True)
class Accuracy:
    """`errors` holds each output's relative L2 error; for a detector they are taken before NMS."""

    errors: tuple[float, ...]
    has_nan: bool
    nms_candidates: int | None = None
    boxes: Survival | None = None
    boxes_kept: int | None = None
    top1: Survival | None = None

    @property
    def error(self) -> float:
        return max(self.errors, default=0.0)


def overall(accuracies: Sequence[Accuracy]) -> Accuracy:
    """Over several inputs the error is the worst, and the counts add up."""

    def total(name: str) -> Any:
        counts = [count for each in accuracies if (count := getattr(each, name)) is not None]
        return sum(counts[1:], counts[0]) if counts else None

    return Accuracy(
        tuple(error for each in accuracies for error in each.errors),
        any(each.has_nan for each in accuracies),
        *map(total, ("nms_candidates", "boxes", "boxes_kept", "top1")),
    )


def tolerance(*, rounds: bool) -> float:
    """Return the error above which a result is wrong, for a model that rounds or does not."""
    return ROUNDED_TOLERANCE if rounds else FP32_TOLERANCE


def relative_error(actual: Array, expected: Array) -> float:
    """Return ‖actual − expected‖ ÷ ‖expected‖, or the plain distance if `expected` is all zeros.

    A NaN or an infinity is right where `expected` has the same, and infinitely wrong elsewhere.
    """
    if actual.size != expected.size:
        return math.inf
    wide = np.result_type(actual, expected, np.float64)
    actual, expected = actual.astype(wide).reshape(-1), expected.astype(wide).reshape(-1)
    finite = np.isfinite(actual) & np.isfinite(expected)
    if not finite.all():
        if not np.array_equal(actual[~finite], expected[~finite], equal_nan=True):
            return math.inf
        actual, expected = actual[finite], expected[finite]
    return _norm(actual - expected) / (_norm(expected) or 1.0)


def top1_agreement(actual: Arrays, expected: Arrays) -> Survival | None:
    """Compare the best class in each row of the first output of [batch, (steps,) classes]."""
    for name, wanted in expected.items():
        # A classifier that ends in a convolution leaves [batch, classes, 1, 1].
        shape = wanted.shape[:2] if wanted.shape[2:] == (1, 1) else wanted.shape
        if wanted.dtype.kind == "f" and 1 <= len(shape) <= 3 and shape[-1] > 1:
            best = wanted.reshape(shape).argmax(-1)
            if actual[name].size != wanted.size:
                return Survival(0, best.size)
            return Survival(int(np.sum(actual[name].reshape(shape).argmax(-1) == best)), best.size)
    return None


def checksum(outputs: Iterable[Array]) -> float:
    """Return one positive number that moves when the outputs do, and scales as they do.

    It is the geometric mean, over the outputs, of the root mean square times a factor that
    depends on the output's direction.
    """
    return math.exp(statistics.fmean(list(map(_log_checksum, outputs)) or [0]))


def _log_checksum(output: Array) -> float:
    values = output.real.astype(np.float64).reshape(-1)
    values[~np.isfinite(values)] = 0
    if not (norm := _norm(values)):
        return math.log(np.finfo(np.float32).tiny)
    # The old generator's stream is the same in every release of numpy.
    direction = np.random.RandomState(0).standard_normal(values.size)
    return math.log(norm / math.sqrt(values.size)) + float(np.sum(values * direction)) / norm


def _norm(values: Array) -> float:
    # numpy's own norm calls BLAS, whose result depends on the thread count.
    return math.sqrt(np.sum(np.abs(values) ** 2))
