"""This is the base for engines that run perfkit's own placement node by node, inside torch."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

from perfkit.lab.engines import MOVEMENT_OPS, Execution, Inputs, Program, RanAs
from perfkit.lab.ir.graph import Array, Node
from perfkit.lab.models.model import Model
from perfkit.lab.passes.fusion import fused_ops
from perfkit.lab.passes.variant import Variant
from perfkit.lab.runtime.executable import Executable


class LoweredProgram(Program):
    def __init__(self, model: Model, variant: Variant, executable: Executable) -> None:
        super().__init__(model, variant)
        self.graph, self._executable = executable.graph, executable

    @cached_property
    def executions(self) -> Mapping[str, Execution]:
        return {
            step.node.name: Execution(
                step.kernel.name,
                _ran_as(step.node, step.kernel.computes_in_bf16),
                fused_ops(step.node),
                step.node.attrs,
            )
            for step in self._executable.steps
        }

    def bind(self, inputs: Inputs) -> Callable[[], object]:
        return self._executable.bind(inputs)

    def run(self, inputs: Inputs) -> dict[str, Array]:
        return self._executable.run(inputs)

    def nms_values(self, inputs: Inputs) -> dict[str, Sequence[Array]]:
        nodes = self.graph.nodes_of("multiclass_nms")
        wanted = {value for node in nodes for value in node.inputs + node.outputs}
        seen = {**self.graph.weights, **inputs}

        def keep(_: Node, name: str, contents: Array) -> None:
            if name in wanted:
                seen[name] = contents

        self.watch(inputs, keep)
        return {node.name: [seen[value] for value in node.inputs + node.outputs] for node in nodes}

    def watch(self, inputs: Inputs, see: Callable[[Node, str, Array], None]) -> None:
        self._executable.watch(inputs, see)

    def time_nodes(self, inputs: Inputs, runs: int) -> list[list[float]]:
        return self._executable.time_nodes(inputs, runs)


def _ran_as(node: Node, computes_in_bf16: bool) -> RanAs:
    if node.precision == "fp32":
        return "fp32"
    return "bf16" if computes_in_bf16 or node.op in MOVEMENT_OPS else "widened"
