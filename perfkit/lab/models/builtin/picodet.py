"""PicoDet-S: an LCNet backbone, an LCPAN neck, four heads, box decoding and multiclass NMS."""

import numpy as np
import torch

from perfkit.errors import PerfkitError
from perfkit.lab.ir.builder import GraphBuilder
from perfkit.lab.ir.tensor_type import Shape, Shapes
from perfkit.lab.models.calibration import CalibratingBuilder, SampledValue
from perfkit.lab.models.model import Model

INPUTS = {"image": (1, 3, 320, 320)}

# (kernel, channels, stride) of each depthwise + pointwise block.
BLOCKS = [(3, 24, 1), (3, 48, 2), (3, 48, 1), (3, 96, 2), (3, 96, 1), (3, 192, 2)]
BLOCKS += [(5, 192, 1)] * 5 + [(5, 384, 2), (5, 384, 1)]
FIRST_SQUEEZE_EXCITE = 11
TAPS = (4, 10, 12)
WIDTH = 96
STRIDES = (8, 16, 32, 64)
CLASSES = 80
BINS = 8
SCORE_THRESHOLD = 0.025
# The share of scores that pass the threshold: about 300 of 170,000, as on a busy photograph.
CANDIDATE_SHARE = 0.0018


def build(shapes: Shapes) -> Model:
    if any(size % 32 for size in shapes["image"][2:]):
        raise PerfkitError("picodet's height and width must be multiples of 32, such as 320")
    net = CalibratingBuilder(seed=1)
    image = net.image("image", shapes["image"], INPUTS["image"])
    levels = _neck(net, _backbone(net, image))
    heads = [_head(net, f"head.{index}", level) for index, level in enumerate(levels)]
    graph = net.graph
    scores = graph.add("concat", "scores", *(scores for scores, _ in heads), axis=2)
    distances = graph.add("concat", "distances", *(distances for _, distances in heads), axis=1)
    boxes = _boxes(graph, distances, [graph.types[level.name].shape[2:] for level in levels])
    attrs = {"score_threshold": SCORE_THRESHOLD, "iou_threshold": 0.6, "top_k": 1000, "keep": 100}
    detections, count, _ = graph.add_node("multiclass_nms", "nms", [boxes, scores], attrs).outputs
    return net.model({"detections": detections, "count": count})


def _finish(net: CalibratingBuilder, conv: SampledValue) -> SampledValue:
    return net.add("hardswish", f"{conv.name}.act", net.batch_norm(f"{conv.name}.bn", conv))


def _separable(
    net: CalibratingBuilder,
    name: str,
    x: SampledValue,
    channels: int,
    kernel: int = 5,
    stride: int = 1,
    squeeze_excite: bool = False,
) -> SampledValue:
    x = _finish(net, net.conv(f"{name}.dw", x, x.channels, kernel, stride, depthwise=True))
    if squeeze_excite:
        pooled = net.add("global_avg_pool2d", f"{name}.se.pool", x)
        reduced = _biased_conv(net, f"{name}.se.reduce", pooled, x.channels // 4)
        reduced = net.add("relu", f"{name}.se.relu", reduced)
        expanded = _biased_conv(net, f"{name}.se.expand", reduced, x.channels)
        gate = net.add("hardsigmoid", f"{name}.se.gate", expanded)
        x = net.add("multiply", f"{name}.se.scale", x, gate)
    return _finish(net, net.conv(f"{name}.pw", x, channels))


def _biased_conv(
    net: CalibratingBuilder, name: str, x: SampledValue, channels: int
) -> SampledValue:
    conv = net.conv(name, x, channels)
    return net.bias(f"{name}.bias", conv, net.rng.uniform(-0.1, 0.1, channels))


def _backbone(net: CalibratingBuilder, image: SampledValue) -> list[SampledValue]:
    x = _finish(net, net.conv("backbone.stem", image, 16, kernel=3, stride=2))
    taps = []
    for index, (kernel, channels, stride) in enumerate(BLOCKS):
        gated = index >= FIRST_SQUEEZE_EXCITE
        x = _separable(net, f"backbone.{index}", x, channels, kernel, stride, gated)
        if index in TAPS:
            taps.append(x)
    return taps


def _neck(net: CalibratingBuilder, taps: list[SampledValue]) -> list[SampledValue]:
    def merge(name: str, first: SampledValue, second: SampledValue) -> SampledValue:
        x = net.add("concat", f"{name}.concat", first, second, axis=1)
        return _separable(net, f"{name}.1", _separable(net, f"{name}.0", x, 2 * WIDTH), WIDTH)

    levels = [_finish(net, net.conv(f"neck.project{i}", tap, WIDTH)) for i, tap in enumerate(taps)]
    coarsest = levels[-1]
    for index in (1, 0):
        larger = net.add("nearest_interp", f"neck.up{index}", levels[index + 1], scale=2)
        levels[index] = merge(f"neck.top_down{index}", larger, levels[index])
    for index in (1, 2):
        smaller = _separable(net, f"neck.down{index}", levels[index - 1], WIDTH, stride=2)
        levels[index] = merge(f"neck.bottom_up{index}", smaller, levels[index])
    first = _separable(net, "neck.top0", coarsest, WIDTH, stride=2)
    second = _separable(net, "neck.top1", levels[-1], WIDTH, stride=2)
    return [*levels, net.add("add", "neck.top", first, second)]


def _head(net: CalibratingBuilder, name: str, x: SampledValue) -> tuple[str, str]:
    """Return one level's scores [batch, classes, points] and distances [batch, points, 4]."""
    x = _separable(net, f"{name}.1", _separable(net, f"{name}.0", x, WIDTH), WIDTH)
    pooled = net.add("global_avg_pool2d", f"{name}.pool", x)
    gate = net.add("sigmoid", f"{name}.gate", _biased_conv(net, f"{name}.attend", pooled, WIDTH))
    gated = _finish(
        net, net.conv(f"{name}.mix", net.add("multiply", f"{name}.gated", x, gate), WIDTH)
    )
    align = _finish(net, net.conv(f"{name}.align.0", x, 1, kernel=5))
    align = net.batch_norm(f"{name}.align.1.bn", net.conv(f"{name}.align.1", align, 1), shift=0)
    align = net.add("sigmoid", f"{name}.align.sigmoid", align)
    logits = _class_logits(net, f"{name}.class", gated, align)
    bins = _biased_conv(net, f"{name}.box", gated, 4 * BINS)

    graph = net.graph
    batch, _, height, width = graph.types[x.name].shape
    y = graph.add("sigmoid", f"{name}.class.sigmoid", logits)
    y = graph.add("multiply", f"{name}.score.product", y, align.name)
    y = graph.add("scale", f"{name}.score.epsilon", y, bias=1e-9, bias_after_scale=True)
    y = graph.add("sqrt", f"{name}.score.sqrt", y)
    scores = graph.add("reshape", f"{name}.score", y, shape=(batch, CLASSES, height * width))
    y = graph.add("transpose", f"{name}.box.transpose", bins.name, perm=(0, 2, 3, 1))
    y = graph.add("reshape", f"{name}.box.bins", y, shape=(-1, BINS))
    y = graph.add("softmax", f"{name}.box.softmax", y)
    steps = graph.weight(f"{name}.box.steps", np.arange(BINS), "float32")
    y = graph.add("matmul", f"{name}.box.expectation", y, steps)
    return scores, graph.add("reshape", f"{name}.distances", y, shape=(batch, height * width, 4))


def _class_logits(net: CalibratingBuilder, name: str, x: SampledValue, align: SampledValue) -> str:
    """Bias the logits so that CANDIDATE_SHARE of the sample's scores pass the threshold."""
    conv = net.conv(name, x, CLASSES)
    centres = conv.sample.mean((0, 2, 3), keepdim=True)
    margins = conv.sample - centres - torch.logit(SCORE_THRESHOLD**2 / align.sample, eps=1e-9)
    bias = -centres.numpy() - np.quantile(margins.numpy(), 1 - CANDIDATE_SHARE)
    return net.bias(f"{name}.bias", conv, bias).name


def _boxes(graph: GraphBuilder, distances: str, grids: list[Shape]) -> str:
    """Decode corners in pixels from the distances, in cells, to each side of a cell's centre."""
    cells = [
        (x, y, s) for (h, w), s in zip(grids, STRIDES, strict=True) for y, x in np.ndindex(h, w)
    ]
    table = np.array(cells, np.float32)
    centres = graph.weight("decode.centres", table[:, :2] + 0.5)
    strides = graph.weight("decode.strides", table[:, 2:])
    attrs = {"sections": (2, 2), "axis": 2}
    before, after = graph.add_node("split", "decode.split", [distances], attrs).outputs
    before = graph.add("scale", "decode.negate", before, scale=-1.0)
    top_left = graph.add("add", "decode.top_left", before, centres)
    bottom_right = graph.add("add", "decode.bottom_right", after, centres)
    corners = graph.add("concat", "decode.corners", top_left, bottom_right, axis=2)
    return graph.add("multiply", "boxes", corners, strides)
