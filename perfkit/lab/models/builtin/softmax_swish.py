"""A convolution with a swish, then one with a softmax."""

from perfkit.lab.ir.tensor_type import Shapes
from perfkit.lab.models.model import Model
from perfkit.lab.models.small import FEATURE_MAP, SmallModel

INPUTS = {"x": FEATURE_MAP}


def build(shapes: Shapes) -> Model:
    net = SmallModel(shapes)
    y = net.add("swish", "swish", net.conv("conv1", "x"))
    return net.model(net.add("softmax", "softmax", net.conv("conv2", y), axis=1))
