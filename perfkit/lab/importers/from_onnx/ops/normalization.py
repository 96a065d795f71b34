"""Normalization, for inference. torch keeps every statistic in fp32, as `stash_type` asks."""

import numpy as np

from perfkit.lab.importers.building import compound
from perfkit.lab.importers.building.emitter import Emitter
from perfkit.lab.importers.building.value import Value
from perfkit.lab.importers.from_onnx.ops.reductions import reduction
from perfkit.lab.importers.from_onnx.registry import OnnxEmitter, onnx_op
from perfkit.lab.ir.inference import checked_axis
from perfkit.lab.ir.spec import require


@onnx_op("BatchNormalization")
def batch_normalization(
    emit: Emitter,
    x: Value,
    *statistics: Value,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
) -> Value:
    require(not training_mode, "training mode is not supported; export the model for inference")
    # A vector is a batch of one channel.
    batch = emit.reshape(x, (*x.shape, 1)) if x.rank == 1 else x
    y = emit("batch_norm", batch, *(emit.cast(s, x.dtype) for s in statistics), epsilon=epsilon)
    return emit.reshape(y, x.shape)


@onnx_op("LayerNormalization")
def layer_normalization(
    emit: OnnxEmitter,
    x: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> list[Value]:
    axes = range(checked_axis(axis, x.rank), x.rank)
    if all(not operand or operand.shape == x.shape[axis:] for operand in (weight, bias)):
        y = emit("layer_norm", x, weight, bias, axis=axis, epsilon=epsilon)
    else:
        y = emit("multiply", emit("layer_norm", x, axis=axis, epsilon=epsilon), weight)
        y = emit("add", y, bias) if bias else y
    if emit.output_count == 1:
        return [y]
    x = emit.cast(x, "float32")
    mean = compound.reduce(emit, "reduce_mean", x, axes, True)
    centred = emit("subtract", x, mean)
    variance = compound.reduce(emit, "reduce_mean", emit("multiply", centred, centred), axes, True)
    return [y, mean, emit("rsqrt", emit("add", variance, epsilon))]


@onnx_op("InstanceNormalization")
def instance_normalization(
    emit: Emitter, x: Value, weight: Value, bias: Value, *, epsilon: float = 1e-5
) -> Value:
    return emit("group_norm", x, weight, bias, groups=x.shape[1], epsilon=epsilon)


@onnx_op("GroupNormalization")
def group_normalization(
    emit: OnnxEmitter,
    x: Value,
    *affine: Value,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Value:
    if emit.opset < 21:  # The weight and the bias had one number for each group.
        group_of_channel = emit.constant(np.arange(x.shape[1]) // (x.shape[1] // num_groups))
        affine = tuple(emit("gather", operand, group_of_channel) for operand in affine)
    return emit("group_norm", x, *affine, groups=num_groups, epsilon=epsilon)


@onnx_op("LpNormalization")
def lp_normalization(emit: Emitter, x: Value, *, axis: int = -1, p: int = 2) -> Value:
    norm = reduction(f"ReduceL{p}", emit, x, axes=[axis])
    return emit("where", emit("equal", norm, 0), 0, emit("divide", x, norm))


@onnx_op("LRN")
def lrn(
    emit: Emitter, x: Value, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1
) -> Value:
    dtype = x.dtype
    x = emit.cast(x, "float32") if dtype == "float16" else x  # Its squares would overflow.
    squares = emit.reshape(emit("multiply", x, x), (x.shape[0], 1, x.shape[1], -1))
    window = {"kernel": (size, 1), "stride": 1, "padding": ((size - 1) // 2, 0, size // 2, 0)}
    means = emit.reshape(emit("avg_pool2d", squares, count_include_pad=True, **window), x.shape)
    divisor = emit("pow", emit("scale", means, scale=alpha, bias=bias), beta)
    return emit.cast(emit("divide", x, divisor), dtype)
