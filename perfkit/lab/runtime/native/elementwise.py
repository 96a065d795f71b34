"""A formula applied to tensors of any strides: also every copy, fill and conversion."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import cache
from typing import Literal

import torch
from torch import Tensor

from perfkit.lab.runtime.native import vectors
from perfkit.lab.runtime.native.formulas import Formula
from perfkit.lab.runtime.native.microkernel import Invocation, Microkernel, MicrokernelWriter
from perfkit.lab.runtime.native.target import Target

MOST_AXES = 5

# How an operand's elements lie along the result's innermost axis.
_Access = Literal["dense", "repeated", "scattered"]
# An axis' length, and each tensor's stride along it in bytes, the result's first.
_Axis = tuple[int, list[int]]


def elementwise_invocation(
    target: Target, formula: Formula, result: Tensor, operands: Sequence[Tensor]
) -> Invocation:
    """The operands broadcast to the result, which has at most MOST_AXES axes longer than 1."""
    tensors = [result, *(operand.expand(result.shape) for operand in operands)]
    axes = _merged_axes(tensors)
    length, steps = axes[0]
    sources = tuple(
        (x.dtype, _access(x, step)) for x, step in zip(tensors[1:], steps[1:], strict=True)
    )
    # Few widths, so that few microkernels are compiled.
    width = next(width for width in (target.lanes, 4, 1) if width <= length)
    depth = 1 if len(axes) == 1 else MOST_AXES
    axes += [(1, steps)] * (depth - len(axes))
    arguments: dict[str, Tensor | int] = {f"tensor{i}": x for i, x in enumerate(tensors)}
    for axis, (count, strides) in enumerate(axes):
        arguments[f"count{axis}"] = count
        arguments.update((f"stride{axis}_{i}", stride) for i, stride in enumerate(strides))
    return _microkernel(target, formula, result.dtype, sources, width, depth).invocation(
        **arguments
    )


def _merged_axes(tensors: Sequence[Tensor]) -> list[_Axis]:
    """Merge axes, innermost first. The result is dense along the first, which may be 1 long."""
    found = [
        (count, [x.stride(axis) * x.itemsize for x in tensors])
        for axis, count in enumerate(tensors[0].shape)
        if count > 1
    ]
    found.sort(key=lambda axis: axis[1][0])
    axes: list[_Axis] = []
    if not found or found[0][1][0] != tensors[0].itemsize:
        axes.append((1, [x.itemsize for x in tensors]))
    for count, strides in found:
        if axes and strides == [axes[-1][0] * stride for stride in axes[-1][1]]:
            axes[-1] = (axes[-1][0] * count, axes[-1][1])
        else:
            axes.append((count, strides))
    return axes


def _access(x: Tensor, step: int) -> _Access:
    return "dense" if step == x.itemsize else "scattered" if step else "repeated"


@cache
def _microkernel(
    target: Target,
    formula: Formula,
    dtype: torch.dtype,
    sources: tuple[tuple[torch.dtype, _Access], ...],
    width: int,
    depth: int,
) -> Microkernel:
    writer, positions = MicrokernelWriter(target), range(1 + len(sources))
    addresses = writer.fields(" ".join(f"tensor{i}" for i in positions))
    (length, *steps), *outer = (
        writer.fields(" ".join([f"count{axis}", *(f"stride{axis}_{i}" for i in positions)]))
        for axis in range(depth)
    )
    with ExitStack() as loops:
        for count, *strides in reversed(outer):
            position = loops.enter_context(writer.loop(count)).index
            pairs = zip(addresses, strides, strict=True)
            addresses = [writer.offset(address, (position, stride)) for address, stride in pairs]
        start = loops.enter_context(writer.tiles(length, width))
        operands = []
        for (kind, access), address, step in zip(sources, addresses[1:], steps[1:], strict=True):
            if access == "dense":
                first = writer.offset(address, (start, kind.itemsize))
                operands.append(vectors.load(writer, first, kind, width))
            elif access == "repeated":
                operands.append(vectors.load(writer, address, kind, 1).lanes([0] * width))
            else:
                first = writer.offset(address, (start, step))
                operands.append(vectors.gather(writer, first, step, kind, width))
        formula(*operands).store(writer.offset(addresses[0], (start, dtype.itemsize)), dtype)
    return writer.compile()
