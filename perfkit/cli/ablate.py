"""perfkit ablate"""

from typing import TYPE_CHECKING

from perfkit.cli.model_options import (
    EngineName,
    Input,
    ModelArgument,
    ShapeTexts,
    Threads,
    guard_against_crashes,
    print_notes,
    say_setting,
)
from perfkit.cli.options import Json
from perfkit.cli.output import print_json, print_table, say

if TYPE_CHECKING:
    from perfkit.lab.study.ablate import RuleEffect


def ablate(
    model: ModelArgument,
    input_file: Input = None,
    shape: ShapeTexts = None,
    threads: Threads = 1,
    engine: EngineName = "compiled",
    as_json: Json = False,
) -> None:
    """Turn each placement rule off in turn, and measure its effect on time and error."""
    guard_against_crashes([engine])
    from perfkit.lab.models.shapes import parse_shapes
    from perfkit.lab.study.ablate import ablate as ablate_model

    result = ablate_model(
        model, input=input_file, shapes=parse_shapes(shape or []), threads=threads, engine=engine
    )
    print_notes(result.notes)
    if as_json:
        print_json(result)
        return
    say_setting(result, {result.engine: result.engine_version})
    header = ["rule turned off", "time ratio", "95% interval", "error", "conversions"]
    if result.rules[0].boxes_with:
        header += ["NMS candidates", "fp32's boxes kept"]
    print_table(header, map(_row, result.rules), numeric=header[1:])
    say("A ratio above 1 means that the rule saves time. Arrows lead from rule on to rule off.")
    for effect in result.rules:
        if effect.expressible and effect.means:
            say(f"Without {effect.rule}, {effect.means}.")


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
