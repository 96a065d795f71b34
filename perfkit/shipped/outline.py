"""What a model's file declares, in one form for every format."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from perfkit.shipped.arrays import Arrays, InputType


@dataclass(frozen=True)
class Op:
    """`inputs` and `outputs` name values. An operand that is left out is the empty name."""

    name: str
    type: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attrs: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Outline:
    """`ops` is the main graph in order, where there is one. `files` are all that make the model."""

    inputs: Mapping[str, InputType]
    ops: Sequence[Op] = ()
    files: Sequence[Path] = ()
    examples: Arrays | None = None

    def after(self, values: Iterable[str]) -> set[str]:
        """Return these values, and all that are computed from them."""
        reached = set(values)
        for op in self.ops:
            if not reached.isdisjoint(op.inputs):
                reached.update(filter(None, op.outputs))
        return reached

    def leading_to(self, values: Iterable[str]) -> list[Op]:
        """List in order the ops that these values need."""
        needed, found = set(values), []
        for op in reversed(self.ops):
            if not needed.isdisjoint(op.outputs):
                needed.update(filter(None, op.inputs))
                found.append(op)
        return found[::-1]
