"""perfkit explain"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from perfkit.cli.model_options import (
    VARIANT_HELP,
    ModelArgument,
    NoFuse,
    ShapeTexts,
    note_bf16_path,
)
from perfkit.cli.options import Json
from perfkit.cli.output import print_json, print_table, say

if TYPE_CHECKING:
    from perfkit.lab.study.explain import NodeExplanation


def explain(
    model: ModelArgument,
    variant: Annotated[str, typer.Option(metavar="V", help=VARIANT_HELP)] = "bf16",
    against: Annotated[
        str | None, typer.Option(metavar="V", help="Show only what differs from this variant.")
    ] = None,
    shape: ShapeTexts = None,
    no_fuse: NoFuse = False,
    svg: Annotated[
        Path | None, typer.Option(metavar="F", help="Draw the graph, coloured by precision.")
    ] = None,
    save_graph: Annotated[
        Path | None, typer.Option(metavar="F.json", help="Write the model as a JSON graph.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Show each node's precision, the rule that decided it, and its kernel."""
    from perfkit.lab.models.shapes import parse_shapes
    from perfkit.lab.study.explain import explain as explain_model

    result = explain_model(
        model,
        variant=variant,
        against=against,
        shapes=parse_shapes(shape or []),
        fuse=not no_fuse,
        svg=svg,
        save_graph=save_graph,
    )
    note_bf16_path(result.bf16_path)
    if as_json:
        print_json(result)
    elif result.against is None:
        _print_nodes(f"{result.model} in {result.variant}", result.nodes)
        say(", ".join(f"{count} {op}" for op, count in result.op_counts.items()))
    elif result.nodes or result.against_nodes:
        _print_nodes(f"Only in {result.variant}", result.nodes)
        _print_nodes(f"Only in {result.against}", result.against_nodes)
    else:
        say(f"{result.variant} and {result.against} give {result.model} the same graph.")


def _print_nodes(title: str, nodes: "tuple[NodeExplanation, ...]") -> None:
    say(f"{title}: {len(nodes)} node(s)")
    if nodes:
        print_table(
            ["node", "op", "precision", "kernel", "rule", "reason"],
            (
                [n.name, "+".join((n.op, *n.fused)), n.precision, n.kernel, n.rule, n.reason]
                for n in nodes
            ),
        )
    say()
