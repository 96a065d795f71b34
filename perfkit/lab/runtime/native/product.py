"""The matrix product behind convolutions, linear layers and matmul.

Its left matrix is never built: element (row, step) lies at `source + row_offsets[row] +
step_offsets[step]`, which covers any window over any layout. Its right matrix is packed in blocks
of columns. A tile of rows by one block of columns is summed in registers.
"""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import Tensor

from perfkit.lab.runtime.native import vectors
from perfkit.lab.runtime.native.epilogue import Epilogue, spilled
from perfkit.lab.runtime.native.microkernel import Microkernel, MicrokernelWriter, Term
from perfkit.lab.runtime.native.target import Target
from perfkit.lab.runtime.native.vectors import Vector

# Each row of a tile takes a general register for its address, and so does prefetching.
_MOST_ROWS = 8
# With fewer rows, a half-empty tile wastes enough to be worth compiling another height.
_FEW_ROWS = 64


@dataclass(frozen=True)
class Tile:
    """If `paired`, both matrices are bf16 and a step is two elements; otherwise they are fp32."""

    target: Target
    rows: int
    columns: int
    paired: bool
    prefetches: bool

    @property
    def registers(self) -> int:
        return math.ceil(self.columns / self.target.lanes)

    @property
    def padded_columns(self) -> int:
        return self.registers * self.target.lanes

    @property
    def dtype(self) -> torch.dtype:
        return torch.bfloat16 if self.paired else torch.float32

    def block_starts(self, columns: int) -> list[int]:
        """The last block overlaps its neighbour."""
        return [min(start, columns - self.columns) for start in range(0, columns, self.columns)]

    def pack(self, matrix: Tensor) -> Tensor:
        """Repack [columns, depth] as [block, step, column in the block, element of the step]."""
        starts = np.array(self.block_starts(len(matrix)))
        # Lanes beyond the block repeat its last column, and their sums are dropped.
        picked = starts[:, None] + np.minimum(np.arange(self.padded_columns), self.columns - 1)
        blocks: Tensor = matrix[torch.from_numpy(picked)].unflatten(2, (-1, 1 + self.paired))
        return blocks.transpose(1, 2).contiguous().to(self.dtype)

    def pack_bias(self, bias: Tensor) -> Tensor:
        packed = torch.zeros(len(bias) + self.padded_columns, dtype=torch.float32)
        packed[: len(bias)] = bias
        return packed


def best_tile(
    target: Target, rows: int, columns: int, *, paired: bool = False, prefetches: bool = False
) -> Tile:
    """Choose the tile with the fewest multiplications and loads, counting those it wastes."""

    def tile(registers: int) -> Tile:
        fitting = (target.registers - registers - 1) // registers
        height = min(fitting, _MOST_ROWS - prefetches)
        if rows < 3:
            height = 1
        elif rows % height and rows % (height - 1) == 0 and rows < _FEW_ROWS:
            height -= 1
        return Tile(target, height, min(columns, registers * target.lanes), paired, prefetches)

    def cost(tile: Tile) -> float:
        count = math.ceil(rows / tile.rows) * math.ceil(columns / tile.columns)
        return count * (tile.rows * tile.registers + (tile.rows + tile.registers) / 3)

    return min(map(tile, (3, 4, 2, 1) if target.registers > 16 else (2, 3, 1)), key=cost)


def grid_offsets(*axes: tuple[int, int]) -> Tensor:
    """Return the offset of every point of a grid, given each axis' length and stride."""
    steps = np.ix_(*(np.arange(length, dtype=np.int64) * stride for length, stride in axes))
    return torch.from_numpy(np.ravel(sum(steps)))


@cache
def product_microkernel(tile: Tile, epilogue: Epilogue) -> Microkernel:
    """The microkernel fills `rows` by `columns` of a result with rows `row_stride` elements apart.

    If the tile `prefetches`, it brings `pace` bytes a step into the cache, from `ahead` on.
    """
    writer, lanes = MicrokernelWriter(tile.target), tile.target.lanes
    source, row_offsets, step_offsets = writer.fields("source row_offsets step_offsets")
    weights, bias, result, residual = writer.fields("weights bias result residual")
    rows, columns, steps, row_stride = writer.fields("rows columns steps row_stride")
    ahead, pace = writer.fields("ahead pace")
    step_bytes = 4 * tile.padded_columns
    last_row, last_block = writer.offset(rows, (1, -1)), writer.offset(columns, (tile.columns, -1))
    with writer.loop(columns, tile.columns, carrying=[weights, ahead]) as blocks:
        column, (block, ahead) = writer.least(blocks.index, last_block), blocks.carried
        with writer.loop(rows, tile.rows, carrying=[ahead]) as tiles:
            starts = []
            for row in range(tile.rows):
                inside = writer.least(writer.offset(tiles.index, (row, 1)), last_row)
                starts.append(writer.builder.add(source, writer.integer_at(row_offsets, inside)))
            biases = _registers(writer, tile, writer.offset(bias, (column, 4)))
            with writer.loop(steps, carrying=[b.value for b in biases] * tile.rows) as summing:
                offset = writer.integer_at(step_offsets, summing.index)
                right = _registers(writer, tile, writer.offset(block, (summing.index, step_bytes)))
                sums = (Vector(writer, value) for value in summing.carried)
                summing.carried = [
                    _accumulated(tile, next(sums), left, weight).value
                    for left in (_repeated(writer, start, offset, lanes) for start in starts)
                    for weight in right
                ]
                if tile.prefetches:
                    writer.prefetch(writer.offset(tiles.carried[0], (summing.index, pace)))
            tiles.carried = [writer.offset(tiles.carried[0], (steps, pace))]
            memory = spilled(writer, summing.carried)
            remaining = writer.least(tile.rows, writer.offset(rows, (tiles.index, -1)))
            with writer.loop(remaining) as finishing:
                at = writer.offset(column, (tiles.index, row_stride), (finishing.index, row_stride))
                for first in range(0, tile.columns, lanes):
                    address = writer.offset(memory, (finishing.index, step_bytes), (first, 4))
                    width = min(lanes, tile.columns - first)
                    total = vectors.load(writer, address, torch.float32, width)
                    epilogue.write(writer, total, result, residual, writer.offset(at, (first, 1)))
        blocks.carried = [writer.offset(block, (steps, step_bytes)), *tiles.carried]
    return writer.compile()


def _registers(writer: MicrokernelWriter, tile: Tile, address: Term) -> list[Vector]:
    lanes = tile.target.lanes
    addresses = [writer.offset(address, (first, 4)) for first in range(0, tile.columns, lanes)]
    return [vectors.load(writer, each, torch.float32, lanes) for each in addresses]


def _repeated(writer: MicrokernelWriter, start: Term, offset: Term, lanes: int) -> Vector:
    word = writer.load(vectors.FLOAT, writer.builder.add(start, offset))
    return Vector(writer, vectors.splat(writer, word, lanes))


def _accumulated(tile: Tile, total: Vector, left: Vector, right: Vector) -> Vector:
    if tile.paired:
        return total.plus_pairs(right.value, left.value)
    return left.times_plus(right, total)
