"""Times real models as perfkit runs them as they are, beside a plain script for each.

`python -m tools.shipped_figures` needs `make engines` and `python -m tools.fetch_test_models`.
"""

import statistics
import sys
import tempfile
import time
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from perfkit.lab.models.loader import load_model
from perfkit.shipped.choice import engine_for
from perfkit.shipped.engines import Settings, onnxruntime, openvino, paddle
from perfkit.shipped.libraries import captured_output
from perfkit.shipped.model import ShippedModel
from perfkit.stats.alternation import alternate
from perfkit.stats.paired import ratio_estimate
from tools.fetch_test_models import MINILM_INT8, OCR_DETECTOR, OCR_RECOGNISER
from tools.real_detector import draw_page, with_nms
from tools.torch_network import input_tensors, torch_network

RESNET18 = "tools.shipped_figures:resnet18"
ROUNDS = 41


def resnet18():
    model = load_model("resnet18")
    return torch_network(model.graph), input_tensors(model.graph, model.inputs)


def on_paddle(spec, inputs):
    config = paddle.library().inference.Config(spec, str(Path(spec).with_suffix(".pdiparams")))
    config.disable_gpu()
    config.enable_mkldnn()
    config.set_cpu_math_library_num_threads(1)
    predictor = paddle.library().inference.create_predictor(config)
    for name, array in inputs.items():
        predictor.get_input_handle(name).copy_from_cpu(array)
    predictor.run()
    names = predictor.get_output_names()
    return predictor.run, [predictor.get_output_handle(name).copy_to_cpu() for name in names]


def on_onnxruntime(spec, inputs):
    options = onnxruntime.library().SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.library().InferenceSession(spec, options)
    return lambda: session.run(None, inputs), session.run(None, inputs)


def on_openvino(spec, inputs):
    settings = {"INFERENCE_PRECISION_HINT": "f32", **openvino.on_threads(1)}
    compiled = openvino.library().compile_model(spec, "CPU", settings)
    return lambda: compiled(inputs), list(compiled(inputs).values())


def on_torch(spec, inputs, prepare=lambda module: module):
    module, examples = resnet18()
    infer = torch.no_grad()(lambda prepared=prepare(module): prepared(*examples))  # noqa: B008
    return infer, [each.numpy() for each in infer()]


PLAIN_SCRIPTS = {
    "paddle": on_paddle,
    "onnxruntime": on_onnxruntime,
    "openvino": on_openvino,
    "torch": on_torch,
    "inductor": lambda spec, inputs: on_torch(spec, inputs, torch.compile),
}


def cpu_seconds(call):
    """On one thread this is the call's time, less what other processes took from it."""
    start = time.process_time()
    call()
    return time.process_time() - start


def compare(title, spec, engine, shapes=None, files=()):
    model = ShippedModel(str(spec), engine_for(str(spec), engine), shapes, files)
    session = model.load(Settings())
    ours = list(session.run(model.inputs).values())
    with captured_output():
        plain, theirs = PLAIN_SCRIPTS[engine](str(spec), dict(model.inputs))
    same = all(np.array_equal(*pair) for pair in zip(ours, theirs, strict=True))
    samplers = [partial(cpu_seconds, call) for call in (plain, session.bind(model.inputs))]
    seconds = list(zip(*islice(alternate(samplers), 1, 1 + ROUNDS), strict=True))
    estimate = ratio_estimate(*seconds)
    low, high = estimate.interval
    print(
        f"| {title} | `{engine}` | {statistics.median(seconds[1]) * 1000:.1f} "
        f"| {estimate.ratio:.2f} ({low:.2f}–{high:.2f}) | {'the same' if same else 'DIFFERENT'} |",
        flush=True,
    )
    return same


def main() -> None:
    torch.set_num_threads(1)
    print("| Model | Engine | ms | ÷ a plain script | Outputs |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        detector, page = with_nms(Path(folder, "picodet.onnx")), draw_page(Path(folder, "page.png"))
        cases = [
            ("PP-OCRv4 detector", OCR_DETECTOR, "paddle", {"x": (1, 3, 640, 480)}, [page]),
            ("PP-OCRv4 recogniser", OCR_RECOGNISER, "paddle", {"x": (1, 3, 48, 320)}),
        ]
        for engine in ("onnxruntime", "openvino"):
            cases.append(("PicoDet with NMS", detector, engine, None, [page]))
            cases.append(("MiniLM in int8", MINILM_INT8, engine, {"input_ids": (1, 128)}))
        cases += [("ResNet-18", RESNET18, engine) for engine in ("torch", "inductor")]
        agreeing = [compare(*case) for case in cases]
    sys.exit(not all(agreeing))


if __name__ == "__main__":
    main()
