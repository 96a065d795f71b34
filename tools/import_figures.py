"""Measures imported pretrained models: python -m tools.import_figures [errors] [time].

Run `python -m tools.fetch_test_models` first.
"""

import statistics
import subprocess
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import onnxruntime
import torch

from perfkit.cpu import this_cpu
from perfkit.lab.ir.graph import Array
from perfkit.lab.models.loader import load_model
from perfkit.lab.models.model import Model
from perfkit.lab.passes.pipeline import apply_variant
from perfkit.lab.passes.variant import parse_variant
from perfkit.lab.runtime.executable import Executable
from perfkit.shipped.accuracy import relative_error
from tools.fetch_test_models import MINILM, PICODET, RESNET_WEIGHTS

Outputs = Mapping[str, Array]

_TIME_IMPORT = """
import sys, time
start = time.perf_counter()
import torch
torch.set_num_threads(1)
loaded = time.perf_counter()
from perfkit.lab.models.loader import load_model
from perfkit.lab.passes.pipeline import apply_variant
from perfkit.lab.passes.variant import BF16
from perfkit.lab.runtime.executable import Executable
Executable(apply_variant(load_model(sys.argv[1]).graph, BF16))
print(loaded - start, time.perf_counter() - loaded)
"""


def resnet50() -> tuple[torch.nn.Module, dict[str, torch.Tensor]]:
    from transformers import ResNetForImageClassification

    module = ResNetForImageClassification.from_pretrained(RESNET_WEIGHTS.parent)
    return module, {"pixel_values": torch.randn(1, 3, 224, 224)}


def picodet_and_reference() -> tuple[Model, Outputs]:
    return _with_onnxruntime(PICODET, load_model(PICODET))


def minilm_and_reference() -> tuple[Model, Outputs]:
    return _with_onnxruntime(MINILM, load_model(MINILM, {"input_ids": (1, 128)}))


def resnet50_and_reference() -> tuple[Model, Outputs]:
    model = load_model("tools.import_figures:resnet50")
    with torch.inference_mode():
        logits = resnet50()[0](torch.from_numpy(model.inputs["pixel_values"])).logits
    return model, {"logits": logits.numpy()}


def error_of(model: Model, variant: str, reference: Outputs) -> float:
    """The worst output's relative L2 error; NaN if any is."""
    outputs = Executable(apply_variant(model.graph, parse_variant(variant))).run(model.inputs)
    return float(np.max([relative_error(outputs[name], reference[name]) for name in reference]))


def _with_onnxruntime(path: Path, model: Model) -> tuple[Model, Outputs]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    names = [output.name for output in session.get_outputs()]
    return model, dict(zip(names, session.run(names, dict(model.inputs)), strict=True))


def errors() -> None:
    for load in (picodet_and_reference, minilm_and_reference, resnet50_and_reference):
        model, reference = load()
        found = (f"{v} {error_of(model, v, reference):.1e}" for v in ("fp32", "bf16", "bf16-wide"))
        print(load.__name__.partition("_")[0], f"({len(model.graph.nodes)} nodes):", *found)


def import_time() -> None:
    command = [sys.executable, "-c", _TIME_IMPORT, str(PICODET)]
    runs = [map(float, subprocess.check_output(command).split()) for _ in range(5)]
    loading, importing = map(statistics.median, zip(*runs, strict=True))
    print(
        f"PicoDet is imported and built in {importing:.2f} s, "
        f"{importing / loading:.2f} of the {loading:.2f} s that torch takes to load"
    )


FIGURES: dict[str, Callable[[], None]] = {"errors": errors, "time": import_time}

if __name__ == "__main__":
    torch.set_num_threads(1)
    print(this_cpu())
    for figure in sys.argv[1:] or FIGURES:
        FIGURES[figure]()
