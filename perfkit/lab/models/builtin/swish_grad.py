"""The gradient of a swish with a beta."""

from perfkit.lab.ir.tensor_type import Shapes
from perfkit.lab.models.model import Model
from perfkit.lab.models.small import SmallModel

INPUTS = {"x": (256, 512), "out_grad": (256, 512)}


def build(shapes: Shapes) -> Model:
    net = SmallModel(shapes)
    return net.model(net.add("swish_grad", "x_grad", "x", "out_grad", beta=1.5))
