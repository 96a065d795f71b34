"""What a layer does to its fp32 sums: add the residual, activate, and round once."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from perfkit.lab.runtime.native import vectors
from perfkit.lab.runtime.native.formulas import COPY, Formula
from perfkit.lab.runtime.native.microkernel import MicrokernelWriter, Term
from perfkit.lab.runtime.native.vectors import Vector


@dataclass(frozen=True)
class Epilogue:
    dtype: torch.dtype
    activation: Formula = COPY
    has_residual: bool = False

    def write(
        self, writer: MicrokernelWriter, sums: Vector, result: Term, residual: Term, at: Term
    ) -> None:
        """Finish the sums and store them. `at` counts elements, in the result and the residual."""
        place = (at, self.dtype.itemsize)
        if self.has_residual:
            sums += vectors.load(writer, writer.offset(residual, place), self.dtype, sums.width)
        self.activation(sums).store(writer.offset(result, place), self.dtype)


def spilled(writer: MicrokernelWriter, sums: Sequence[Term]) -> Term:
    """Store the sums and give their address, since an unrolled epilogue compiles slowly."""
    size = 4 * sums[0].type.count
    memory = writer.stack(size * len(sums))
    for position, value in enumerate(sums):
        writer.store(value, writer.offset(memory, (position, size)))
    return memory
