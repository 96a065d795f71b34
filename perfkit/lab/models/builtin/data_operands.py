"""A lone reshape, of [5,5,5,5] to [5,125]."""

from perfkit.lab.ir.tensor_type import Shapes
from perfkit.lab.models.model import Model
from perfkit.lab.models.small import SmallModel

INPUTS = {"x": (5, 5, 5, 5)}


def build(shapes: Shapes) -> Model:
    net = SmallModel(shapes)
    return net.model(net.add("reshape", "reshape", "x", shape=(shapes["x"][0], -1)))
