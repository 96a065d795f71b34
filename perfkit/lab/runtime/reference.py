"""The reference: a graph run as it stands, op by op, with no pass and no tuned kernel."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor

from perfkit.lab.ir.graph import Array, Graph, Node
from perfkit.lab.runtime.plain_kernel import plain_kernel
from perfkit.lab.runtime.tensors import to_array, to_tensor

# What torch raises when the data is at fault: an index out of range, a division by zero.
KERNEL_ERRORS = (RuntimeError, IndexError)


@contextmanager
def reporting_failure_of(node: Node) -> Iterator[None]:
    """Turn a kernel's failure into one line that names the node."""
    try:
        yield
    except KERNEL_ERRORS as error:
        cause = str(error).partition("\n")[0]
        raise node.error(f"it failed on this input: {cause}; check the input's values") from error


def run_node(node: Node, operands: Sequence[Tensor]) -> tuple[Tensor, ...]:
    with reporting_failure_of(node):
        results = plain_kernel(node.op).function(*operands, **node.attrs)
    return (results,) if isinstance(results, Tensor) else tuple(results)


def reference_values(
    graph: Graph, inputs: Mapping[str, Array], wanted: Sequence[str]
) -> dict[str, Array]:
    """Compute the values named in `wanted`. All others are freed after their last use."""
    given = {**graph.weights, **inputs}
    values = {name: to_tensor(array, graph.types[name].dtype) for name, array in given.items()}
    kept = set(wanted)
    with torch.inference_mode():
        for node in graph.nodes:
            results = run_node(node, [values[name] for name in node.inputs])
            values.update(zip(node.outputs, results, strict=True))
            for name in set(node.inputs) - kept:
                if graph.consumers(name)[-1] is node:
                    del values[name]
    return {name: to_array(values[name]) for name in wanted}


def run_reference(graph: Graph, inputs: Mapping[str, Array]) -> dict[str, Array]:
    """Compute the graph's outputs, by name."""
    values = reference_values(graph, inputs, list(graph.outputs.values()))
    return {name: values[value] for name, value in graph.outputs.items()}
