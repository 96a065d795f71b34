"""Batch, layer and group normalization, for inference."""

from pydantic import NonNegativeFloat, PositiveInt

from perfkit.lab.ir.attributes import DataFormat
from perfkit.lab.ir.inference import checked_axis, require_float, require_same_dtype, require_shape
from perfkit.lab.ir.spec import op, require
from perfkit.lab.ir.tensor_type import TensorType


@op(
    "batch_norm",
    roles={"weight": "weight", "bias": "weight", "mean": "weight", "variance": "weight"},
    why_fp32="its statistics need fp32",
)
def batch_norm(
    x: TensorType,
    weight: TensorType,
    bias: TensorType,
    mean: TensorType,
    variance: TensorType,
    *,
    epsilon: NonNegativeFloat = 1e-5,
    data_format: DataFormat = "NCHW",
) -> TensorType:
    """Channels lie on axis 1 for NCHW and on the last axis for NHWC, whatever the rank."""
    require_float(x)
    require(x.rank >= 2, f"takes at least 2 dimensions, not {x}")
    require_same_dtype(x, weight, bias, mean, variance)
    channels = x.shape[1 if data_format == "NCHW" else -1]
    per_channel = {"weight": weight, "bias": bias, "mean": mean, "variance": variance}
    for name, operand in per_channel.items():
        require_shape(name, operand, (channels,))
    return x


@op("layer_norm", roles={"weight": "weight", "bias": "weight"}, bf16="listed")
def layer_norm(
    x: TensorType,
    weight: TensorType | None = None,
    bias: TensorType | None = None,
    *,
    axis: int = -1,
    epsilon: NonNegativeFloat = 1e-5,
) -> TensorType:
    """It normalizes over `axis` and every axis after it."""
    require_float(x)
    require_same_dtype(x, weight, bias)
    normalized = x.shape[checked_axis(axis, x.rank) :]
    require_shape("weight", weight, normalized)
    require_shape("bias", bias, normalized)
    return x


@op("group_norm", roles={"weight": "weight", "bias": "weight"}, bf16="wide")
def group_norm(
    x: TensorType,
    weight: TensorType | None = None,
    bias: TensorType | None = None,
    *,
    groups: PositiveInt,
    epsilon: NonNegativeFloat = 1e-5,
) -> TensorType:
    require_float(x)
    require_same_dtype(x, weight, bias)
    require(x.rank >= 2 and x.shape[1] % groups == 0, f"cannot split {x} into {groups} groups")
    require_shape("weight", weight, x.shape[1:2])
    require_shape("bias", bias, x.shape[1:2])
    return x
