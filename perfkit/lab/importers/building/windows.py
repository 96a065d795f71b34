"""Convolution and pooling along one, two or three axes, by the 2-D ops wherever they will do."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from perfkit.lab.importers.building.emitter import Emitter
from perfkit.lab.importers.building.value import Value
from perfkit.lab.ir.spec import require


@dataclass(frozen=True)
class WindowAxis:
    """This describes a sliding window along one axis. `before` and `after` are its padding."""

    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0


def convolve(
    emit: Emitter,
    x: Value,
    weight: Value,
    bias: Value | None,
    windows: Sequence[WindowAxis],
    groups: int,
    *,
    transposed: bool = False,
) -> Value:
    require(len(windows) <= (2 if transposed else 3), f"{len(windows)} axes are not supported")
    if len(windows) == 1:
        x, weight, windows = _as_row(emit, x), _as_row(emit, weight), [WindowAxis(), *windows]
        y = convolve(emit, x, weight, bias, windows, groups, transposed=transposed)
        return _from_row(emit, y)
    attrs = {"stride": [w.stride for w in windows], "dilation": [w.dilation for w in windows]}
    before, after = [w.before for w in windows], [w.after for w in windows]
    if transposed:
        attrs["crop"] = before + after
        return emit("conv2d_transpose", x, weight, bias, groups=groups, **attrs)
    if len(windows) == 2:
        return emit("conv2d", x, weight, bias, padding=before + after, groups=groups, **attrs)
    if before != after:
        x, before = emit("pad", x, before=[0, 0, *before], after=[0, 0, *after]), [0, 0, 0]
    return emit("conv3d", x, weight, bias, padding=before, groups=groups, **attrs)


def pool(emit: Emitter, op: str, x: Value, windows: Sequence[WindowAxis], **attrs: Any) -> Value:
    """`op` is `max_pool2d` or `avg_pool2d`."""
    require(len(windows) == x.rank - 2 <= 3, f"cannot pool {len(windows)} axes of {x.type}")
    if len(windows) == 1:
        return _from_row(emit, pool(emit, op, _as_row(emit, x), [WindowAxis(), *windows], **attrs))
    if len(windows) == 3:  # Both pools are separable: each plane first, then across the planes.
        batch, channels, depth, *sizes = x.shape
        planes = emit.reshape(x, (batch, channels * depth, *sizes))
        planes = pool(emit, op, planes, windows[1:], **attrs)
        stack = emit.reshape(planes, (batch, channels, depth, -1))
        stack = pool(emit, op, stack, [windows[0], WindowAxis()], **attrs)
        return emit.reshape(stack, (*stack.shape[:3], *planes.shape[2:]))
    if any(w.dilation != 1 for w in windows):
        require(op == "max_pool2d", "a dilated average is not supported")
        attrs["dilation"] = [w.dilation for w in windows]
    padding = [w.before for w in windows] + [w.after for w in windows]
    kernel, stride = [w.kernel for w in windows], [w.stride for w in windows]
    return emit(op, x, kernel=kernel, stride=stride, padding=padding, **attrs)


def _as_row(emit: Emitter, x: Value) -> Value:
    return emit.reshape(x, (*x.shape[:2], 1, *x.shape[2:]))


def _from_row(emit: Emitter, x: Value) -> Value:
    return emit.reshape(x, (*x.shape[:2], x.shape[3]))
