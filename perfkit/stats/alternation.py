"""Sampling in random alternation, so that a machine's drift affects all contenders alike."""

import random
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")


def alternate(samplers: Sequence[Callable[[], T]]) -> Iterator[list[T]]:
    """Yield rounds without end. A round calls each sampler once, in a new random order."""
    indices = range(len(samplers))
    while True:
        taken = {index: samplers[index]() for index in random.sample(indices, len(indices))}
        yield [taken[index] for index in indices]
