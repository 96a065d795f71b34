"""An ONNX file or OpenVINO's own IR, on OpenVINO's CPU plugin."""

import sys
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any

from perfkit.shipped import onnx_file
from perfkit.shipped.arrays import UNNAMED, Array, Arrays, InputType, Shapes
from perfkit.shipped.engines import Engine, Kernel, Session, Settings, precision_of
from perfkit.shipped.libraries import calling, import_extra
from perfkit.shipped.outline import Op, Outline
from perfkit.shipped.sources import format_of, model_file, weights_file

_IDLE_LAYERS = ("Const", "Input", "Output")
CONVERTING_LAYERS = ("Convert", "Reorder")
_UNOPTIMIZED = {
    "EXECUTION_MODE_HINT": "ACCURACY",
    "SNIPPETS_MODE": "DISABLE",
    "DYNAMIC_QUANTIZATION_GROUP_SIZE": "0",
}


@cache
def library() -> ModuleType:
    # OpenVINO reports its use on import, unless its telemetry package fails to load.
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    return import_extra("openvino", "openvino")


@cache
def core() -> Any:
    return library().Core()


def on_threads(threads: int) -> dict[str, Any]:
    # Pinning would outlast an inference, and tie every other engine to one core.
    return {"INFERENCE_NUM_THREADS": threads, "ENABLE_CPU_PINNING": False}


def running_layers(compiled: Any) -> list[tuple[Any, dict[str, str]]]:
    """List each layer that runs in an inference, with OpenVINO's runtime information on it."""
    layers = []
    varying: set[str] = set()
    for op in compiled.get_runtime_model().get_ordered_ops():
        facts = {name: value.astype(str) for name, value in op.get_rt_info().items()}
        sources = (source.get_node().get_friendly_name() for source in op.input_values())
        if facts["layerType"] == "Input" or not varying.isdisjoint(sources):
            varying.add(op.get_friendly_name())
            if facts["layerType"] not in _IDLE_LAYERS:
                layers.append((op, facts))
    return layers


class _Model:
    """A model that was read. A value is named by its op's position, as names may be generated."""

    def __init__(self, path: Path) -> None:
        with calling("OpenVINO", "read the model", "check that its files are whole"):
            self.model = core().read_model(str(path))
        self.inputs = [_name(port, f"input.{i}") for i, port in enumerate(self.model.inputs)]
        self.outputs = [_name(port, f"output.{i}") for i, port in enumerate(self.model.outputs)]
        self._ops = self.model.get_ordered_ops()

    def port(self, value: str) -> Any:
        position, _, index = value.removeprefix("%").partition(":")
        return self._ops[int(position)].output(int(index))

    def ops(self) -> list[Op]:
        values = {
            (op.get_name(), index): f"%{position}:{index}"
            for position, op in enumerate(self._ops)
            for index in range(op.get_output_size())
        }
        ends = [*self.model.get_parameters(), *self.model.get_results()]
        named = zip(ends, self.inputs + self.outputs, strict=True)
        values |= {(op.get_name(), 0): name for op, name in named}
        return [
            Op(
                op.get_friendly_name(),
                op.get_type_name(),
                tuple(values[v.get_node().get_name(), v.get_index()] for v in op.input_values()),
                tuple(values[op.get_name(), index] for index in range(op.get_output_size())),
                op.get_attributes() if op.get_type_name().endswith(("Nms", "Suppression")) else {},
            )
            for op in self._ops
        ]

    def intermediates(self) -> list[str]:
        ops = self.ops()
        varying = Outline({}, ops).after(self.inputs).difference(self.inputs, self.outputs)
        firsts = (op.outputs[0] for op in ops if op.outputs and op.outputs[0] in varying)
        return [value for value in firsts if self.port(value).get_element_type().is_real()]


def _name(port: Any, otherwise: str) -> str:
    """Of a tensor's several names, the model's author gave the one that its op is called by."""
    names, own = sorted(port.get_names()), port.get_node().get_friendly_name()
    own = own.removesuffix("/sink_port_0")
    return str(own if own in names else next(iter(names), otherwise))


class OpenvinoSession(Session):
    def __init__(self, path: Path, settings: Settings) -> None:
        self._path, self._settings = path, settings
        self._compiled, self._inputs, self._outputs = self._compile()

    def bind(self, inputs: Arrays) -> Callable[[], object]:
        request = self._compiled.create_infer_request()
        for index, name in enumerate(self._inputs):
            request.set_input_tensor(index, library().Tensor(inputs[name]))
        return partial(request.infer, share_outputs=True)

    def run(self, inputs: Arrays) -> dict[str, Array]:
        with calling("OpenVINO", "run the model"):
            request = self._compiled.create_infer_request()
            request.infer([inputs[name] for name in self._inputs], share_outputs=True)
            return {
                n: request.get_output_tensor(i).data.copy() for i, n in enumerate(self._outputs)
            }

    def kernels(self, inputs: Arrays, runs: int) -> list[Kernel]:
        """OpenVINO keeps only a running mean for each layer, so each kernel gets one figure."""
        compiled, _, _ = self._compile(PERF_COUNT=True)
        means = []
        with calling("OpenVINO", "profile the model"):
            request = compiled.create_infer_request()
            for count in (1, runs):
                for _ in range(count):
                    request.infer([inputs[name] for name in self._inputs])
                means.append(
                    {m.node_name: m.real_time.total_seconds() for m in request.profiling_info}
                )
        kernels = []
        for op, facts in running_layers(compiled):
            name, layer = op.get_friendly_name(), facts["layerType"]
            first, overall = (each.get(name, 0.0) for each in means)
            seconds = max(overall * (runs + 1) - first, 0) / runs
            ends = (*op.input_values()[:1], *op.outputs()[:1])
            precisions = {precision_of(end.get_element_type().get_type_name()) for end in ends}
            converts = layer in CONVERTING_LAYERS and len(precisions - {None}) == 2
            implementation = f"{layer} {facts['primitiveType']}"
            precision = precision_of(facts["runtimePrecision"])
            kernels.append(Kernel(name, layer, implementation, precision, [seconds], converts))
        return kernels

    def _compile(self, **properties: Any) -> tuple[Any, list[str], list[str]]:
        settings, read = self._settings, _Model(self._path)
        properties |= on_threads(settings.threads)
        properties["INFERENCE_PRECISION_HINT"] = "bf16" if settings.bf16 else "f32"
        properties |= settings.options if settings.optimized else _UNOPTIMIZED
        # No setting turns the fusions off, but an op whose result is an output cannot be fused.
        kept = [] if settings.optimized else read.intermediates()
        with calling("OpenVINO", "compile the model"):
            ports = map(read.port, [*settings.exposed, *kept])
            read.model.add_results([library().op.Result(port) for port in ports])
            compiled = core().compile_model(read.model, "CPU", properties)
        return compiled, read.inputs, [*read.outputs, *settings.exposed]


class OpenvinoEngine(Engine):
    name = "openvino"
    formats = ("onnx", "openvino")

    @property
    def version(self) -> str:
        return str(library().__version__).partition("-")[0]

    def outline(self, spec: str, shapes: Shapes) -> Outline:
        path = model_file(spec)
        if format_of(spec) == "onnx":
            declared = onnx_file.read_outline(spec)
            return Outline(declared.inputs, _Model(path).ops(), declared.files)
        files, read = [path, weights_file(path, ".bin")], _Model(path)
        inputs = dict(zip(read.inputs, map(_input_type, read.model.inputs), strict=True))
        return Outline(inputs, read.ops(), files)

    def load(self, spec: str, settings: Settings) -> Session:
        return OpenvinoSession(Path(spec).expanduser(), settings)


def _input_type(port: Any) -> InputType:
    shape, dtype = port.get_partial_shape(), port.get_element_type().to_dtype().name
    if shape.rank.is_dynamic:
        return InputType(None, dtype)
    return InputType(tuple(d.get_length() if d.is_static else UNNAMED for d in shape), dtype)


ENGINE = OpenvinoEngine()
