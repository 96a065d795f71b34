"""Holds the result of `tune`."""

from dataclasses import dataclass
from typing import Literal

from perfkit.cpu import Bf16Path

PlacementKind = Literal["fp32", "bf16", "mixed"]


@dataclass(frozen=True)
class TimedPlacement:
    """`kind` says whether it is one of the two plain variants. `ratio` is against fp32."""

    kind: PlacementKind
    chosen: bool
    ratio: float
    interval: tuple[float, float]
    error: float
    bf16_ops: int
    conversions: int


@dataclass(frozen=True)
class TuneResult:
    """`error` is the worst on any input, and `held_out_error` on those kept from the search."""

    model: str
    cpu: str
    bf16_path: Bf16Path
    threads: int
    max_error: float
    kind: PlacementKind
    ratio: float
    interval: tuple[float, float]
    error: float
    held_out: tuple[str, ...]
    held_out_error: float | None
    fp32_nodes: tuple[str, ...]
    placements: tuple[TimedPlacement, ...]
    out: str
    plot: str
    engine: str
    engine_version: str
    notes: tuple[str, ...]
