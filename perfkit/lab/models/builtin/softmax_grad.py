"""A softmax and its gradient."""

from perfkit.lab.ir.tensor_type import Shapes
from perfkit.lab.models.model import Model
from perfkit.lab.models.small import SmallModel

INPUTS = {"x": (256, 512), "out_grad": (256, 512)}


def build(shapes: Shapes) -> Model:
    net = SmallModel(shapes)
    out = net.add("softmax", "softmax", "x")
    return net.model(net.add("softmax_grad", "x_grad", out, "out_grad"))
