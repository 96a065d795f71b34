"""Cuts a batch of matrix products into invocations. The right side is packed in every run."""

import numpy as np
import torch
from torch import Tensor

from perfkit.lab.runtime.buffers import BufferPool, axis_order
from perfkit.lab.runtime.native.elementwise import elementwise_invocation
from perfkit.lab.runtime.native.epilogue import Epilogue
from perfkit.lab.runtime.native.formulas import COPY
from perfkit.lab.runtime.native.microkernel import Invocation
from perfkit.lab.runtime.native.parallel import Partitions, partition_count, spans
from perfkit.lab.runtime.native.product import Tile, best_tile, grid_offsets, product_microkernel
from perfkit.lab.runtime.native.target import Target


def matmul_partitions(
    target: Target, pool: BufferPool, x: Tensor, y: Tensor, result: Tensor
) -> Partitions:
    """Partition a matmul. Both operands have the batch axes of the contiguous result."""
    *batch, rows, columns = result.shape
    tile, matrices = best_tile(target, rows, columns), list(np.ndindex(*batch))
    count = partition_count(result.numel() * x.shape[-1] // target.lanes)
    if len(matrices) >= count:
        parts = [(matrices[s.start : s.stop], slice(None)) for s in spans(len(matrices), count)]
    else:
        parts = [(matrices, slice(s.start, s.stop)) for s in spans(rows, count)]
    return [
        _invocations(
            tile, pool, [(x[at][its_rows], y[at], result[at][its_rows]) for at in its_matrices]
        )
        for its_matrices, its_rows in parts
    ]


def _invocations(
    tile: Tile, pool: BufferPool, products: list[tuple[Tensor, Tensor, Tensor]]
) -> list[Invocation]:
    def copy(place: Tensor, contents: Tensor) -> Invocation:
        return elementwise_invocation(tile.target, COPY, place, [contents])

    x, y, result = products[0]
    (rows, steps), columns = x.shape, y.shape[1]
    microkernel, starts = (
        product_microkernel(tile, Epilogue(result.dtype)),
        tile.block_starts(columns),
    )
    packed = pool.take((len(starts), steps, tile.padded_columns), torch.float32)
    wide = None if x.dtype == torch.float32 else pool.take(x.shape, torch.float32, axis_order(x))
    down, across = (x if wide is None else wide).stride()
    common: dict[str, Tensor | int] = {
        "row_offsets": grid_offsets((rows, 4 * down)),
        "step_offsets": grid_offsets((steps, 4 * across)),
        "weights": packed,
        "bias": tile.pack_bias(torch.zeros(columns)),
        "residual": 0,
        "ahead": packed,
        "pace": 0,
        "rows": rows,
        "columns": columns,
        "steps": steps,
        "row_stride": columns,
    }
    # Left as they were, the unused lanes could hold subnormal numbers, which are slow to multiply.
    invocations = [copy(packed, torch.zeros(()))] if tile.columns < tile.padded_columns else []
    for x, y, result in products:
        for block, start in zip(packed, starts, strict=True):
            invocations.append(copy(block[:, : tile.columns], y[:, start : start + tile.columns]))
        if wide is not None:
            invocations.append(copy(wide, x))
        invocations.append(
            microkernel.invocation(**common, source=x if wide is None else wide, result=result)
        )
    return invocations
