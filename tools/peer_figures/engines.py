"""Each engine, built for one model, precision and thread count."""

import io
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import onnxruntime
import openvino
import torch

from perfkit.lab.ir.graph import Graph
from perfkit.lab.models.model import Model
from perfkit.lab.passes.pipeline import apply_variant
from perfkit.lab.passes.variant import parse_variant
from perfkit.lab.runtime.program import Program
from tools.torch_network import before_nms, input_tensors, torch_network

Inference = Callable[[], Sequence]


@dataclass(frozen=True)
class Subject:
    """`file` is the model's own ONNX file, if it has one."""

    model: Model
    file: Path | None

    @cached_property
    def graph(self) -> Graph:
        """What the peers run. They are spared the NMS, which perfkit's time includes."""
        return before_nms(self.model.graph)

    @cached_property
    def tensors(self) -> tuple[torch.Tensor, ...]:
        return input_tensors(self.graph, self.model.inputs)

    @cached_property
    def onnx(self) -> bytes:
        if self.file:
            return self.file.read_bytes()
        exported = io.BytesIO()
        with warnings.catch_warnings(action="ignore"):
            network, names = torch_network(self.graph), list(self.graph.inputs)
            torch.onnx.export(network, self.tensors, exported, input_names=names, dynamo=False)
        return exported.getvalue()


def perfkit(subject: Subject, precision: str, threads: int) -> Inference:
    return perfkit_program(subject.model.graph, precision).bind(subject.model.inputs)


def perfkit_program(graph: Graph, precision: str) -> Program:
    return Program(apply_variant(graph, parse_variant(precision)))


def eager(subject: Subject, precision: str, threads: int) -> Inference:
    return _under_autocast(torch_network(subject.graph), subject, precision)


def compiled(subject: Subject, precision: str, threads: int) -> Inference:
    options = {"freezing": True, "cpp_wrapper": True, "cpp.threads": threads}
    with torch._inductor.config.patch(freezing=True):  # Dynamo reads it too, while it traces.
        network = torch.compile(torch_network(subject.graph), fullgraph=True, options=options)
        inference = _under_autocast(network, subject, precision)
        inference()
    return inference


def with_onnxruntime(subject: Subject, precision: str, threads: int) -> Inference:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Or its idle threads would spin through the next engine's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(subject.onnx, options)
    inputs = dict(subject.model.inputs)
    return lambda: session.run(None, inputs)


def with_openvino(subject: Subject, precision: str, threads: int) -> Inference:
    core = openvino.Core()
    settings = {
        "INFERENCE_PRECISION_HINT": {"fp32": "f32", "bf16": "bf16"}[precision],
        "INFERENCE_NUM_THREADS": threads,
        "PERFORMANCE_HINT": "LATENCY",
        "ENABLE_CPU_PINNING": False,
    }
    network = core.read_model(subject.onnx)
    network.reshape({name: subject.graph.types[name].shape for name in subject.graph.inputs})
    request = core.compile_model(network, "CPU", settings).create_infer_request()
    inputs = dict(subject.model.inputs)
    return lambda: request.infer(inputs, share_inputs=True, share_outputs=True).to_tuple()


def _under_autocast(network: Callable, subject: Subject, precision: str) -> Inference:
    def inference() -> Sequence:
        with torch.no_grad(), torch.autocast("cpu", torch.bfloat16, enabled=precision == "bf16"):
            return network(*subject.tensors)

    return inference


ENGINES = {
    "perfkit": perfkit,
    "eager": eager,
    "compile": compiled,
    "onnxruntime": with_onnxruntime,
    "openvino": with_openvino,
}
