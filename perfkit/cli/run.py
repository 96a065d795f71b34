"""perfkit run"""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from perfkit.cli.model_options import (
    ENGINE_HELP,
    USUAL_ENGINE,
    VARIANT_HELP,
    AsIs,
    Input,
    ModelArgument,
    NoFuse,
    OptionTexts,
    ShapeTexts,
    Threads,
    WithoutPasses,
    engines_in_use,
    guard_against_crashes,
    milliseconds,
    parse_options,
    print_notes,
    say_setting,
)
from perfkit.cli.options import Json
from perfkit.cli.output import print_json, print_table, say, warn

if TYPE_CHECKING:
    from perfkit.lab.study.contender import VariantResult
    from perfkit.lab.study.profile import NodeProfile
    from perfkit.lab.study.run import RunResult
    from perfkit.shipped.boxes import Survival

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
        typer.Option(metavar="NAME", help=f"{ENGINE_HELP} Repeatable.  {USUAL_ENGINE}"),
    ] = None,
    as_is: AsIs = False,
    option: OptionTexts = None,
    without_pass: WithoutPasses = None,
    scores: Annotated[
        list[str] | None,
        typer.Option(
            metavar="OUTPUT",
            help="An output that feeds an NMS outside the model; * matches anything. Repeatable.",
        ),
    ] = None,
    score_threshold: Annotated[
        float | None,
        typer.Option(metavar="T", help="The score that a candidate for that NMS must pass."),
    ] = None,
    calls: Annotated[
        int | None,
        typer.Option(metavar="N", help="Time at least this many inferences of each variant."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Time a model in several variants, and measure their error."""
    engines = ",".join(engine).split(",") if engine else None
    guard_against_crashes(
        engines_in_use(model, engines or (), as_is=as_is or option or without_pass)
    )
    from perfkit.lab.models.shapes import parse_shapes
    from perfkit.lab.study.run import run as run_model

    result = run_model(
        model,
        variants=variant or None,
        input=input_file,
        shapes=parse_shapes(shape or []),
        threads=threads,
        fuse=not no_fuse,
        profile=profile,
        save_outputs=save_outputs,
        engines=engines,
        as_is=as_is,
        options=parse_options(option),
        without_passes=without_pass or (),
        scores=scores,
        score_threshold=score_threshold,
        calls=calls,
    )
    print_notes(result.notes)
    if with_nan := [each.name for each in result.variants if each.has_nan]:
        warn(f"the outputs hold NaN in {', '.join(with_nan)}; check the inputs")
    if as_json:
        print_json(result)
        return
    _print_variants(result)
    _print_service(result)
    for each in result.variants:
        if each.profile:
            _print_profile(each.name + f" on {each.engine}" * bool(engine), each.profile)


def _print_variants(result: "RunResult") -> None:
    engines = {each.engine: each.engine_version for each in result.variants}
    say_setting(result, engines)
    columns: dict[str, Callable[[VariantResult], object]] = {
        "ms": lambda each: milliseconds(each.median),
        "95% interval": lambda each: "–".join(map(milliseconds, each.interval)),
        "ratio": lambda each: f"{each.ratio:.2f}",
        "error": lambda each: f"{each.error:.1e}" + " WRONG" * each.wrong,
        "bf16 ops": lambda each: None if each.as_is else each.bf16_ops,
        "ran in bf16": lambda each: each.ran_in_bf16 if _by_engine(result) else None,
        "conversions": lambda each: each.conversions,
        "NMS candidates": lambda each: each.nms_candidates,
        "boxes": lambda each: each.boxes_kept,
        "fp32's boxes kept": lambda each: _share(each.boxes),
        "same top-1": lambda each: _share(each.top1),
    }
    _print_columns(result, columns)
    for each in result.variants:
        if each.means:
            say(f"{each.name} on {each.engine}: {', and '.join(each.means)}.")


def _print_service(result: "RunResult") -> None:
    from perfkit.shipped.timing import CALLS_FOR_P99

    say()
    columns: dict[str, Callable[[VariantResult], object]] = {
        "loading, ms": lambda each: milliseconds(each.loading),
        "first inference, ms": lambda each: milliseconds(each.first_inference),
        "p99, ms": lambda each: milliseconds(each.p99),
        "samples/s": lambda each: f"{each.throughput:,.1f}",
    }
    _print_columns(result, columns)
    if (calls := result.variants[0].calls) < CALLS_FOR_P99:
        say(f"p99 is only the slowest of {calls} calls; for a true one, pass --calls 100 or more.")


def _print_columns(
    result: "RunResult", columns: "dict[str, Callable[[VariantResult], object]]"
) -> None:
    """A column that no variant has a figure for is left out."""
    names = {"engine": [each.engine for each in result.variants]} if _by_engine(result) else {}
    names["variant"] = [each.name for each in result.variants]
    cells = {title: list(map(cell, result.variants)) for title, cell in columns.items()}
    figures = {
        title: ["" if cell is None else str(cell) for cell in column]
        for title, column in cells.items()
        if any(cell is not None for cell in column)
    }
    rows = zip(*names.values(), *figures.values(), strict=True)
    print_table([*names, *figures], rows, numeric=figures)


def _by_engine(result: "RunResult") -> bool:
    return any(each.engine != "compiled" for each in result.variants)


def _share(survival: "Survival | None") -> str | None:
    return f"{survival.survived} of {survival.total}" if survival else None


def _print_profile(variant: str, nodes: "tuple[NodeProfile, ...]") -> None:
    counts = Counter((node.op, node.precision) for node in nodes)
    seconds = dict.fromkeys(counts, 0.0)
    for node in nodes:
        seconds[node.op, node.precision] += node.seconds
    total = sum(seconds.values()) or 1.0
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
