"""A relu, which could be bf16, between two ops that stay in fp32."""

from perfkit.lab.ir.tensor_type import Shapes
from perfkit.lab.models.model import Model
from perfkit.lab.models.small import FEATURE_MAP, SmallModel

INPUTS = {"x": FEATURE_MAP}


def build(shapes: Shapes) -> Model:
    net = SmallModel(shapes)
    y = net.add("relu", "relu", net.add("hardswish", "before", "x"))
    return net.model(net.add("hardswish", "after", y))
