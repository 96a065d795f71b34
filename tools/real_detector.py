"""The pretrained PicoDet as a whole detector, and a page for it to read.

Its file ends before the boxes are decoded, so this adds the decoding and an NMS.
"""

import math
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from PIL import Image, ImageDraw

from tools.fetch_test_models import PICODET

HEIGHT, WIDTH = 800, 608
SCORE_THRESHOLD, IOU_THRESHOLD, BOXES_A_CLASS = 0.025, 0.6, 1000
_STRIDES, _BINS = (8, 16, 32, 64), 8


def with_nms(path: Path, *, score_bias: float = 0.0) -> Path:
    """Write the detector. It gives `boxes`, `scores` and `labels`, with a row for each box kept."""
    model = onnx.load(PICODET)
    graph = model.graph

    def constant(values, dtype=np.float32) -> str:
        name = f"nms.constant{len(graph.initializer)}"
        graph.initializer.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def add(op: str, name: str, *inputs: str, **attrs) -> str:
        graph.node.append(helper.make_node(op, inputs, [name], name, **attrs))
        return name

    heads = [output.name for output in graph.output]
    centres, strides = _anchors()
    bins = add("Concat", "bins", *heads[4:], axis=1)
    bins = add("Reshape", "sides", bins, constant([1, -1, 4, _BINS], np.int64))
    reach = add("MatMul", "reach", add("Softmax", "odds", bins, axis=-1), constant(range(_BINS)))
    offsets = add("Mul", "offsets", reach, constant(strides * [-1, -1, 1, 1]))
    boxes = add("Add", "all_boxes", offsets, constant(np.tile(centres, 2)))
    scores = add("Concat", "levels", *heads[:4], axis=1)
    scores = add("Add", "biased", scores, constant(score_bias))
    scores = add("Transpose", "all_scores", scores, perm=[0, 2, 1])
    limits = constant([BOXES_A_CLASS], np.int64), constant([IOU_THRESHOLD])
    kept = add("NonMaxSuppression", "nms", boxes, scores, *limits, constant([SCORE_THRESHOLD]))
    where = add("Gather", "where", kept, constant([0, 2], np.int64), axis=1)
    add("GatherND", "boxes", boxes, where)
    add("GatherND", "scores", scores, kept)
    add("Gather", "labels", kept, constant(1, np.int64), axis=1)
    graph.ClearField("output")
    graph.output.extend(
        [
            helper.make_tensor_value_info("boxes", TensorProto.FLOAT, ["kept", 4]),
            helper.make_tensor_value_info("scores", TensorProto.FLOAT, ["kept"]),
            helper.make_tensor_value_info("labels", TensorProto.INT64, ["kept"]),
        ]
    )
    onnx.save(model, path)
    return path


def draw_page(path: Path, seed: int = 0) -> Path:
    """Draw a title, and two columns of paragraphs and figures."""
    rng, page = np.random.default_rng(seed), Image.new("RGB", (WIDTH, HEIGHT), "white")
    pen = ImageDraw.Draw(page)

    def words(count: int) -> str:
        return " ".join("".join(rng.choice(list("etaoinshrdlu"), 5)) for _ in range(count))

    pen.text((120, 40), words(5).title(), "black", font_size=24)
    for left in (40, 320):
        for top in range(110, HEIGHT - 140, 160):
            if rng.random() < 0.25:
                pen.ellipse((left + 30, top, left + 210, top + 130), "steelblue", "black")
            else:
                pen.text((left, top), "\n".join(words(8) for _ in range(9)), "black", font_size=11)
    page.save(path)
    return path


def _anchors() -> tuple[np.ndarray, np.ndarray]:
    """Return each point's centre as (x, y), and its stride."""
    points = [
        ((x + 0.5) * stride, (y + 0.5) * stride, stride)
        for stride in _STRIDES
        for y in range(math.ceil(HEIGHT / stride))
        for x in range(math.ceil(WIDTH / stride))
    ]
    return np.array(points)[:, :2], np.array(points)[:, 2:]
