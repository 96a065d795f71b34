"""Two scales that differ only in `bias_after_scale`, each after a convolution."""

from perfkit.lab.ir.tensor_type import Shapes
from perfkit.lab.models.model import Model
from perfkit.lab.models.small import FEATURE_MAP, SmallModel

INPUTS = {"x": FEATURE_MAP}


def build(shapes: Shapes) -> Model:
    net = SmallModel(shapes)
    y = net.add("scale", "bias_after", net.conv("conv1", "x"), scale=0.5, bias=0.25)
    y = net.conv("conv2", y)
    y = net.add("scale", "bias_before", y, scale=0.5, bias=0.25, bias_after_scale=False)
    return net.model(y)
