"""The time that oneDNN itself reports for a model's convolutions and linear layers."""

import os
import re
import sys
import tempfile
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from perfkit.lab.ir.graph import Graph, Node
from perfkit.lab.runtime import onednn
from perfkit.lab.runtime.tensors import to_tensor

_EXECUTED = re.compile(rb",exec,cpu,(?:convolution|inner_product|matmul),.*,([\d.e+-]+)$", re.M)


def onednn_layers(graph: Graph) -> Callable[[], object]:
    """Each layer of a fused graph as one oneDNN call on packed weights, without its residual."""
    layers = [node for node in graph.nodes if node.op in ("conv2d", "linear")]
    # All read the same memory, which is as warm as a previous layer's result would be.
    noise = torch.randn(max(graph.types[node.inputs[0]].size for node in layers))
    memory = {"float32": noise, "bfloat16": noise.bfloat16()}
    calls = [_layer(graph, node, memory[graph.types[node.inputs[0]].dtype]) for node in layers]

    @torch.inference_mode()
    def run_all() -> None:
        for call in calls:
            call()

    return run_all


def _layer(graph: Graph, node: Node, memory: Tensor) -> Callable[[], Tensor]:
    ops, attrs, kind = onednn.ops(), node.attrs, graph.types[node.inputs[0]]
    weight, *bias = (to_tensor(graph.weights[name], kind.dtype) for name in node.inputs[1:3])
    bias, post_op = (
        bias[0] if bias else None,
        onednn.post_op(attrs["activation"]) or onednn.NO_POST_OP,
    )
    if node.op == "linear":
        packed = ops.pack_linear(weight, kind.size // kind.shape[-1])
        return partial(ops.linear, memory[: kind.size].view(kind.shape), packed, bias, *post_op)
    batch, channels, height, width = kind.shape
    x = memory[: kind.size].view(batch, height, width, channels).permute(0, 3, 1, 2)
    geometry = attrs["padding"][:2], attrs["stride"], attrs["dilation"], attrs["groups"]
    packed = ops.pack_conv(weight, *geometry, kind.shape)
    return partial(ops.conv, x, packed, bias, *geometry, *post_op)


def onednn_seconds(inference: Callable[[], object]) -> float:
    """One run's sum. oneDNN writes its log to the process's standard output."""
    sys.stdout.flush()
    terminal = os.dup(1)
    with tempfile.TemporaryFile() as log:
        os.dup2(log.fileno(), 1)
        try:
            with torch.backends.mkldnn.verbose(torch.backends.mkldnn.VERBOSE_ON):
                inference()
        finally:
            os.dup2(terminal, 1)
            os.close(terminal)
        log.seek(0)
        milliseconds = _EXECUTED.findall(log.read())
    if not milliseconds:
        sys.exit("oneDNN reported no kernel; this build of torch may lack it")
    return sum(map(float, milliseconds)) / 1000
