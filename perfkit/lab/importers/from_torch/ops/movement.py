"""Ops that copy, rearrange, cut and join."""

from collections.abc import Sequence
from typing import Any

from perfkit.lab.importers.building.emitter import Emitter
from perfkit.lab.importers.building.value import Value
from perfkit.lab.importers.from_torch.registry import AtenEmitter, aten_op
from perfkit.lab.ir.spec import require


@aten_op("clone", "alias", "detach", "contiguous", "lift_fresh_copy")
@aten_op("_to_copy", "to.dtype", "to.dtype_layout", "to.device", "type_as")
def converted(emit: AtenEmitter, x: Value, *_: Any) -> Value:
    return emit.cast(x, emit.result.dtype)


@aten_op("copy")
def overwritten(emit: AtenEmitter, _: Value, source: Value, non_blocking: bool) -> Value:
    require(isinstance(source, Value), "it copies a number")
    return emit.expand(converted(emit, source), emit.result.shape)


@aten_op("view", "_unsafe_view", "reshape", "flatten.using_ints", "unflatten.int")
@aten_op("unsqueeze", "squeeze", "squeeze.dim", "squeeze.dims")
def reshaped(emit: AtenEmitter, x: Value, *_: Any) -> Value:
    return emit.reshape(x, emit.result.shape)


@aten_op("expand", "expand_as")
def expanded(emit: AtenEmitter, x: Value, *_: Any) -> Value:
    return emit.expand(x, emit.result.shape)


@aten_op("repeat")
def repeat(emit: Emitter, x: Value, repeats: Sequence[int]) -> Value:
    return emit("tile", emit.reshape(x, (1,) * (len(repeats) - x.rank) + x.shape), repeats=repeats)


@aten_op("permute")
def permute(emit: Emitter, x: Value, dims: Sequence[int]) -> Value:
    return emit("transpose", x, perm=list(dims))


@aten_op("transpose.int", "t")
def transpose(emit: Emitter, x: Value, first: int = 0, second: int = 1) -> Value:
    return emit.swap_axes(x, first, second) if x.rank > 1 else x


@aten_op("slice.Tensor")
def slice_(
    emit: Emitter, x: Value, dim: int, start: int | None, end: int | None, step: int
) -> Value:
    start, end, step = slice(start, end, step).indices(x.shape[dim])
    if step == 1:
        return emit.narrow(x, dim, start, end)
    return emit("slice", x, axes=[dim], starts=[start], ends=[end], steps=[step])


@aten_op("select.int")
def select(emit: AtenEmitter, x: Value, dim: int, index: int) -> Value:
    index %= x.shape[dim]
    return reshaped(emit, emit.narrow(x, dim, index, index + 1))


@aten_op("cat")
def cat(emit: AtenEmitter, parts: Sequence[Value], dim: int) -> Value:
    # torch skips an empty vector whatever the others' rank; an empty cache is written so.
    parts = [part for part in parts if part.shape != (0,)] or parts
    if len(parts) == 1:
        return converted(emit, parts[0])
    return emit("concat", *(converted(emit, part) for part in parts), axis=dim)


@aten_op("stack")
def stack(emit: AtenEmitter, parts: Sequence[Value], dim: int) -> Value:
    shape = list(emit.result.shape)
    shape[dim] = 1
    return cat(emit, [emit.reshape(part, shape) for part in parts], dim)


@aten_op("split_with_sizes")
def split_with_sizes(emit: Emitter, x: Value, sizes: Sequence[int], dim: int) -> list[Value]:
    return emit.several("split", x, sections=list(sizes), axis=dim)


@aten_op("split.Tensor")
def split(emit: Emitter, x: Value, size: int, dim: int) -> list[Value]:
    require(size, "it splits nothing")
    sizes = [min(size, x.shape[dim] - start) for start in range(0, x.shape[dim], size)]
    return split_with_sizes(emit, x, sizes, dim)


@aten_op("unbind.int")
def unbind(emit: AtenEmitter, x: Value, dim: int) -> list[Value]:
    return [reshaped(emit, part) for part in split(emit, x, 1, dim)]


@aten_op("embedding")
def embedding(emit: Emitter, table: Value, indices: Value, *_: Any) -> Value:
    return emit("gather", table, indices)


@aten_op("index_select")
def index_select(emit: Emitter, x: Value, dim: int, indices: Value) -> Value:
    return emit("gather", x, indices, axis=dim)


@aten_op("pad")
def pad(emit: Emitter, x: Value, amounts: Sequence[int], mode: str, value: float | None) -> Value:
    require(mode == "constant", "it repeats the data")
    last_axis_first = [*amounts, *[0] * (2 * x.rank - len(amounts))]
    before, after = last_axis_first[-2::-2], last_axis_first[::-2]
    return emit("pad", x, before=before, after=after, value=value or 0)
