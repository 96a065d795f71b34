"""A graph as the torch module that a user would have written: one public call a layer."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from perfkit.lab.ir.graph import Graph, Node
from perfkit.lab.runtime.onednn import has_torch_defaults
from perfkit.lab.runtime.plain_kernel import plain_kernel
from perfkit.lab.runtime.tensors import to_tensor


def before_nms(graph: Graph) -> Graph:
    for node in graph.nodes:
        if node.op == "multiclass_nms":
            return replace(graph, outputs={value: value for value in node.inputs}).pruned()
    return graph


def torch_network(graph: Graph) -> torch.nn.Module:
    """Takes the graph's inputs and returns its outputs, both in order."""
    root, traced = torch.nn.Module(), torch.fx.Graph()
    values = {name: traced.placeholder(f"input{i}") for i, name in enumerate(graph.inputs)}
    for index, (name, array) in enumerate(graph.weights.items()):
        weight = torch.nn.Parameter(to_tensor(array, graph.types[name].dtype), requires_grad=False)
        root.register_parameter(f"weight{index}", weight)
        values[name] = traced.get_attr(f"weight{index}")
    for node in graph.nodes:
        function, operands, keywords = _usual_call(node, [values[name] for name in node.inputs])
        result = traced.call_function(function, tuple(operands), keywords)
        if len(node.outputs) == 1:
            values[node.outputs[0]] = result
        else:
            for index, name in enumerate(node.outputs):
                values[name] = torch.fx.Proxy(result)[index].node
    traced.output(tuple(values[value] for value in graph.outputs.values()))
    return torch.fx.GraphModule(root, traced).eval()


def input_tensors(graph: Graph, inputs: dict) -> tuple[Tensor, ...]:
    return tuple(to_tensor(inputs[name], graph.types[name].dtype) for name in graph.inputs)


def _usual_call(node: Node, operands: list) -> tuple[Callable, list, dict]:
    """Some plain kernels take several steps, which would slow the peers and hide their fusions."""
    match node.op, node.attrs:
        case "batch_norm", {"data_format": "NCHW", "epsilon": epsilon}:
            x, weight, bias, mean, variance = operands
            return functional.batch_norm, [x, mean, variance, weight, bias], {"eps": epsilon}
        case "nearest_interp", {"data_format": "NCHW", "scale": scale}:
            return functional.interpolate, operands, {"scale_factor": tuple(map(float, scale))}
        case "hardsigmoid", attrs if has_torch_defaults(attrs):
            return functional.hardsigmoid, operands, {}
        case "scale", {"bias": 0, "scale": factor}:
            return torch.mul, [*operands, factor], {}
        case "scale", {"bias": bias, "scale": 1}:
            return torch.add, [*operands, bias], {}
        case "transpose", {"perm": (0, 2, 3, 1)}:
            return _keys_transposed, operands, {}
        case "gather", {"axis": 0}:
            return functional.embedding, operands[::-1], {}
    return plain_kernel(node.op).function, operands, dict(node.attrs)


def _keys_transposed(x: Tensor) -> Tensor:
    """As attention is usually written. Given one permute, torch.compile's fusion of it fails."""
    return x.transpose(1, 2).transpose(2, 3)
