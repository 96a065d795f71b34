"""Writes a lowered graph as one flat Python function, a line to a node."""

import re
from collections.abc import Callable
from typing import Any

from torch import Tensor

from perfkit.lab.ir.graph import Graph
from perfkit.lab.ir.names import Names
from perfkit.lab.runtime.expression import Call, Variable, call
from perfkit.lab.runtime.lowering import LoweredGraph, finished_values

FILE_NAME = "<perfkit program>"


class GeneratedFunction:
    """The function is `program(*inputs)`. If `probed`, it first takes a hook for each step.

    Nothing from a model reaches the source as code: names are reduced to identifiers, and any
    argument but a small literal is bound by reference.
    """

    def __init__(self, graph: Graph, lowered: LoweredGraph, *, probed: bool) -> None:
        self._names = Names(["program", "probe"])
        self._variables: dict[str, str] = {}
        self._bound: dict[str, Any] = {}
        self._bound_names: dict[int, str] = {}
        parameters = ["probe"] * probed + [self._variable(name) for name in graph.inputs]
        lines = [f"def program({', '.join(parameters)}):"]
        for index in range(len(lowered.steps)):
            lines.append("    " + "; ".join(self._statements(graph, lowered, index, probed)))
        results = [self._render(call(Tensor.contiguous, result)) for result in lowered.outputs]
        lines.append(f"    return ({', '.join(results)},)")
        self.source = "\n".join(lines) + "\n"
        exec(compile(self.source, FILE_NAME, "exec"), self._bound)
        self.function: Callable[..., tuple[Tensor, ...]] = self._bound["program"]

    @staticmethod
    def step_at(line_number: int) -> int:
        """Return the index of the step on this line of the source. The first line is the `def`."""
        return line_number - 2

    def _statements(
        self, graph: Graph, lowered: LoweredGraph, index: int, probed: bool
    ) -> list[str]:
        node, kernel = lowered.steps[index].node, lowered.steps[index].kernel
        targets = ", ".join(map(self._variable, node.outputs))
        statements = [f"{targets} = {self._render(kernel.expression)}"]
        if probed:
            statements.append(f"probe({index}, {targets})")
        finished = [self._variables[value] for value in finished_values(graph, node)]
        if finished:  # Freed at once, a buffer is reused while it is still in the cache.
            statements.append(f"del {', '.join(finished)}")
        return statements

    def _render(self, item: Any) -> str:
        if isinstance(item, Variable):
            return self._variable(item.name)
        if isinstance(item, Call):
            arguments = [self._render(arg) for arg in item.args]
            arguments += [f"{key}={self._render(value)}" for key, value in item.keywords.items()]
            return f"{self._bind(item.function)}({', '.join(arguments)})"
        return repr(item) if _is_literal(item) else self._bind(item)

    def _variable(self, value: str) -> str:
        if value not in self._variables:
            self._variables[value] = self._names.fresh(f"v_{_identifier(value)}")
        return self._variables[value]

    def _bind(self, item: Any) -> str:
        if id(item) not in self._bound_names:
            wanted = getattr(item, "__name__", "constant")
            name = self._names.fresh(f"_{_identifier(wanted).strip('_')}")
            self._bound_names[id(item)] = name
            self._bound[name] = item
        return self._bound_names[id(item)]


def _identifier(text: str) -> str:
    return re.sub(r"\W", "_", text, flags=re.ASCII)[-60:]


def _is_literal(item: Any) -> bool:
    if type(item) is tuple:
        return all(map(_is_literal, item))
    if type(item) is str:
        return item == _identifier(item)
    return item is None or type(item) in (bool, int)
