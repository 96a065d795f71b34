"""Recognises the ops that only scale and shift each channel by constants."""

from dataclasses import dataclass

import numpy as np

from perfkit.lab.ir.graph import Array, Graph, Node


@dataclass(frozen=True)
class Affine:
    """This is the map `x * factor + shift`, with a factor and a shift for every channel."""

    factor: Array
    shift: Array


def as_affine(node: Node, value: str, channel_axis: int, graph: Graph) -> Affine | None:
    """Return what `node` does to `value`, if that is a finite affine map of each channel."""
    others = [name for name in node.inputs if name != value]
    if not others or any(name not in graph.weights for name in others):
        return None
    if graph.types[node.outputs[0]] != graph.types[value]:
        return None
    with np.errstate(all="ignore"):
        if node.op == "batch_norm":
            affine = _batch_norm(node, value, channel_axis, graph)
        else:
            affine = _arithmetic(node, value, others[0], channel_axis, graph)
    if affine and np.isfinite(affine.factor).all() and np.isfinite(affine.shift).all():
        return affine
    return None


def _batch_norm(node: Node, value: str, channel_axis: int, graph: Graph) -> Affine | None:
    axis = 1 if node.attrs["data_format"] == "NCHW" else graph.types[value].rank - 1
    if node.inputs[0] != value or axis != channel_axis:
        return None
    weight, bias, mean, variance = (graph.weights[name] for name in node.inputs[1:])
    factor = weight / np.sqrt(variance + node.attrs["epsilon"])
    return Affine(factor, bias - mean * factor)


def _arithmetic(
    node: Node, value: str, constant: str, channel_axis: int, graph: Graph
) -> Affine | None:
    if node.op not in ("add", "subtract", "multiply", "divide"):
        return None
    shape, array = graph.types[value].shape, graph.weights[constant]
    aligned = (1,) * (len(shape) - array.ndim) + array.shape
    if array.size != aligned[channel_axis]:
        return None
    numbers = np.broadcast_to(array.reshape(-1), shape[channel_axis])
    one, zero = np.ones_like(numbers), np.zeros_like(numbers)
    match node.op, node.inputs[0] == value:
        case "add", _:
            return Affine(one, numbers)
        case "multiply", _:
            return Affine(numbers, zero)
        case "subtract", True:
            return Affine(one, -numbers)
        case "subtract", False:
            return Affine(-one, numbers)
        case "divide", True:
            return Affine(1 / numbers, zero)
    return None
