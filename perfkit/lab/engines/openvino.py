"""perfkit's placement, written with explicit conversions and run by OpenVINO's CPU plugin."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from perfkit.lab.engines import (
    MOVEMENT_OPS,
    Engine,
    Execution,
    InexpressibleVariant,
    Inputs,
    Program,
    RanAs,
    slow_bf16_caveat,
)
from perfkit.lab.engines._external import ExternalProgram, exposing, exposing_nms
from perfkit.lab.exporters.onnx_model import to_onnx
from perfkit.lab.ir.graph import Array, Graph, Node
from perfkit.lab.models.loader import load_model
from perfkit.lab.models.model import Model
from perfkit.lab.passes.conversions import CONVERSION_OPS
from perfkit.lab.passes.fusion import fused_ops
from perfkit.lab.passes.pipeline import apply_variant
from perfkit.lab.passes.rewrite import Rewrite
from perfkit.lab.passes.variant import BF16, Rule, Variant
from perfkit.shipped.engines.openvino import (
    CONVERTING_LAYERS,
    core,
    library,
    on_threads,
    running_layers,
)
from perfkit.shipped.libraries import calling

# Under the bf16 hint OpenVINO ignores the conversions, and places every node by its own rules.
SETTINGS = {"INFERENCE_PRECISION_HINT": "f32"}
# Where one of our nodes takes several layers, it is reported by one of these.
_MAIN_LAYERS = ("Convolution", "Deconvolution", "FullyConnected", "MatMul", "NonMax", "MVN")
_LAYER_OPS = ("conv2d", "conv2d_transpose", "conv3d", "linear", "matmul")
_RAN_AS: dict[str | None, RanAs] = {"f32": "fp32", "bf16": "bf16"}


def _read(graph: Graph) -> tuple[Any, dict[str, str]]:
    """Return OpenVINO's model of a placed graph, and the node that makes each of its tensors."""
    written = to_onnx(graph, "OpenVINO")
    with calling("OpenVINO", "read the model"):
        return core().read_model(written.proto.SerializeToString()), written.owners


def save_ir(onnx_model: bytes, path: Path) -> None:
    """Write an ONNX model as OpenVINO's IR: the `.xml` at `path`, and a `.bin` beside it."""
    with calling("OpenVINO", "write the model"):
        library().save_model(core().read_model(onnx_model), str(path), compress_to_fp16=False)


class _CompiledModel:
    """`owners` gives the name of our node for each name that OpenVINO's layers may cite."""

    def __init__(self, graph: Graph, threads: int, **settings: Any) -> None:
        self._graph = graph
        model, tensor_owners = _read(graph)
        self.owners = _name_ops(model, tensor_owners)
        settings |= SETTINGS | on_threads(threads)
        with calling("OpenVINO", "compile the model"):
            self._compiled = core().compile_model(model, "CPU", settings)
            self.request = self._compiled.create_infer_request()

    def bind(self, inputs: Inputs) -> Callable[[], object]:
        """Create an inference request that holds these inputs."""
        request = self._compiled.create_infer_request()
        self._infer(request, inputs)
        return lambda: request.infer(share_outputs=True)

    def values(self, inputs: Inputs) -> dict[str, Array]:
        results = self._infer(self.request, inputs).to_tuple()
        return dict(zip(self._graph.outputs.values(), results, strict=True))

    def layers(self) -> list[tuple[Any, dict[str, str]]]:
        return running_layers(self._compiled)

    def _infer(self, request: Any, inputs: Inputs) -> Any:
        types = self._graph.types
        given = {
            name: np.asarray(inputs[name], types[name].array_dtype) for name in self._graph.inputs
        }
        with calling("OpenVINO", "run the model"):
            return request.infer(given)


def _name_ops(model: Any, tensor_owners: Mapping[str, str]) -> dict[str, str]:
    """OpenVINO lists a layer's sources with commas between, so users' names cannot be used."""
    owners: dict[str, str] = {}
    for index, op in enumerate(reversed(model.get_ordered_ops())):
        op.set_friendly_name(f"op{index}")
        tensors = (name for output in op.outputs() for name in sorted(output.get_names()))
        readers = (r.get_node() for output in op.outputs() for r in output.get_target_inputs())
        # An op that reading added has no tensor of ours, and belongs with the op that it serves.
        found = [tensor_owners.get(name) for name in tensors]
        found += [owners.get(reader.get_friendly_name()) for reader in readers]
        if owner := next(filter(None, found), None):
            owners[f"op{index}"] = owner
    return owners


class OpenvinoProgram(ExternalProgram):
    def __init__(self, model: Model, variant: Variant, graph: Graph, threads: int) -> None:
        super().__init__(model, variant)
        self.graph, self.source, self._threads = graph, exposing_nms(graph), threads
        self._compiled = _CompiledModel(self.source, threads)
        self._profiled_runs = 0

    @cached_property
    def executions(self) -> Mapping[str, Execution]:
        found: dict[str, tuple[str, str | None]] = {}
        widening = {node.name for node in self.graph.nodes_of("dequantize")}
        in_bf16 = {node.name for node in self.graph.nodes if node.precision == "bf16"}
        for _, facts in self._compiled.layers():
            kernel = f"{facts['layerType']} {facts['primitiveType']}"
            first, *others = self._nodes_of(facts, self._compiled) or [""]
            # A layer is labelled by its operand's precision, even if it starts by widening that.
            is_widening = first not in in_bf16 and not widening.isdisjoint(others)
            precision = "f32" if is_widening else facts["runtimePrecision"]
            if first and not (first in found and found[first][0].startswith(_MAIN_LAYERS)):
                found[first] = kernel, precision
            for name in others:
                found.setdefault(name, (f"fused into {first}", precision))

        def execution(node: Node) -> Execution:
            kernel, precision = found.get(node.name, ("fused or removed", None))
            ran_as = _RAN_AS.get(precision) if node.op not in CONVERSION_OPS else None
            return Execution(kernel, ran_as, fused_ops(node), node.attrs)

        return {node.name: execution(node) for node in self.graph.nodes}

    @cached_property
    def conversions(self) -> list[int]:
        """Count only those that run as layers. OpenVINO drops some, and fuses others."""
        sources = (
            (op.input_value(0), op.get_output_element_type(0))
            for op, facts in self._compiled.layers()
            if facts["layerType"] in CONVERTING_LAYERS
        )
        return [
            math.prod(source.get_partial_shape().get_min_shape()) * source.get_element_type().size
            for source, target in sources
            if {source.get_element_type().get_type_name(), target.get_type_name()}
            == {"f32", "bf16"}
        ]

    def bind(self, inputs: Inputs) -> Callable[[], object]:
        return self._compiled.bind(inputs)

    def watch(self, inputs: Inputs, see: Callable[[Node, str, Array], None]) -> None:
        """It compiles the model again with every result as an output, which undoes some fusions."""
        nodes = [node for node in self.graph.nodes if node.op not in CONVERSION_OPS]
        everything = exposing(self.graph, (value for node in nodes for value in node.outputs))
        seen = _CompiledModel(everything, self._threads).values(inputs)
        for node in nodes:
            for value in node.outputs:
                see(node, value, seen[value])

    def time_nodes(self, inputs: Inputs, runs: int) -> list[list[float]]:
        """OpenVINO keeps only a running mean for each layer, so each node gets one figure."""
        before, after = self._total_seconds(inputs, 1), self._total_seconds(inputs, runs)
        seconds: dict[str | None, float] = defaultdict(float)
        owner = self.graph.nodes[-1].name
        # A reorder that OpenVINO added is charged to the node that follows it.
        for op, facts in reversed(self._profiled.layers()):
            owner = next(iter(self._nodes_of(facts, self._profiled)), owner)
            name = op.get_friendly_name()
            seconds[owner] += max(after.get(name, 0) - before.get(name, 0), 0) / runs
        return [[seconds[node.name]] for node in self.graph.nodes]

    @cached_property
    def _profiled(self) -> _CompiledModel:
        return _CompiledModel(self.source, self._threads, PERF_COUNT=True)

    def _total_seconds(self, inputs: Inputs, runs: int) -> dict[str, float]:
        for _ in range(runs):
            self._profiled.values(inputs)
        self._profiled_runs += runs
        means = self._profiled.request.profiling_info
        return {m.node_name: m.real_time.total_seconds() * self._profiled_runs for m in means}

    def _values(self, inputs: Inputs) -> dict[str, Array]:
        return self._compiled.values(inputs)

    def _nodes_of(self, facts: Mapping[str, str], compiled: _CompiledModel) -> list[str]:
        """List our nodes whose work a layer does, starting with the one that it is named for."""
        cited = (compiled.owners.get(name) for name in facts["originalLayersNames"].split(","))
        return sorted(set(filter(None, cited)), key=self._ranks.__getitem__)

    @cached_property
    def _ranks(self) -> dict[str, tuple[bool, bool, int]]:
        return {
            node.name: (node.op not in _LAYER_OPS, node.op in MOVEMENT_OPS, index)
            for index, node in enumerate(self.graph.nodes)
        }


class OpenvinoEngine(Engine):
    name = "openvino"

    @property
    def version(self) -> str:
        return str(library().__version__).partition("-")[0]

    @cached_property
    def has_bf16(self) -> bool:
        """Its list of capabilities leaves out bf16 where it emulates, so a small model is tried."""
        return self.build(load_model("squash", {"x": (1, 32, 4, 4)}), BF16, 1).bf16_computed > 0

    @property
    def bf16_caveat(self) -> str | None:
        if not self.has_bf16:
            return "OpenVINO has no bf16 on this CPU: it rounds the weights, and runs fp32 kernels"
        return slow_bf16_caveat("OpenVINO")

    def means(self, variant: Variant) -> list[str]:
        if not variant.has(Rule.NHWC_ELEMENTWISE):
            raise InexpressibleVariant(
                f"OpenVINO chooses its own layouts, so it cannot turn {Rule.NHWC_ELEMENTWISE} off; "
                "use the onednn engine for that rule"
            )
        return []

    def build(
        self,
        model: Model,
        variant: Variant,
        threads: int,
        *,
        fuse: bool = True,
        rewrite: Rewrite | None = None,
    ) -> Program:
        self.means(variant)
        graph = apply_variant(model.graph, variant, fuse=fuse, rewrite=rewrite)
        return OpenvinoProgram(model, variant, graph, threads)


ENGINE = OpenvinoEngine()
