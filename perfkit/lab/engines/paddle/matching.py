"""Finds our nodes in Paddle's optimized program, whose passes keep no names.

Both graphs are walked from their inputs. An op is the nearest node of its kind and size that its
operands lead to, and the nodes that no op is matched with were fused into the one before them.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from perfkit.lab.engines import MOVEMENT_OPS, Execution
from perfkit.lab.engines.paddle.readback import OptimizedProgram, PaddleOp
from perfkit.lab.exporters.paddle_model import PaddleModel
from perfkit.lab.ir.graph import Graph, Node
from perfkit.lab.ir.names import Names

_ADDED_OPS = {"quantize": "quantize", "dequantize": "dequantize"}
_ADDED_OPS |= dict.fromkeys(("onednn_to_paddle_layout", "transfer_layout"), "reorder")
_OUR_OPS = {
    **dict.fromkeys(("fc", "matmul"), ("matmul",)),
    "depthwise_conv2d": ("conv2d",),
    "conv2d_transpose_bias": ("conv2d_transpose",),
    "pool2d": ("max_pool2d", "avg_pool2d", "global_avg_pool2d"),
    "sub": ("subtract",),
    "mul": ("multiply",),
    "div": ("divide",),
    "hard_swish": ("hardswish",),
    "hard_sigmoid": ("hardsigmoid",),
    "split_with_num": ("split",),
    "sum": ("reduce_sum",),
    "mean": ("reduce_mean",),
    "max": ("reduce_max", "maximum"),
    "min": ("reduce_min", "minimum"),
}
# Paddle folds none of these into a neighbour.
_ANCHOR_OPS = {"conv2d", "matmul", "softmax", "concat", "split", "gather", "multiclass_nms"}
_ANCHOR_OPS |= {"max_pool2d", "avg_pool2d", "global_avg_pool2d", "layer_norm", "nearest_interp"}
_ANCHOR_OPS |= {"conv2d_transpose"}


@dataclass(frozen=True)
class MatchedProgram:
    """`graph` has a node for each of Paddle's ops, in order."""

    graph: Graph
    executions: dict[str, Execution]
    counterparts: dict[str, str]
    """For a value of `graph`, the value of the written graph that it stands for."""


def match(program: OptimizedProgram, model: PaddleModel, asked: Graph) -> MatchedProgram:
    """`asked` is the graph that `model` was written from, with the precisions that we expect."""
    matcher = _OpMatcher(program, model)
    parts = [matcher.find(op) for op in program.ops]
    owners = {node.name: node for node in asked.nodes}
    names, ours = Names(asked.inputs), {name: v for v, name in model.variables.items()}
    values = {value: ours[name] for name, value in program.inputs.items()}
    stands_for, types = dict(values), {name: asked.types[name] for name in asked.inputs}
    nodes, executions, counterparts = [], {}, {}
    for op, part in zip(program.ops, parts, strict=True):
        inputs = tuple(values[value] for value in op.inputs)
        operands = [stands_for.get(value, "") for value in op.inputs]
        fused: list[Node] = []
        if part is None:
            kind = _ADDED_OPS.get(op.type, op.kernel)
            node = Node(
                f"{inputs[0]}.{kind}",
                kind,
                (),
                (),
                {},
                "fp32",
                "conversion" * (op.type in _ADDED_OPS),
                "Paddle added it",
            )
            stands_for.update(dict.fromkeys(op.outputs, operands[0]))
        else:
            owner = owners[model.source.owners[part.name]]
            node = owner
            if owner.name in names or (part.op in MOVEMENT_OPS and owner.op != part.op):
                node = replace(owner, name=part.name, op=part.op, attrs=part.attrs)
            fused = matcher.fused_into(part, operands)
            stands_for.update(zip(op.outputs, [part, *fused][-1].outputs, strict=False))
        name = names.fresh(node.name)
        for index, value in enumerate(op.outputs):
            values[value] = names.fresh(f"{name}:{index}") if index else name
            types[values[value]] = program.types[value]
            if part and stands_for.get(value) in asked.types:
                counterparts[values[value]] = stands_for[value]
        outputs = tuple(values[value] for value in op.outputs)
        nodes.append(replace(node, name=name, inputs=inputs, outputs=outputs))
        is_bf16 = op.is_bf16 and op.type not in _ADDED_OPS
        attrs = {**node.attrs, **_attributes_as_run(node, op)}
        took_in = tuple(each.op for each in fused)
        executions[name] = Execution(op.kernel, "bf16" if is_bf16 else "fp32", took_in, attrs)
    fetched = {name: program.outputs.get(model.variables[v]) for name, v in asked.outputs.items()}
    results = {name: values[value] for name, value in fetched.items() if value}
    return MatchedProgram(
        Graph(asked.inputs, {}, tuple(nodes), results, types), executions, counterparts
    )


def _attributes_as_run(node: Node, op: PaddleOp) -> dict[str, Any]:
    """Return Paddle's values for the attributes that it names as we do, such as `bias`."""
    return {
        name: type(ours)(op.attrs[name])
        for name, ours in node.attrs.items()
        if isinstance(ours, float | bool) and isinstance(op.attrs.get(name), float | int)
    }


class _OpMatcher:
    def __init__(self, program: OptimizedProgram, model: PaddleModel) -> None:
        self._program, self._graph = program, model.source.graph
        self._written = {name: value for value, name in model.variables.items()}
        # For each of Paddle's values, our value from which to look for its readers.
        self._starts = {value: self._written[name] for name, value in program.inputs.items()}
        self._matched: set[str] = set()
        self._residual_adds: set[str] = set()
        self._fused: set[str] = set()

    def find(self, op: PaddleOp) -> Node | None:
        """Return our node for this op. Call it once for each op, in order."""
        starts = [self._starts[value] for value in op.inputs]
        node = None if op.type in _ADDED_OPS else self._best(op, starts)
        self._starts.update(dict.fromkeys(op.outputs, starts[0]))
        if node:
            self._matched.add(node.name)
            self._starts.update(zip(op.outputs, node.outputs, strict=False))
            if len(starts) > len(self._varying_inputs(node)):
                adds = (each for each in self._reached(node.outputs[0]) if each.op == "add")
                joining = [each.name for each in adds if len(self._varying_inputs(each)) == 2]
                self._residual_adds.update(joining[:1])
        return node

    def fused_into(self, node: Node, operands: list[str]) -> list[Node]:
        """List the nodes after this one that have no op of their own. Match all ops first."""
        chain = [node]
        while not self._graph.is_output(result := chain[-1].outputs[0]):
            readers = self._graph.consumers(result)
            if len(readers) != 1 or readers[0].name in self._matched | self._fused:
                break
            if not set(self._varying_inputs(readers[0])) <= {result, *operands}:
                break
            chain += readers
            self._fused.add(readers[0].name)
        return chain[1:]

    def _best(self, op: PaddleOp, starts: list[str]) -> Node | None:
        kind = re.sub(r"^fused_|elementwise_|_v2$|(?<=[a-z])[23]$", "", op.type)
        result = self._program.types[op.outputs[0]]

        def fitting(nodes: Iterable[Node]) -> list[Node]:
            return [
                node
                for node in nodes
                if node.op in _OUR_OPS.get(kind, (kind,))
                and node.name not in self._matched
                and node.name not in self._residual_adds
                and (
                    kind == "multiclass_nms"
                    or self._graph.types[node.outputs[0]].size == result.size
                )
            ]

        reached = [fitting(self._reached(start)) for start in starts]
        weights = (self._written.get(name, "") for name in op.parameters)
        by_weight = fitting(
            n for w in weights if w in self._graph.weights for n in self._graph.consumers(w)
        )
        near = [
            node
            for node in reached[0]
            if node.op in _ANCHOR_OPS or len(self._varying_inputs(node)) == len(starts)
        ]
        by_all = [node for node in near if all(node in others for others in reached[1:])]
        # After ops that Paddle merged or replaced, the walk resumes at the next anchor op.
        found = by_weight if len(by_weight) == 1 else by_all or near
        return next(
            iter(found or fitting(n for n in self._graph.nodes if n.op in _ANCHOR_OPS)), None
        )

    def _reached(self, value: str) -> list[Node]:
        """List a value's readers, nearest first, looking past nodes that may have been fused."""
        found: dict[str, Node] = {}
        pending = [value]
        for value in pending:
            for node in self._graph.consumers(value):
                if node.name not in found and node.name not in self._matched:
                    found[node.name] = node
                    pending += () if node.op in _ANCHOR_OPS else node.outputs
        return list(found.values())

    def _varying_inputs(self, node: Node) -> list[str]:
        return [value for value in node.inputs if value not in self._graph.weights]
