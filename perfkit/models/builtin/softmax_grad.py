"""A softmax and its gradient."""

from perfkit.ir.tensor_type import Shapes
from perfkit.models.model import Model
from perfkit.models.small import SmallModel

INPUTS = {"x": (256, 512), "out_grad": (256, 512)}


def build(shapes: Shapes) -> Model:
    net = SmallModel(shapes)
    out = net.add("softmax", "softmax", "x")
    return net.model(net.add("softmax_grad", "x_grad", out, "out_grad"))
