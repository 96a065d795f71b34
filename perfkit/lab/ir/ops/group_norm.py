"""Group normalization. With a group to a channel it is instance normalization."""

from pydantic import NonNegativeFloat, PositiveInt

from perfkit.lab.ir.inference import require_float, require_same_dtype, require_shape
from perfkit.lab.ir.spec import op, require
from perfkit.lab.ir.tensor_type import TensorType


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
