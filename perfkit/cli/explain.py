"""perfkit explain"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from perfkit.cli.model_options import (
    VARIANT_HELP,
    EngineName,
    ModelArgument,
    NoFuse,
    ShapeTexts,
    guard_against_crashes,
    print_notes,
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
    engine: EngineName = "compiled",
    as_json: Json = False,
) -> None:
    """Show each node's precision, the rule that decided it, and its kernel."""
    guard_against_crashes([engine])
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
        engine=engine,
    )
    print_notes(result.notes)
    if as_json:
        print_json(result)
        return
    for means in result.means:
        say(f"On {result.engine}, {means}.")
    if result.against is None:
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
            ["node", "op", "precision", "ran as", "kernel", "rule", "reason"], map(_row, nodes)
        )
    say()


def _row(node: "NodeExplanation") -> list[str]:
    changes = "".join(f", with {name} {value}" for name, value in node.changed_attrs.items())
    op, kernel = "+".join((node.op, *node.fused)), node.kernel + changes
    return [node.name, op, node.precision, node.ran_as or "", kernel, node.rule, node.reason]
