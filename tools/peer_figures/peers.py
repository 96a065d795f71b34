"""What a user would run without perfkit, built for one model and thread count, in fp32."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import onnxruntime
import torch

from perfkit.lab.engines import openvino
from perfkit.lab.engines.paddle import predictor
from perfkit.lab.exporters.onnx_model import to_onnx
from perfkit.lab.ir.graph import Graph
from perfkit.lab.models.model import Model
from perfkit.lab.passes.pipeline import apply_variant
from perfkit.lab.passes.variant import FP32
from perfkit.shipped.libraries import captured_output
from tools.torch_network import before_nms, input_tensors, torch_network

# One inference, and the graph whose outputs it returns, in order.
Peer = tuple[Callable[[], Sequence], Graph]


def eager(model: Model, threads: int) -> Peer:
    graph = before_nms(model.graph)
    return _in_torch(torch_network(graph), graph, model)


def torch_compile(model: Model, threads: int) -> Peer:
    graph = before_nms(model.graph)
    options = {"freezing": True, "cpp_wrapper": True, "cpp.threads": threads}
    torch.compiler.reset()
    with torch._inductor.config.patch(freezing=True):  # Dynamo reads it too, while it traces.
        network = torch.compile(torch_network(graph), fullgraph=True, options=options)
        peer = _in_torch(network, graph, model)
        peer[0]()
    return peer


def with_onnxruntime(model: Model, threads: int) -> Peer:
    graph = before_nms(model.graph)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Or its idle threads would spin through the next engine's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(to_onnx(graph).proto.SerializeToString(), options)
    return lambda: session.run(None, dict(model.inputs)), graph


def plain_openvino(model: Model, threads: int) -> Peer:
    """The exported file, as OpenVINO's own examples run one."""
    settings = {"INFERENCE_NUM_THREADS": threads, "ENABLE_CPU_PINNING": False, **openvino.SETTINGS}
    with tempfile.TemporaryDirectory() as folder:
        openvino.save_ir(apply_variant(model.graph, FP32), Path(folder, "model.xml"))
        compiled = openvino.library().compile_model(f"{folder}/model.xml", "CPU", settings)
    request, inputs = compiled.create_infer_request(), dict(model.inputs)
    shared = {"share_inputs": True, "share_outputs": True}
    return lambda: request.infer(inputs, **shared).to_tuple(), model.graph


def plain_paddle(model: Model, threads: int) -> Peer:
    """The saved model, as Paddle Inference's own examples run one, with its input set once."""
    written, inference = predictor.paddle_model(model.graph), predictor.library().inference
    with tempfile.TemporaryDirectory() as folder, captured_output():
        Path(folder, "m.pdmodel").write_bytes(written.program)
        Path(folder, "m.pdiparams").write_bytes(written.parameters)
        config = inference.Config(f"{folder}/m.pdmodel", f"{folder}/m.pdiparams")
        config.set_cpu_math_library_num_threads(threads)
        config.enable_mkldnn()
        config.enable_new_ir()
        config.enable_new_executor()
        config.set_optimization_level(3)
        config.disable_glog_info()
        plain = inference.create_predictor(config)
    for name, array in model.inputs.items():
        plain.get_input_handle(written.variables[name]).copy_from_cpu(array)
    # Paddle lists NMS's boxes in another order, so a detector is checked by their count.
    outputs = {n: v for n, v in model.graph.outputs.items() if n != "detections"}
    handles = [plain.get_output_handle(written.variables[value]) for value in outputs.values()]

    def infer() -> list:
        plain.run()
        return [handle.copy_to_cpu() for handle in handles]

    return infer, replace(model.graph, outputs=outputs)


def _in_torch(network: Callable, graph: Graph, model: Model) -> Peer:
    tensors = input_tensors(graph, model.inputs)
    return torch.no_grad()(lambda: network(*tensors)), graph


PEERS = {
    "eager": eager,
    "compile": torch_compile,
    "onnxruntime": with_onnxruntime,
    "plain-openvino": plain_openvino,
    "plain-paddle": plain_paddle,
}
