"""One variant on one engine, ready to be timed beside others."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from perfkit.lab.study.profile import NodeProfile
from perfkit.shipped.accuracy import Accuracy
from perfkit.shipped.arrays import Arrays
from perfkit.shipped.boxes import Survival


@dataclass(frozen=True, kw_only=True)
class VariantResult:
    """This is one variant on one engine. `ratio` is its paired time against the first result.

    Times are in seconds. `p99` and `throughput`, in samples a second, come from `calls` inferences.
    `bf16_ops` counts the nodes that were placed in bf16, and `ran_in_bf16` those that a bf16 kernel
    computed. `bf16_unused` flags a variant that asked for such a kernel and got none. `means` says
    how the engine turned a rule off, if not by perfkit's passes. `wrong` flags fp32 that is far
    from the reference. Only detectors have `boxes`, and only the user's own inputs give `top1`.
    """

    name: str
    engine: str
    engine_version: str
    as_is: bool
    median: float = math.nan
    interval: tuple[float, float] = (math.nan, math.nan)
    ratio: float = math.nan
    p99: float = math.nan
    throughput: float = math.nan
    calls: int = 0
    loading: float
    first_inference: float
    error: float
    wrong: bool
    has_nan: bool
    top1: Survival | None
    nms_candidates: int | None
    boxes_kept: int | None
    boxes: Survival | None
    conversions: int
    bf16_ops: int
    ran_in_bf16: int
    bf16_unused: bool
    means: tuple[str, ...] = ()
    profile: tuple[NodeProfile, ...] | None


@dataclass(frozen=True)
class Contender:
    """`result` still lacks the times that come from running beside the others."""

    result: VariantResult
    inputs: Arrays
    call: Callable[[], object]
    outputs: Callable[[], Arrays]


def accuracy_fields(accuracy: Accuracy) -> dict[str, Any]:
    names = ("error", "has_nan", "top1", "nms_candidates", "boxes_kept", "boxes")
    return {name: getattr(accuracy, name) for name in names}
