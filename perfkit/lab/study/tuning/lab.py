"""What the search may ask of a machine. Tests answer with simulated ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from perfkit.lab.ir.graph import Array

# The nodes that run in bf16.
Choice = frozenset[str]
ALL_FP32: Choice = frozenset()


@dataclass(frozen=True)
class Crossing:
    """A value, and the seconds that it takes to convert where its readers' precision differs.

    None stands for what is always fp32: an input, an output, a node with no bf16 kernel.
    """

    producer: str | None
    readers: frozenset[str | None]
    quantize: float
    dequantize: float


@dataclass(frozen=True)
class Costs:
    """`savings` has, in program order, the seconds that bf16 saves each node that can take it."""

    fp32_seconds: float
    savings: Mapping[str, float]
    crossings: Sequence[Crossing]


class Lab(Protocol):
    def costs(self) -> Costs: ...

    def errors(self, choice: Choice, samples: Sequence[int]) -> Array:
        """A row for each of these sample inputs, with a column for each output."""

    def race(self, choices: Sequence[Choice], sample: int) -> list[list[float]]:
        """Build each afresh, and give its seconds in each round of a random alternation."""

    def clock(self) -> float: ...
