"""A graph builder that computes, there and then, whatever depends on no input."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike

from perfkit.lab.importers.building.value import Value
from perfkit.lab.ir.builder import GraphBuilder
from perfkit.lab.ir.graph import GraphError
from perfkit.lab.ir.tensor_type import DType
from perfkit.lab.runtime.reference import run_node
from perfkit.lab.runtime.tensors import to_array, to_tensor

MAX_CONSTANT_BYTES = 8 * 2**30


def check_constant_bytes(total: int) -> None:
    if total > MAX_CONSTANT_BYTES:
        raise GraphError(
            f"its weights and constants pass the limit of {MAX_CONSTANT_BYTES // 2**30} GiB; "
            "import a part of the model"
        )


class FoldingBuilder(GraphBuilder):
    def __init__(self) -> None:
        super().__init__()
        self._constant_bytes = 0

    def value(self, name: str) -> Value:
        return Value(name, self.types[name], self.weights.get(name))

    def constant(self, name: str, values: ArrayLike, dtype: DType | None = None) -> Value:
        value = self.value(self.weight(name, values, dtype))
        self._count([value.name])
        return value

    def emit(
        self, op: str, name: str, inputs: Sequence[Value], attrs: Mapping[str, Any]
    ) -> list[Value]:
        node = self.add_node(op, name, [value.name for value in inputs], attrs)
        if all(value in self.weights for value in node.inputs):
            self.nodes.pop()
            self._count(node.outputs)
            operands = [to_tensor(self.weights[v], self.types[v].dtype) for v in node.inputs]
            results = map(to_array, run_node(node, operands))
            self.weights.update(zip(node.outputs, results, strict=True))
        return [self.value(value) for value in node.outputs]

    @contextmanager
    def source_op(self, name: str) -> Iterator[str]:
        """Reserve a name for one op of the source model. If the op becomes one node, it gets it."""
        name, first = self._names.fresh(name), len(self.nodes)
        yield name
        if len(self.nodes) == first + 1:
            self.nodes[first] = replace(self.nodes[first], name=name)

    def _count(self, constants: Sequence[str]) -> None:
        self._constant_bytes += sum(self.types[name].nbytes for name in constants)
        check_constant_bytes(self._constant_bytes)
