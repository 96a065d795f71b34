"""perfkit run"""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from perfkit.cli.model_options import (
    ENGINE_HELP,
    VARIANT_HELP,
    Input,
    ModelArgument,
    NoFuse,
    ShapeTexts,
    Threads,
    guard_against_crashes,
    milliseconds,
    print_notes,
    say_setting,
)
from perfkit.cli.options import Json
from perfkit.cli.output import print_json, print_table, say, warn

if TYPE_CHECKING:
    from perfkit.lab.study.profile import NodeProfile
    from perfkit.lab.study.run import RunResult

_TOP = 8


def run(
    model: ModelArgument,
    variant: Annotated[
        list[str] | None,
        typer.Option(
            metavar="V",
            help=f"{VARIANT_HELP} Repeatable.  [default: fp32, bf16]",
        ),
    ] = None,
    input_file: Input = None,
    shape: ShapeTexts = None,
    threads: Threads = 1,
    no_fuse: NoFuse = False,
    profile: Annotated[
        bool, typer.Option("--profile", help="Show the time per op, and where the error grows.")
    ] = False,
    save_outputs: Annotated[
        Path | None, typer.Option(metavar="F.npz", help="Save the last variant's outputs.")
    ] = None,
    engine: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help=f"{ENGINE_HELP} Repeatable.  [default: compiled]"),
    ] = None,
    as_json: Json = False,
) -> None:
    """Time a model in several variants, and measure their error."""
    engines = ",".join(engine or ["compiled"]).split(",")
    guard_against_crashes(engines)
    from perfkit.lab.models.shapes import parse_shapes
    from perfkit.lab.study.run import run as run_model

    result = run_model(
        model,
        variants=variant or ("fp32", "bf16"),
        input=input_file,
        shapes=parse_shapes(shape or []),
        threads=threads,
        fuse=not no_fuse,
        profile=profile,
        save_outputs=save_outputs,
        engines=engines,
    )
    print_notes(result.notes)
    if with_nan := [each.name for each in result.variants if each.has_nan]:
        warn(f"the outputs hold NaN in {', '.join(with_nan)}; check the inputs")
    if as_json:
        print_json(result)
        return
    _print_variants(result)
    for each in result.variants:
        if each.profile:
            _print_profile(each.name + f" on {each.engine}" * bool(engine), each.profile)


def _print_variants(result: "RunResult") -> None:
    engines = {each.engine: each.engine_version for each in result.variants}
    say_setting(result, engines)
    by_engine = set(engines) != {"compiled"}
    figures = ["ms", "95% interval", "ratio", "error", "bf16 ops"]
    figures += ["ran in bf16"] * by_engine + ["conversions"]
    if result.variants[0].boxes:
        figures += ["NMS candidates", "fp32's boxes kept"]
    rows = []
    for each in result.variants:
        row = [each.engine] * by_engine + [each.name, milliseconds(each.median)]
        row += [
            "–".join(map(milliseconds, each.interval)),
            f"{each.ratio:.2f}",
            f"{each.error:.1e}",
        ]
        row += [str(each.bf16_ops), *[str(each.ran_in_bf16)] * by_engine, str(each.conversions)]
        if each.boxes:
            row += [str(each.nms_candidates), f"{each.boxes.survived} of {each.boxes.total}"]
        rows.append(row)
    print_table(["engine"] * by_engine + ["variant", *figures], rows, numeric=figures)
    for each in result.variants:
        if each.means:
            say(f"{each.name} on {each.engine}: {', and '.join(each.means)}.")


def _print_profile(variant: str, nodes: "tuple[NodeProfile, ...]") -> None:
    counts = Counter((node.op, node.precision) for node in nodes)
    seconds = dict.fromkeys(counts, 0.0)
    for node in nodes:
        seconds[node.op, node.precision] += node.seconds
    total = sum(seconds.values())
    say(f"\n{variant}: time per op")
    print_table(
        ["op", "precision", "nodes", "ms", "share"],
        (
            [*key, str(counts[key]), f"{spent * 1000:.3f}", f"{spent / total:.0%}"]
            for key, spent in sorted(seconds.items(), key=lambda item: -item[1])
        ),
        numeric=["nodes", "ms", "share"],
    )
    growing = [node for node in nodes if (node.error_added or 0) > 0]
    if growing:
        say(f"\n{variant}: where the error grows most")
        print_table(
            ["node", "op", "precision", "error", "added"],
            (
                [node.name, node.op, node.precision, f"{node.error:.1e}", f"{node.error_added:.1e}"]
                for node in sorted(growing, key=lambda node: -(node.error_added or 0))[:_TOP]
            ),
            numeric=["error", "added"],
        )
