"""perfkit ablate"""

from typing import TYPE_CHECKING, Annotated

import typer

from perfkit.cli.model_options import (
    AsIs,
    EngineName,
    Input,
    ModelArgument,
    OptionTexts,
    ShapeTexts,
    Threads,
    WithoutPasses,
    engines_in_use,
    guard_against_crashes,
    parse_options,
    print_notes,
    say_setting,
)
from perfkit.cli.options import Json
from perfkit.cli.output import print_json, print_table, progress, say

if TYPE_CHECKING:
    from perfkit.lab.study.ablate import Ablation, RuleEffect


def ablate(
    model: ModelArgument,
    input_file: Input = None,
    shape: ShapeTexts = None,
    threads: Threads = 1,
    engine: EngineName = None,
    passes: Annotated[
        bool,
        typer.Option(
            "--passes",
            help="Find the engine's pass that makes the model crash, go wrong or run slowly.",
        ),
    ] = False,
    variant: Annotated[
        str | None,
        typer.Option(metavar="V", help="Search only fp32, or only bf16.  [default: both]"),
    ] = None,
    max_error: Annotated[
        float | None,
        typer.Option(
            metavar="E",
            help="The error above which a result is wrong.  [default: 0.001; 0.25 in bf16 or int8]",
        ),
    ] = None,
    as_is: AsIs = False,
    option: OptionTexts = None,
    without_pass: WithoutPasses = None,
    as_json: Json = False,
) -> None:
    """Measure what each placement rule is worth, or find the engine's pass that does harm."""
    guard_against_crashes(engines_in_use(model, [engine], as_is=as_is or passes))
    from perfkit.lab.models.shapes import parse_shapes
    from perfkit.lab.study.ablate import ablate as ablate_model

    result = ablate_model(
        model,
        input=input_file,
        shapes=parse_shapes(shape or []),
        threads=threads,
        engine=engine,
        passes=passes,
        variant=variant,
        max_error=max_error,
        progress=progress,
        as_is=as_is,
        options=parse_options(option),
        without_passes=without_pass or (),
    )
    print_notes(result.notes)
    if as_json:
        print_json(result)
        return
    say_setting(result, {result.engine: result.engine_version})
    if not result.rules:
        _print_search(result)
        return
    header = ["rule turned off", "time ratio", "95% interval", "error", "conversions"]
    if result.rules[0].boxes_with:
        header += ["NMS candidates", "fp32's boxes kept"]
    print_table(header, map(_row, result.rules), numeric=header[1:])
    say("A ratio above 1 means that the rule saves time. Arrows lead from rule on to rule off.")
    for effect in result.rules:
        if effect.expressible and effect.means:
            say(f"Without {effect.rule}, {effect.means}.")


def _print_search(result: "Ablation") -> None:
    if not (found := result.finding):
        say(f"No pass is at fault: {'; '.join(result.checked)}.")
        return
    options = [f"{name}={value}" for name, value in found.options.items()]
    case = found.variant + f" with {' and '.join(options)}" * bool(options)
    if result.checked:
        say(f"Checked first: {'; '.join(result.checked)}.")
    if found.symptom == "crash":
        say(f"{case} fails: {found.cause}.")
    elif found.symptom == "wrong":
        say(f"{case} is wrong: its error against the reference is {found.error_with:.2g}.")
    else:
        low, high = found.interval
        say(f"{case} takes {found.ratio:.2f} times as long as it need ({low:.2f}–{high:.2f}).")
    if op := found.first_wrong_op:
        say(f"The first op to go wrong is {op.name} ({op.op}), with an error of {op.error:.2g}.")
    effort = f"{result.trials} trials among {result.passes} passes"
    if not result.culprits:
        say(f"No pass was found whose removal cures it, in {effort}; try another release.")
        return
    say(f"At fault: {' and '.join(result.culprits)}, found in {effort}.")
    flags = [f"--option {each}" for each in options]
    flags += [f"--without-pass {name}" for name in result.culprits]
    say(f"With {' '.join(flags)}, the error is {found.error_without:.2g}.")


def _row(effect: "RuleEffect") -> list[str]:
    if not effect.expressible:
        return [effect.rule, "no means"]
    if not effect.changes_graph:
        return [effect.rule, "same graph"]
    low, high = effect.interval
    row = [effect.rule, f"{effect.ratio:.3f}", f"{low:.3f}–{high:.3f}"]
    row.append(f"{effect.error_with:.2e} → {effect.error_without:.2e}")
    row.append(f"{effect.conversions_with} → {effect.conversions_without}")
    if (on := effect.boxes_with) and (off := effect.boxes_without):
        row.append(f"{effect.nms_candidates_with:,} → {effect.nms_candidates_without:,}")
        row.append(f"{on.survived} → {off.survived} of {on.total}")
    return row
