"""A program's memory, set aside while it is built. A run then allocates nothing for these values.

A value's buffer is the tensor in which every run leaves it. Buffers whose lives do not overlap
share a block, the one freed last if it suits, since that one is still in the cache.
"""

from collections import Counter
from collections.abc import Sequence

import torch
from torch import Tensor

from perfkit.lab.ir.tensor_type import Shape

# A small value that lived long in a large block would force another large one into being.
_MOST_SLACK = 8


class BufferPool:
    def __init__(self) -> None:
        self._addresses: set[int] = set()
        self._free: list[Tensor] = []
        self._busy: list[Tensor] = []
        self._holders: Counter[int] = Counter()

    def take(self, shape: Shape, dtype: torch.dtype, order: Sequence[int] | None = None) -> Tensor:
        """Give a dense tensor with its axes in `order`, outermost first, until `reclaim`."""
        order = range(len(shape)) if order is None else order
        size = torch.Size(shape).numel() * dtype.itemsize
        block = self._block(max(size, 64))
        self._busy.append(block)
        dense = block[:size].view(dtype).view([shape[axis] for axis in order])
        return dense.permute([order.index(axis) for axis in range(len(shape))])

    def hold(self, buffer: Tensor) -> None:
        self._holders[block_of(buffer)] += 1

    def release(self, buffer: Tensor) -> None:
        self._holders[block_of(buffer)] -= 1

    def reclaim(self) -> None:
        """Free the blocks that nothing holds."""
        self._free += [block for block in self._busy if not self._holders[block.data_ptr()]]
        self._busy = [block for block in self._busy if self._holders[block.data_ptr()]]

    def moved_out(self, result: Tensor | Sequence[Tensor]) -> Tensor | list[Tensor]:
        """A torch op may return a view of its operand, whose block a later node will overwrite."""
        if not isinstance(result, Tensor):
            return [self._own(tensor) for tensor in result]
        return self._own(result)

    def _own(self, tensor: Tensor) -> Tensor:
        return tensor.clone() if block_of(tensor) in self._addresses else tensor

    def _block(self, size: int) -> Tensor:
        for position in reversed(range(len(self._free))):
            if size <= self._free[position].numel() <= _MOST_SLACK * size:
                return self._free.pop(position)
        block = torch.empty(size, dtype=torch.uint8)
        self._addresses.add(block.data_ptr())
        return block


def block_of(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def axis_order(tensor: Tensor) -> list[int]:
    """List a tensor's axes as they lie in memory, outermost first."""
    return sorted(range(tensor.dim()), key=lambda axis: -tensor.stride()[axis])
