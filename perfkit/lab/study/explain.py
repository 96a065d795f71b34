"""Says which precision each node got, under which rule, and which kernel runs it."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from perfkit.cpu import Bf16Path
from perfkit.errors import PerfkitError
from perfkit.files import output_path
from perfkit.lab.importers.json_graph_writer import save_json_graph
from perfkit.lab.ir.graph import Graph, Node
from perfkit.lab.ir.tensor_type import Shapes
from perfkit.lab.models.loader import load_model
from perfkit.lab.passes.pipeline import apply_variant
from perfkit.lab.passes.variant import parse_variant
from perfkit.lab.runtime import onednn
from perfkit.lab.runtime.program import Program
from perfkit.lab.study.difference import differing_nodes, fused_ops
from perfkit.lab.study.picture import draw


@dataclass(frozen=True)
class NodeExplanation:
    """`fused` lists what a convolution or a linear layer took in: a residual, an activation."""

    name: str
    op: str
    precision: str
    rule: str
    reason: str
    kernel: str
    fused: tuple[str, ...]


@dataclass(frozen=True)
class Explanation:
    """With `against`, `nodes` holds only the nodes that differ, and `against_nodes` the other
    variant's side of the difference. `op_counts` always covers the whole graph."""

    model: str
    variant: str
    bf16_path: Bf16Path
    op_counts: dict[str, int]
    nodes: tuple[NodeExplanation, ...]
    against: str | None
    against_nodes: tuple[NodeExplanation, ...]


def explain(
    model: str | Path,
    *,
    variant: str | Path = "bf16",
    against: str | Path | None = None,
    shapes: Shapes | None = None,
    fuse: bool = True,
    svg: str | Path | None = None,
    save_graph: str | Path | None = None,
) -> Explanation:
    """`svg` draws the variant; `save_graph` writes the model, before any pass, as a JSON graph."""
    chosen = parse_variant(variant)
    rival = None if against is None else parse_variant(against)
    if save_graph is not None:
        save_graph = output_path(save_graph, sparing=[model, variant, against])
    if svg is not None:
        svg = output_path(svg, sparing=[model, variant, against, save_graph])
        if svg.suffix.lower() not in ("", ".svg"):
            raise PerfkitError(f"cannot draw {svg}: the picture is an SVG; end its name in .svg")
    original = load_model(model, shapes).graph
    graph = apply_variant(original, chosen, fuse=fuse)
    other = None if rival is None else apply_variant(original, rival, fuse=fuse)
    if save_graph is not None:
        save_json_graph(original, save_graph)
    if svg is not None:
        title = f"{model}: {chosen.name}" + (f" against {rival.name} (dashed)" if rival else "")
        draw(graph, other, title, svg)
    return Explanation(
        model=str(model),
        variant=chosen.name,
        bf16_path=onednn.bf16_path(),
        op_counts=dict(Counter(node.op for node in graph.nodes).most_common()),
        nodes=_explained(graph, other),
        against=rival.name if rival else None,
        against_nodes=_explained(other, graph) if other else (),
    )


def _explained(graph: Graph, other: Graph | None) -> tuple[NodeExplanation, ...]:
    kernels = Program(graph).kernels
    return tuple(
        _explanation(node, kernels[node.name])
        for node in (differing_nodes(graph, other) if other else graph.nodes)
    )


def _explanation(node: Node, kernel: str) -> NodeExplanation:
    return NodeExplanation(
        node.name, node.op, node.precision, str(node.rule), node.reason, kernel, fused_ops(node)
    )
