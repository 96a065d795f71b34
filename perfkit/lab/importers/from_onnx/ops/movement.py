"""Ops that rearrange, cut and join. Before opset 13, several took as attributes their operands."""

import math
from collections.abc import Sequence

from perfkit.lab.importers.building.emitter import Emitter
from perfkit.lab.importers.building.value import Value
from perfkit.lab.importers.from_onnx.registry import OnnxEmitter, onnx_op
from perfkit.lab.ir.inference import broadcast, checked_axis


@onnx_op("Reshape")
def reshape(emit: Emitter, x: Value, shape: Value, *, allowzero: int = 0) -> Value:
    sizes = shape.numbers("shape")
    if not allowzero:
        sizes = [size or x.shape[axis] for axis, size in enumerate(sizes)]
    return emit.reshape(x, sizes)


@onnx_op("Flatten")
def flatten(emit: Emitter, x: Value, *, axis: int = 1) -> Value:
    return emit.reshape(x, (math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))


@onnx_op("Squeeze")
def squeeze(
    emit: Emitter, x: Value, given: Value | None = None, *, axes: Sequence[int] | None = None
) -> Value:
    axes = given.numbers("axis list") if given else axes
    if axes is None:
        axes = [axis for axis, size in enumerate(x.shape) if size == 1]
    return emit("squeeze", x, axes=axes) if axes else x


@onnx_op("Unsqueeze")
def unsqueeze(
    emit: Emitter, x: Value, given: Value | None = None, *, axes: Sequence[int] = ()
) -> Value:
    axes = given.numbers("axis list") if given else axes
    shape = list(x.shape)
    for axis in sorted(checked_axis(axis, x.rank + len(axes)) for axis in axes):
        shape.insert(axis, 1)
    return emit.reshape(x, shape)


@onnx_op("Transpose")
def transpose(emit: Emitter, x: Value, *, perm: Sequence[int] | None = None) -> Value:
    return emit("transpose", x, perm=perm or list(reversed(range(x.rank))))


@onnx_op("Concat")
def concat(emit: Emitter, *parts: Value, axis: int) -> Value:
    return emit("concat", *parts, axis=axis)


@onnx_op("Split")
def split_(
    emit: OnnxEmitter,
    x: Value,
    given: Value | None = None,
    *,
    axis: int = 0,
    split: Sequence[int] = (),
    num_outputs: int | None = None,
) -> list[Value]:
    sections = given.numbers("list of sizes") if given else split
    if not sections:
        size, count = x.shape[checked_axis(axis, x.rank)], emit.output_count
        part = math.ceil(size / count)
        sections = [min(part, max(size - part * index, 0)) for index in range(count)]
    return emit.several("split", x, sections=sections, axis=axis)


@onnx_op("Slice")
def slice_(
    emit: Emitter,
    x: Value,
    starts: Value,
    ends: Value,
    axes: Value | None = None,
    steps: Value | None = None,
) -> Value:
    first = starts.numbers("start")
    along = axes.numbers("axis list") if axes else list(range(len(first)))
    # Going backwards from before the front, ONNX takes the first element and Python takes none.
    first = [max(start, -x.shape[axis]) for start, axis in zip(first, along, strict=True)]
    strides = steps.numbers("step") if steps else None
    return emit("slice", x, axes=along, starts=first, ends=ends.numbers("end"), steps=strides)


@onnx_op("Expand")
def expand(emit: Emitter, x: Value, shape: Value) -> Value:
    return emit.expand(x, broadcast(x.shape, tuple(shape.numbers("shape"))))


@onnx_op("Tile")
def tile(emit: Emitter, x: Value, repeats: Value) -> Value:
    return emit("tile", x, repeats=repeats.numbers("repeat count"))


@onnx_op("DepthToSpace")
def depth_to_space(emit: Emitter, x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    batch, _, height, width = x.shape
    block = (blocksize, blocksize)
    depth, perm = {
        "DCR": ((*block, -1), (0, 3, 4, 1, 5, 2)),
        "CRD": ((-1, *block), (0, 1, 4, 2, 5, 3)),
    }[mode]
    blocks = emit("transpose", emit.reshape(x, (batch, *depth, height, width)), perm=perm)
    return emit.reshape(blocks, (batch, -1, height * blocksize, width * blocksize))


@onnx_op("SpaceToDepth")
def space_to_depth(emit: Emitter, x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    batch, channels, height, width = x.shape
    rows, columns = height // blocksize, width // blocksize
    blocks = emit.reshape(x, (batch, channels, rows, blocksize, columns, blocksize))
    perm = {"DCR": (0, 3, 5, 1, 2, 4), "CRD": (0, 1, 3, 5, 2, 4)}[mode]
    return emit.reshape(emit("transpose", blocks, perm=perm), (batch, -1, rows, columns))
