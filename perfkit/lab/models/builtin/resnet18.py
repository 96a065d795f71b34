"""ResNet-18, for 1,000 classes."""

from perfkit.lab.ir.tensor_type import Shapes
from perfkit.lab.models.calibration import CalibratingBuilder, SampledValue, random_weight
from perfkit.lab.models.model import Model

INPUTS = {"image": (1, 3, 224, 224)}

WIDTHS = (64, 128, 256, 512)
CLASSES = 1000


def build(shapes: Shapes) -> Model:
    net = CalibratingBuilder(seed=2)
    image = net.image("image", shapes["image"], INPUTS["image"])
    x = net.conv("conv1", image, WIDTHS[0], kernel=7, stride=2)
    x = net.add("relu", "relu", net.batch_norm("bn1", x, shift=0.5))
    x = net.add("max_pool2d", "maxpool", x, kernel=3, stride=2, padding=1)
    for stage, width in enumerate(WIDTHS, start=1):
        x = _block(net, f"layer{stage}.0", x, width, stride=1 if stage == 1 else 2)
        x = _block(net, f"layer{stage}.1", x, width, stride=1)
    graph = net.graph
    y = graph.add("global_avg_pool2d", "avgpool", x.name)
    y = graph.add("reshape", "flatten", y, shape=(-1, WIDTHS[-1]))
    weight = graph.weight("fc.weight", random_weight((CLASSES, WIDTHS[-1]), net.rng))
    bias = graph.weight("fc.bias", net.rng.uniform(-0.1, 0.1, CLASSES), "float32")
    return net.model({"logits": graph.add("linear", "fc", y, weight, bias)})


def _block(
    net: CalibratingBuilder, name: str, x: SampledValue, width: int, stride: int
) -> SampledValue:
    y = net.batch_norm(f"{name}.bn1", net.conv(f"{name}.conv1", x, width, 3, stride), shift=0.5)
    y = net.add("relu", f"{name}.relu1", y)
    y = net.batch_norm(f"{name}.bn2", net.conv(f"{name}.conv2", y, width, 3), shift=0)
    if stride != 1:
        x = net.conv(f"{name}.downsample", x, width, 1, stride)
        x = net.batch_norm(f"{name}.downsample.bn", x, shift=0.5)
    return net.add("relu", f"{name}.relu2", net.add("add", f"{name}.add", y, x))
