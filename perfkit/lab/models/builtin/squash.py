"""A chain of bf16 ops, in which one value is read twice."""

from perfkit.lab.ir.tensor_type import Shapes
from perfkit.lab.models.model import Model
from perfkit.lab.models.small import FEATURE_MAP, SmallModel

INPUTS = {"x": FEATURE_MAP}


def build(shapes: Shapes) -> Model:
    net = SmallModel(shapes)
    y = net.conv("conv2", net.conv("conv1", "x"))
    y = net.add("multiply", "multiply", y, net.add("sigmoid", "sigmoid", y))
    return net.model(net.conv("conv3", y))
