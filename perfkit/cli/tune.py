"""perfkit tune"""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from perfkit.cli.model_options import (
    ModelArgument,
    ShapeTexts,
    Threads,
    guard_against_crashes,
    print_notes,
    say_setting,
)
from perfkit.cli.options import Json
from perfkit.cli.output import print_json, print_table, progress, say

if TYPE_CHECKING:
    from perfkit.lab.study.tuning.result import TimedPlacement, TuneResult


def tune(
    model: ModelArgument,
    max_error: Annotated[
        float,
        typer.Option(metavar="E", help="The most relative L2 error in any output, such as 0.01."),
    ],
    out: Annotated[Path, typer.Option(metavar="F.json", help="The placement file to write.")],
    input_files: Annotated[
        list[Path] | None,
        typer.Option(
            "--input",
            metavar="FILE",
            help="An image, .npy or .npz. Repeatable; the last third only checks the result."
            "  [default: seeded data]",
        ),
    ] = None,
    shape: ShapeTexts = None,
    threads: Threads = 1,
    plot: Annotated[
        Path | None,
        typer.Option(
            metavar="F", help="Time against error, as .svg, .png or .pdf.  [default: F.json.svg]"
        ),
    ] = None,
    engine: Annotated[
        str, typer.Option(metavar="NAME", help="compiled, onednn or openvino.")
    ] = "compiled",
    as_json: Json = False,
) -> None:
    """Find the fastest placement on this CPU within an error budget."""
    guard_against_crashes([engine])
    from perfkit.lab.models.shapes import parse_shapes
    from perfkit.lab.study.tune import tune as tune_model

    result = tune_model(
        model,
        max_error=max_error,
        out=out,
        inputs=input_files or (),
        shapes=parse_shapes(shape or []),
        threads=threads,
        plot=plot,
        progress=progress,
        engine=engine,
    )
    print_notes(result.notes)
    if as_json:
        print_json(result)
        return
    say_setting(result, {result.engine: result.engine_version})
    header = ["placement", "time ÷ fp32", "95% interval", "error", "bf16 ops", "conversions", ""]
    print_table(header, (_row(each, result) for each in result.placements), numeric=header[1:-1])
    say(_verdict(result))
    if result.held_out:
        count = len(result.held_out)
        say(f"On the {count} input(s) held out of the search it is {result.held_out_error:.2e}.")
    else:
        say("No input was held out of the search; give several with --input to check on some.")
    options = f"--variant {shlex.quote(result.out)}"
    options += f" --engine {result.engine}" * (result.engine != "compiled")
    say(f"Wrote {result.out} and {result.plot}. Use it with {options}")


def _row(each: "TimedPlacement", result: "TuneResult") -> list[str]:
    low, high = each.interval
    interval = "" if each.kind == "fp32" else f"{low:.3f}–{high:.3f}"
    note = "chosen" if each.chosen else "over the budget" if each.error > result.max_error else ""
    counts = map(str, (each.bf16_ops, each.conversions))
    return [each.kind, f"{each.ratio:.3f}", interval, f"{each.error:.2e}", *counts, note]


def _verdict(result: "TuneResult") -> str:
    error = f"Its error is {result.error:.2e}, of {result.max_error:g} allowed."
    if result.kind == "fp32":
        return f"fp32 is the fastest here: nothing within the budget clearly beats it. {error}"
    name = "Plain bf16" if result.kind == "bf16" else "A mixed placement"
    return f"{name} is the fastest here, at {result.ratio:.2f} of fp32's time. {error}"
