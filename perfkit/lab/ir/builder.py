"""Builds a graph node by node, checking each as it comes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from perfkit.lab.ir.graph import Array, Graph, GraphError, Node
from perfkit.lab.ir.names import Names
from perfkit.lab.ir.spec import InvalidOp, require, spec_of
from perfkit.lab.ir.tensor_type import DTYPES, DType, TensorType
from perfkit.shipped.arrays import MAX_TENSOR_BYTES

MAX_RANK = 16


class GraphBuilder:
    """Every method returns value names. A name that is taken gets a number after it."""

    def __init__(self) -> None:
        self.types: dict[str, TensorType] = {}
        self.weights: dict[str, Array] = {}
        self.nodes: list[Node] = []
        self._inputs: list[str] = []
        self._names = Names()

    def input(self, name: str, shape: Sequence[int], dtype: DType = "float32") -> str:
        name = self._define(name, TensorType(tuple(shape), dtype))
        self._inputs.append(name)
        return name

    def weight(self, name: str, values: ArrayLike, dtype: DType | None = None) -> str:
        """Add a constant. `dtype` defaults to that of the values."""
        array = np.asarray(values, dtype="float32" if dtype == "bfloat16" else dtype)
        name = self._define(name, TensorType(array.shape, dtype or cast(DType, array.dtype.name)))
        self.weights[name] = array
        return name

    def add(self, op: str, name: str, /, *inputs: str, **attrs: Any) -> str:
        """Append an op that has one result."""
        (result,) = self.add_node(op, name, inputs, attrs).outputs
        return result

    def add_node(self, op: str, name: str, inputs: Sequence[str], attrs: Mapping[str, Any]) -> Node:
        """Append any op. One result takes the node's name; several are `name:0`, `name:1`…"""
        node = Node(name, op, tuple(inputs), (), attrs)
        try:
            for value in inputs:
                require(value in self.types, f"its input {value!r} is not defined")
            spec = spec_of(op)
            node = self._with_shape_operand_as_attribute(node)
            attrs = spec.checked_attrs(node.attrs)
            results = spec.result_types([self.types[value] for value in node.inputs], attrs)
        except InvalidOp as problem:
            raise node.error(str(problem)) from None
        if len(results) == 1:
            name = self._define(name, results[0])
            outputs: tuple[str, ...] = (name,)
        else:
            name = self._names.fresh(name)
            outputs = tuple(self._define(f"{name}:{i}", kind) for i, kind in enumerate(results))
        self.nodes.append(replace(node, name=name, outputs=outputs, attrs=attrs))
        return self.nodes[-1]

    def finish(self, outputs: Mapping[str, str] | Sequence[str]) -> Graph:
        """`outputs` lists values, or maps the names that callers see to values."""
        named = dict(outputs) if isinstance(outputs, Mapping) else {v: v for v in outputs}
        if not named:
            raise GraphError("the graph has no outputs; name at least one")
        for value in named.values():
            if value not in self.types:
                raise GraphError(f"the output {value!r} is not defined; name an op's result")
        return Graph(
            tuple(self._inputs), dict(self.weights), tuple(self.nodes), named, dict(self.types)
        )

    def _with_shape_operand_as_attribute(self, node: Node) -> Node:
        """Shapes are static, so a reshape's target written as an operand becomes its attribute."""
        if node.op != "reshape" or len(node.inputs) != 2:
            return node
        data, shape = node.inputs
        require(shape in self.weights, f"its shape {shape!r} must be a weight with values")
        return replace(node, inputs=(data,)).with_attrs(shape=self.weights[shape].tolist())

    def _define(self, name: str, kind: TensorType) -> str:
        check_limits(name, kind)
        name = self._names.fresh(name)
        self.types[name] = kind
        return name


def check_limits(name: str, kind: TensorType) -> None:
    if kind.dtype not in DTYPES:
        raise GraphError(f"{name!r} is {kind.dtype}; use one of: {', '.join(DTYPES)}")
    if kind.rank > MAX_RANK or kind.nbytes > MAX_TENSOR_BYTES:
        limit = f"{MAX_TENSOR_BYTES // 2**30} GiB and {MAX_RANK} dimensions"
        raise GraphError(f"{name!r} is {kind}, over the limit of {limit}; use a smaller shape")
