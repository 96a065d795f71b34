"""Chooses each node's kernel, and computes now whatever depends on no input."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from perfkit.cpu import Bf16Path
from perfkit.lab.ir.graph import Graph, Node
from perfkit.lab.runtime.buffers import BufferPool
from perfkit.lab.runtime.expression import Call, Expression, Variable, call
from perfkit.lab.runtime.reference import reporting_failure_of
from perfkit.lab.runtime.tensors import to_tensor, torch_dtype
from perfkit.lab.runtime.tuned_kernel import Kernel, KernelChoice, KernelContext


@dataclass(frozen=True)
class LoweredNode:
    node: Node
    kernel: Kernel


@dataclass(frozen=True)
class LoweredGraph:
    inputs: list[Tensor]
    steps: list[LoweredNode]
    outputs: list[Expression]


@torch.inference_mode()
def lower(graph: Graph, bf16_path: Bf16Path, choose: KernelChoice) -> LoweredGraph:
    pool = BufferPool()
    inputs = [
        pool.take(graph.types[name].shape, torch_dtype(graph.types[name].dtype))
        for name in graph.inputs
    ]
    constants: dict[str, Tensor] = {}
    buffers = dict(zip(graph.inputs, inputs, strict=True))
    for buffer in inputs:
        pool.hold(buffer)

    def operand(name: str) -> Expression:
        # Made on demand, so that a rounded weight is freed as soon as it has been packed.
        if name in graph.weights:
            return to_tensor(graph.weights[name], graph.types[name].dtype)
        return constants.get(name, Variable(name, buffers.get(name)))

    steps = []
    for node in graph.nodes:
        context = KernelContext(
            op=node.op,
            attrs=node.attrs,
            operands=tuple(map(operand, node.inputs)),
            operand_types=tuple(graph.types[name] for name in node.inputs),
            result_types=tuple(graph.types[name] for name in node.outputs),
            precision=node.precision,
            bf16_path=bf16_path,
            pool=pool,
        )
        with reporting_failure_of(node):
            kernel = choose(context)
        if kernel.buffers:
            buffers.update(zip(node.outputs, kernel.buffers, strict=True))
            for buffer in kernel.buffers:
                pool.hold(buffer)
        elif not isinstance(kernel.expression, Variable | Call):  # It has already been computed.
            results = kernel.expression if len(node.outputs) > 1 else [kernel.expression]
            constants.update(zip(node.outputs, results, strict=True))
        elif any(name in buffers for name in node.inputs):
            kernel = replace(kernel, expression=call(pool.moved_out, kernel.expression))
        for name in finished_values(graph, node):
            if name in buffers:
                pool.release(buffers[name])
        pool.reclaim()
        steps.append(LoweredNode(node, kernel))
    return LoweredGraph(inputs, steps, [operand(value) for value in graph.outputs.values()])


def finished_values(graph: Graph, node: Node) -> list[str]:
    """List the results of earlier nodes that nothing needs after this one."""
    return [
        value
        for value in dict.fromkeys(node.inputs)
        if value in graph.producers
        and graph.consumers(value)[-1] is node
        and not graph.is_output(value)
    ]
