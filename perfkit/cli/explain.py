"""perfkit explain"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from perfkit.cli.model_options import (
    VARIANT_HELP,
    AsIs,
    EngineName,
    Input,
    ModelArgument,
    NoFuse,
    OptionTexts,
    ShapeTexts,
    WithoutPasses,
    engines_in_use,
    guard_against_crashes,
    parse_options,
    print_notes,
)
from perfkit.cli.options import Json
from perfkit.cli.output import print_json, print_table, say

if TYPE_CHECKING:
    from perfkit.lab.study.explain import NodeExplanation


def explain(
    model: ModelArgument,
    variant: Annotated[
        str | None, typer.Option(metavar="V", help=f"{VARIANT_HELP}  [default: bf16]")
    ] = None,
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
    engine: EngineName = None,
    input_file: Input = None,
    as_is: AsIs = False,
    option: OptionTexts = None,
    without_pass: WithoutPasses = None,
    as_json: Json = False,
) -> None:
    """Show each node's precision, the rule that decided it, and its kernel."""
    guard_against_crashes(engines_in_use(model, [engine], as_is=as_is or option or without_pass))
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
        input=input_file,
        as_is=as_is,
        options=parse_options(option),
        without_passes=without_pass or (),
    )
    print_notes(result.notes)
    if as_json:
        print_json(result)
        return
    for means in result.means:
        say(f"On {result.engine}, {means}.")
    show = _print_kernels if result.as_is else _print_nodes
    if result.against is None:
        where = f" on {result.engine} {result.engine_version}" * result.as_is
        show(f"{result.model} in {result.variant}{where}", result.nodes)
        say(", ".join(f"{count} {op}" for op, count in result.op_counts.items()))
    elif result.nodes or result.against_nodes:
        show(f"Only in {result.variant}", result.nodes)
        show(f"Only in {result.against}", result.against_nodes)
    else:
        say(f"{result.variant} and {result.against} give {result.model} the same graph.")


def _print_nodes(title: str, nodes: "tuple[NodeExplanation, ...]") -> None:
    say(f"{title}: {len(nodes)} node(s)")
    if nodes:
        print_table(
            ["node", "op", "precision", "ran as", "kernel", "rule", "reason"], map(_row, nodes)
        )
    say()


def _print_kernels(title: str, nodes: "tuple[NodeExplanation, ...]") -> None:
    say(f"{title}: {len(nodes)} kernel(s)")
    if nodes:
        rows = ([node.name, node.op, node.precision, node.kernel] for node in nodes)
        print_table(["node", "op", "ran as", "kernel"], rows)
    say()


def _row(node: "NodeExplanation") -> list[str]:
    changes = "".join(f", with {name} {value}" for name, value in node.changed_attrs.items())
    op, kernel = "+".join((node.op, *node.fused)), node.kernel + changes
    return [node.name, op, node.precision, node.ran_as or "", kernel, node.rule, node.reason]
