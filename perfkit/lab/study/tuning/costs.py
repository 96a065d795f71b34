"""The measurements that the search works from. Tests supply those of simulated machines."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from perfkit.lab.ir.graph import Array

# The nodes that run in bf16.
Choice = frozenset[str]
ALL_FP32: Choice = frozenset()


@dataclass(frozen=True)
class ConversionCost:
    """This is the time to convert one value where its readers' precision differs from its own.

    None stands for what is always fp32: an input, an output, a node with no bf16 kernel.
    """

    producer: str | None
    readers: frozenset[str | None]
    quantize: float
    dequantize: float


@dataclass(frozen=True)
class PlacementCosts:
    """`savings` has, in program order, the seconds that bf16 saves each node that can take it."""

    fp32_seconds: float
    savings: Mapping[str, float]
    conversions: Sequence[ConversionCost]


class Measurer(Protocol):
    """A measurer gives the time and the error of choices."""

    def costs(self) -> PlacementCosts: ...

    def errors(self, choice: Choice, samples: Sequence[int]) -> Array:
        """Return a row for each of these sample inputs, with a column for each output."""

    def time_side_by_side(self, choices: Sequence[Choice], sample: int) -> list[list[float]]:
        """Build each afresh, and give its seconds in each round of a random alternation."""

    def clock(self) -> float: ...
