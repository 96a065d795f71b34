"""Cuts a batch of matrix products into tasks. The right side is packed in every run."""

import numpy as np
import torch
from torch import Tensor

from perfkit.lab.runtime.buffers import Buffers, axis_order
from perfkit.lab.runtime.native.elementwise import elementwise_task
from perfkit.lab.runtime.native.epilogue import Epilogue
from perfkit.lab.runtime.native.formulas import COPY
from perfkit.lab.runtime.native.job import Shares, share_count, spans
from perfkit.lab.runtime.native.product import Tile, best_tile, grid_offsets, product_routine
from perfkit.lab.runtime.native.routine import Task
from perfkit.lab.runtime.native.target import Target


def matmul_shares(target: Target, buffers: Buffers, x: Tensor, y: Tensor, result: Tensor) -> Shares:
    """All three have the same batch axes. The result is contiguous."""
    *batch, rows, columns = result.shape
    tile, matrices = best_tile(target, rows, columns), list(np.ndindex(*batch))
    count = share_count(result.numel() * x.shape[-1] // target.lanes)
    if len(matrices) >= count:
        parts = [(matrices[s.start : s.stop], slice(None)) for s in spans(len(matrices), count)]
    else:
        parts = [(matrices, slice(s.start, s.stop)) for s in spans(rows, count)]
    return [
        _tasks(
            tile, buffers, [(x[at][its_rows], y[at], result[at][its_rows]) for at in its_matrices]
        )
        for its_matrices, its_rows in parts
    ]


def _tasks(
    tile: Tile, buffers: Buffers, products: list[tuple[Tensor, Tensor, Tensor]]
) -> list[Task]:
    def copy(place: Tensor, contents: Tensor) -> Task:
        return elementwise_task(tile.target, COPY, place, [contents])

    x, y, result = products[0]
    (rows, steps), columns = x.shape, y.shape[1]
    routine, starts = product_routine(tile, Epilogue(result.dtype)), tile.block_starts(columns)
    packed = buffers.take((len(starts), steps, tile.padded_columns), torch.float32)
    wide = None if x.dtype == torch.float32 else buffers.take(x.shape, torch.float32, axis_order(x))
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
    tasks = [copy(packed, torch.zeros(()))] if tile.columns < tile.padded_columns else []
    for x, y, result in products:
        for block, start in zip(packed, starts, strict=True):
            tasks.append(copy(block[:, : tile.columns], y[:, start : start + tile.columns]))
        if wide is not None:
            tasks.append(copy(wide, x))
        tasks.append(routine.task(**common, source=x if wide is None else wide, result=result))
    return tasks
