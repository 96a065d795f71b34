"""Casts to bf16 and back between two convolutions, and one to float64 after them."""

from perfkit.lab.ir.tensor_type import Shapes
from perfkit.lab.models.model import Model
from perfkit.lab.models.small import FEATURE_MAP, SmallModel

INPUTS = {"x": FEATURE_MAP}


def build(shapes: Shapes) -> Model:
    net = SmallModel(shapes)
    y = net.add("cast", "to_bf16", net.conv("conv1", "x"), dtype="bfloat16")
    y = net.conv("conv2", net.add("cast", "to_fp32", y, dtype="float32"))
    return net.model(net.add("cast", "to_float64", y, dtype="float64"))
