"""Says which precision each node got, under which rule, and which kernel runs it."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from perfkit.cpu import Bf16Path
from perfkit.errors import PerfkitError
from perfkit.files import output_path
from perfkit.lab.engines import DEFAULT_ENGINE, Program, RanAs, load_engine
from perfkit.lab.importers.json_graph_writer import save_json_graph
from perfkit.lab.ir.graph import Node
from perfkit.lab.ir.tensor_type import Shapes
from perfkit.lab.models.loader import load_model
from perfkit.lab.passes.variant import parse_variant
from perfkit.lab.runtime import onednn
from perfkit.lab.runtime.threads import using_threads
from perfkit.lab.study.notes import changed_attrs, engine_notes
from perfkit.lab.study.picture import draw


@dataclass(frozen=True)
class NodeExplanation:
    """`precision` is what was asked for, and `ran_as` what the engine did, if it says.

    `fused` lists the ops that the node took in, such as a residual add or an activation.
    `changed_attrs` has the attributes that the engine altered, with the values that it used.
    """

    name: str
    op: str
    precision: str
    rule: str
    reason: str
    kernel: str
    fused: tuple[str, ...]
    ran_as: RanAs | None
    changed_attrs: dict[str, Any]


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
    engine: str
    engine_version: str
    means: tuple[str, ...]
    notes: tuple[str, ...]


def explain(
    model: str | Path,
    *,
    variant: str | Path = "bf16",
    against: str | Path | None = None,
    shapes: Shapes | None = None,
    fuse: bool = True,
    svg: str | Path | None = None,
    save_graph: str | Path | None = None,
    engine: str = DEFAULT_ENGINE,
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
    runner, variants = load_engine(engine), [chosen, rival] if rival else [chosen]
    means = [text for each in variants for text in runner.means(each)]
    loaded = load_model(model, shapes)
    with using_threads(1):
        programs = [runner.build(loaded, each, 1, fuse=fuse) for each in variants]
        program, other = programs[0], programs[1] if rival else None
        shown = _differing_nodes(program, other)
    if save_graph is not None:
        save_json_graph(loaded.graph, save_graph)
    if svg is not None:
        title = f"{model}: {chosen.name}" + (f" against {rival.name} (dashed)" if rival else "")
        names = {node.name for node in shown}
        draw(program.graph_as_run, names, other.graph_as_run if other else None, title, svg)
    return Explanation(
        model=str(model),
        variant=chosen.name,
        bf16_path=onednn.bf16_path(),
        op_counts=dict(Counter(node.op for node in program.graph.nodes).most_common()),
        nodes=_explained(shown, program),
        against=rival.name if rival else None,
        against_nodes=_explained(_differing_nodes(other, program), other) if other else (),
        engine=runner.name,
        engine_version=runner.version,
        means=tuple(dict.fromkeys(means)),
        notes=tuple(engine_notes(runner, programs)),
    )


def _differing_nodes(program: Program, other: Program | None) -> list[Node]:
    """List the nodes that `other` lacks, or has in another precision or fused otherwise."""

    def essence(node: Node, of: Program) -> tuple[object, ...]:
        done = of.executions[node.name]
        return node.op, node.precision, done.ran_as, done.fused

    theirs = {node.name: essence(node, other) for node in other.graph.nodes} if other else {}
    return [node for node in program.graph.nodes if theirs.get(node.name) != essence(node, program)]


def _explained(nodes: list[Node], program: Program) -> tuple[NodeExplanation, ...]:
    def explanation(node: Node) -> NodeExplanation:
        done = program.executions[node.name]
        return NodeExplanation(
            name=node.name,
            op=node.op,
            precision=node.precision,
            rule=str(node.rule),
            reason=node.reason,
            kernel=done.kernel,
            fused=done.fused,
            ran_as=done.ran_as,
            changed_attrs=changed_attrs(node, program),
        )

    return tuple(map(explanation, nodes))
