"""All four elementwise ops after an NHWC convolution, broadcasting on either side."""

from perfkit.lab.ir.tensor_type import Shapes
from perfkit.lab.models.model import Model
from perfkit.lab.models.small import CHANNELS, SmallModel

INPUTS = {"x": (1, 56, 56, CHANNELS)}


def build(shapes: Shapes) -> Model:
    net = SmallModel(shapes)
    y = net.conv("conv1", "x", "NHWC")
    # The pool is a second reader of the convolution, so nothing after it can be folded in.
    y = net.add(
        "multiply", "multiply", net.add("global_avg_pool2d", "pool", y, data_format="NHWC"), y
    )
    y = net.add("add", "add", y, net.positive_weight("shift", 1, 1, 1, CHANNELS))
    y = net.add("subtract", "subtract", net.positive_weight("level", CHANNELS), y)
    y = net.add("divide", "divide", y, net.positive_weight("spread", 1, 1, 1, CHANNELS))
    return net.model(net.conv("conv2", y, "NHWC"))
