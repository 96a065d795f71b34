"""Reductions and the softmax family."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from perfkit.lab.importers.building import compound
from perfkit.lab.importers.building.value import Value
from perfkit.lab.importers.from_torch.registry import AtenEmitter, aten_op


def _reduction(
    op: str, emit: AtenEmitter, x: Value, dims: Sequence[int] | None, keepdim: bool, *_: Any
) -> Value:
    return compound.reduce(emit, op, emit.cast(x, emit.result.dtype), dims, keepdim)


def _softmax(op: str, emit: AtenEmitter, x: Value, dim: int, _: Any) -> Value:
    return emit(op, emit.cast(x, emit.result.dtype), axis=dim)


aten_op("sum.dim_IntList")(partial(_reduction, "reduce_sum"))
aten_op("mean.dim")(partial(_reduction, "reduce_mean"))
aten_op("amax")(partial(_reduction, "reduce_max"))
aten_op("amin")(partial(_reduction, "reduce_min"))
aten_op("softmax.int", "_softmax")(partial(_softmax, "softmax"))
aten_op("log_softmax.int", "_log_softmax")(partial(_softmax, "log_softmax"))
