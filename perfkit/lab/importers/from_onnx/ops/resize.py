"""Resizing and sampling. The usual cases have ops of their own; the others gather, axis by axis."""

from collections.abc import Sequence

import numpy as np

from perfkit.lab.importers.building.emitter import Emitter
from perfkit.lab.importers.building.value import Value
from perfkit.lab.importers.from_onnx.registry import onnx_op
from perfkit.lab.importers.from_onnx.resampling import ResizedAxis
from perfkit.lab.ir.builder import check_limits
from perfkit.lab.ir.graph import Array
from perfkit.lab.ir.inference import checked_axis
from perfkit.lab.ir.spec import InvalidOp, require
from perfkit.lab.ir.tensor_type import TensorType


@onnx_op("Resize")
def resize(
    emit: Emitter,
    x: Value,
    roi: Value | None = None,
    scales: Value | None = None,
    sizes: Value | None = None,
    *,
    antialias: int = 0,
    axes: Sequence[int] = (),
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Value:
    resized = _resized_axes(x, scales, sizes, axes, keep_aspect_ratio_policy)
    positions = {axis: axis.coordinates(coordinate_transformation_mode) for axis in resized}
    moved = {
        axis: found
        for axis, found in positions.items()
        if not np.array_equal(found, np.arange(axis.size))
    }
    if mode == "nearest":
        return _nearest(emit, x, {a: a.nearest(found, nearest_mode) for a, found in moved.items()})
    require(x.type.is_float, f"blending {x.dtype} pixels is not supported")
    if mode == "linear" and not antialias and (result := _as_bilinear(emit, x, moved)):
        return result
    cubic_a = {"linear": None, "cubic": cubic_coeff_a}[mode]
    for axis, found in moved.items():
        sources, weights = axis.taps(found, cubic_a, bool(antialias), bool(exclude_outside))
        weights = weights.reshape(*weights.shape, *[1] * (x.rank - axis.axis - 1))
        taps = emit("gather", x, emit.constant(sources), axis=axis.axis)
        weighted = emit("multiply", taps, emit.constant(weights, x.dtype))
        x = emit("reduce_sum", weighted, axes=[axis.axis + 1])
    return x


@onnx_op("GridSample")
def grid_sample(
    emit: Emitter,
    x: Value,
    grid: Value,
    *,
    align_corners: int = 0,
    mode: str = "linear",
    padding_mode: str = "zeros",
) -> Value:
    mode = {"linear": "bilinear", "cubic": "bicubic"}.get(mode, mode)
    attrs = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
    return emit("grid_sample", x, emit.cast(grid, x.dtype), **attrs)


def _resized_axes(
    x: Value, scales: Value | None, sizes: Value | None, axes: Sequence[int], policy: str
) -> list[ResizedAxis]:
    axes = [checked_axis(axis, x.rank) for axis in axes or range(x.rank)]
    old = np.array([x.shape[axis] for axis in axes])
    if sizes and sizes.type.size:
        lengths = sizes.known("size")
        factors = lengths / old
        if policy != "stretch":
            factors[:] = {"not_larger": min, "not_smaller": max}[policy](factors)
            lengths = np.floor(old * factors + 0.5)
    elif scales:
        factors = scales.known("scale")
        lengths = np.floor(old.astype(np.float32) * factors)  # In float32, as runtimes do it.
    else:
        raise InvalidOp("it has neither scales nor sizes")
    require(lengths.min() > 0, "it leaves no pixels")
    check_limits("its result", TensorType(tuple(map(int, lengths)), "float32"))
    columns = zip(axes, old.tolist(), map(int, lengths), factors.tolist(), strict=True)
    return [ResizedAxis(*settings) for settings in columns]


def _nearest(emit: Emitter, x: Value, sources: dict[ResizedAxis, Array]) -> Value:
    repeats = {
        axis.axis: axis.length // axis.size
        for axis, found in sources.items()
        if np.array_equal(found, np.arange(axis.size).repeat(axis.length // axis.size))
    }
    if _is_image(x, sources) and len(repeats) == len(sources):
        return emit("nearest_interp", x, scale=(repeats.get(2, 1), repeats.get(3, 1)))
    for axis, found in sources.items():
        x = emit("gather", x, emit.constant(found), axis=axis.axis)
    return x


def _as_bilinear(emit: Emitter, x: Value, positions: dict[ResizedAxis, Array]) -> Value | None:
    """Use torch's bilinear kernel, if it reads the same positions."""
    if not _is_image(x, positions):
        return None
    lengths = dict(enumerate(x.shape)) | {axis.axis: axis.length for axis in positions}
    for mode in ("half_pixel", "align_corners"):
        if all(_torch_reads(axis, mode, found) for axis, found in positions.items()):
            size = (lengths[2], lengths[3])
            return emit("bilinear_interp", x, size=size, align_corners=mode == "align_corners")
    return None


def _torch_reads(axis: ResizedAxis, mode: str, positions: Array) -> bool:
    by_size = ResizedAxis(axis.axis, axis.size, axis.length, axis.length / axis.size)
    return bool(np.allclose(by_size.coordinates(mode), positions, rtol=0, atol=1e-6))


def _is_image(x: Value, resized: dict[ResizedAxis, Array]) -> bool:
    return x.rank == 4 and x.type.is_float and all(axis.axis >= 2 for axis in resized)
