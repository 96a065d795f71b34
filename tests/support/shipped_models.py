"""Small models as files, for the engines that load them as they are."""

import numpy as np
import onnx

from tests.support.onnx_models import onnx_model

POINTS, CLASSES = 64, 3
_DETECTOR = """g (float[1, 3, 8, 8] image{inputs}) => (float[N, 4] found, int64[N, 3] picked) {{
    features = Conv(image, w)
    flat = Reshape(features, shape)
    sides, logits = Split<axis = 1>(flat, sections)
    sizes = Abs(sides)
    boxes = Transpose<perm = [0, 2, 1]>(sizes)
    odds = Sigmoid(logits)
    scores = Add(odds, bias)
    picked = NonMaxSuppression<center_point_box = {centres}>(boxes, scores, most, iou, least)
    points = Gather<axis = 1>(picked, two)
    rows = Squeeze(boxes, zero)
    found = Gather(rows, points)
}}"""


def classifier(path, width=16, seed=0, **saving):
    rng = np.random.default_rng(seed)
    text = """g (float[batch, 32] x) => (float[batch, 10] y) {
        hidden = MatMul(x, a)
        active = Relu(hidden)
        y = MatMul(active, b)
    }"""
    model = onnx_model(text, a=rng.normal(size=(32, width)), b=rng.normal(size=(width, 10)))
    onnx.save(model, path, **saving)
    return path


def detector(path, *, bias=0.0, most=5, centres=0, limits_as_inputs=False):
    """`bias` is added to each score, so 1 floods its NMS."""
    weight = np.random.default_rng(0).normal(size=(4 + CLASSES, 3, 1, 1))
    constants = {"w": weight, "shape": [1, -1, POINTS], "sections": [4, CLASSES], "bias": bias}
    constants |= {"two": 2, "zero": [0]}
    inputs = ", int64[1] most, float[1] iou, float[1] least" * limits_as_inputs
    if not limits_as_inputs:
        constants |= {"most": [most], "iou": [0.3], "least": [0.8]}
    onnx.save(onnx_model(_DETECTOR.format(inputs=inputs, centres=centres), **constants), path)
    return path


def scores_of(image, bias=0.0):
    """What the detector's scores are, by plain numpy."""
    weight = np.random.default_rng(0).normal(size=(4 + CLASSES, 3))
    return 1 / (1 + np.exp(-weight[4:] @ image.reshape(3, POINTS))) + bias


def image_file(path, seed=0):
    image = np.random.default_rng(seed).normal(size=(1, 3, 8, 8)).astype(np.float32)
    np.save(path, image)
    return image
