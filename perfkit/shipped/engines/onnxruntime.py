"""An ONNX file on onnxruntime's CPU provider."""

import json
import re
import tempfile
from collections import defaultdict
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any

from perfkit.shipped import onnx_file
from perfkit.shipped.arrays import Array, Arrays, Shapes
from perfkit.shipped.engines import (
    ABLATE_REMEDY,
    RUN_REMEDY,
    Engine,
    Kernel,
    Session,
    Settings,
    precision_of,
)
from perfkit.shipped.libraries import calling, import_extra
from perfkit.shipped.outline import Outline

_LEVEL = "graph_optimization_level"
_INFO, _ERRORS = 1, 3
# The log names only the transformer that applies these, but each can be turned off by itself.
_REWRITE_RULES = """
    EliminateIdentity EliminateSlice UnsqueezeElimination EliminateDropout ExpandElimination
    CastElimination CastChainElimination PreShapeNodeElimination NoopElimination DivMulFusion
    FuseReluClip GemmSumFusion GemmTransposeFusion NotWhereFusion ConvAddFusion ConvMulFusion
    ConvBNFusion Pad_Fusion MatMul_BatchNormalization_Fusion LabelEncoderFusion ClipQuantRewrite
    ReluQuantRewrite
""".split()  # noqa: SIM905
_CONVERTING_OPS = ("QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear")
# These take fp32, and round it to integers before they multiply.
_QUANTIZING_OPS = ("DynamicQuantizeMatMul", "DynamicQuantizeLSTM")


@cache
def library() -> ModuleType:
    return import_extra("onnxruntime", "onnxruntime")


def _create(model: Path | bytes, settings: Settings, **attributes: Any) -> Any:
    options = library().SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = settings.threads, _ERRORS
    for name, value in attributes.items():
        setattr(options, name, value)
    entries = dict(settings.options)
    level = entries.pop(_LEVEL, "ORT_ENABLE_ALL")
    level = level if settings.optimized else "ORT_DISABLE_ALL"
    setattr(options, _LEVEL, getattr(library().GraphOptimizationLevel, level.upper()))
    if isinstance(model, Path) and settings.exposed:
        entries["session.model_external_initializers_file_folder_path"] = str(
            model.parent.resolve()
        )
        model = onnx_file.with_outputs(model.read_bytes(), settings.exposed)
    for key, text in entries.items():
        options.add_session_config_entry(key, text)
    return library().InferenceSession(
        model if isinstance(model, bytes) else str(model),
        options,
        providers=["CPUExecutionProvider"],
        disabled_optimizers=set(settings.without_passes),
    )


class OnnxruntimeSession(Session):
    def __init__(self, path: Path, settings: Settings) -> None:
        self._path, self._settings = path, settings
        with calling("onnxruntime", "load the model"):
            self._session = _create(path, settings)

    def bind(self, inputs: Arrays) -> Callable[[], object]:
        return partial(self._session.run, None, dict(inputs))

    def run(self, inputs: Arrays) -> dict[str, Array]:
        with calling("onnxruntime", "run the model", RUN_REMEDY):
            results = self._session.run(None, dict(inputs))
        names = (output.name for output in self._session.get_outputs())
        # A sequence or a map, as classical models give, is no tensor to compare.
        return {n: each for n, each in zip(names, results, strict=True) if hasattr(each, "dtype")}

    def kernels(self, inputs: Arrays, runs: int) -> list[Kernel]:
        with tempfile.TemporaryDirectory() as folder, calling("onnxruntime", "profile the model"):
            profiling = {"enable_profiling": True, "profile_file_prefix": f"{folder}/profile"}
            session = _create(self._path, self._settings, **profiling)
            for _ in range(1 + runs):
                session.run(None, dict(inputs))
            events = json.loads(Path(session.end_profiling()).read_bytes())
        starts = [event["ts"] for event in events if event["name"] == "model_run"]
        facts: dict[tuple[str, str], Any] = {}
        seconds: dict[tuple[str, str], list[float]] = defaultdict(lambda: [0.0] * runs)
        for event in events:
            if event["name"].endswith("_kernel_time") and event["ts"] >= starts[1]:
                key = event["name"].removesuffix("_kernel_time"), event["args"]["node_index"]
                facts[key] = event["args"]
                seconds[key][sum(event["ts"] >= at for at in starts) - 2] += event["dur"] / 1e6
        return [_kernel(key[0], each, seconds[key]) for key, each in facts.items()]


def _kernel(name: str, facts: Any, seconds: list[float]) -> Kernel:
    op = facts["op_name"]
    given, made = (
        precision_of(*(dtype for each in facts.get(f"{end}_type_shape", ()) for dtype in each))
        for end in ("input", "output")
    )
    converts = op in _CONVERTING_OPS or (op == "Cast" and bool(given and made) and given != made)
    precision = "int8" if op in _QUANTIZING_OPS else given
    implementation = f"{op} NCHWc" if name.endswith("_nchwc") else op
    return Kernel(name, op, implementation, precision, seconds, converts)


class OnnxruntimeEngine(Engine):
    name = "onnxruntime"
    formats = ("onnx",)
    remedy = ABLATE_REMEDY
    list_ops = ("SequenceConstruct", "SequenceInsert", "SplitToSequence")

    @property
    def version(self) -> str:
        return str(library().__version__)

    @property
    def lacks_bf16(self) -> str | None:
        return "onnxruntime has no bf16 on the CPU"

    def outline(self, spec: str, shapes: Shapes) -> Outline:
        return onnx_file.read_outline(spec)

    def load(self, spec: str, settings: Settings) -> Session:
        return OnnxruntimeSession(Path(spec).expanduser(), settings)

    def passes(self, spec: str, settings: Settings) -> list[str]:
        with calling("onnxruntime", "list its optimisers") as read:
            _create(onnx_file.smallest_model(), settings, log_severity_level=_INFO)
            logged = list(dict.fromkeys(re.findall(r"GraphTransformer (\S+) modified", read())))
        # A search blames the last pass that a fault needs, so the rules follow their transformer.
        appliers = [name for name in logged if name.endswith("RuleBasedTransformer")]
        return [*appliers, *_REWRITE_RULES, *(name for name in logged if name not in appliers)]


ENGINE = OnnxruntimeEngine()
