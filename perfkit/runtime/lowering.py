"""Chooses each node's kernel, and computes now whatever depends on no input."""

from dataclasses import dataclass

import torch
from torch import Tensor

from perfkit.cpu import Bf16Path
from perfkit.ir.graph import Graph, Node
from perfkit.runtime.expression import Call, Expression, Value
from perfkit.runtime.reference import blaming
from perfkit.runtime.tensors import to_tensor
from perfkit.runtime.tuned_kernel import Kernel, Site, choose_kernel


@dataclass(frozen=True)
class Step:
    node: Node
    kernel: Kernel


@dataclass(frozen=True)
class Lowered:
    steps: list[Step]
    outputs: list[Expression]


@torch.inference_mode()
def lower(graph: Graph, bf16_path: Bf16Path) -> Lowered:
    constants: dict[str, Tensor] = {}

    def operand(name: str) -> Expression:
        # Made on demand, so that a rounded weight is freed as soon as it has been packed.
        if name in graph.weights:
            return to_tensor(graph.weights[name], graph.types[name].dtype)
        return constants.get(name, Value(name))

    steps = []
    for node in graph.nodes:
        site = Site(
            op=node.op,
            attrs=node.attrs,
            operands=tuple(map(operand, node.inputs)),
            operand_types=tuple(graph.types[name] for name in node.inputs),
            result_types=tuple(graph.types[name] for name in node.outputs),
            precision=node.precision,
            bf16_path=bf16_path,
        )
        with blaming(node):
            kernel = choose_kernel(site)
        if not isinstance(kernel.expression, Value | Call):  # It has already been computed.
            results = kernel.expression if len(node.outputs) > 1 else [kernel.expression]
            constants.update(zip(node.outputs, results, strict=True))
        steps.append(Step(node, kernel))
    return Lowered(steps, [operand(value) for value in graph.outputs.values()])
