"""perfkit export"""

from pathlib import Path
from typing import Annotated

import typer

from perfkit.cli.model_options import (
    VARIANT_HELP,
    ModelArgument,
    NoFuse,
    ShapeTexts,
    guard_against_crashes,
    print_notes,
)
from perfkit.cli.options import Json
from perfkit.cli.output import print_json, say


def export(
    model: ModelArgument,
    out: Annotated[Path, typer.Option(metavar="F", help="An .onnx file, or OpenVINO's .xml.")],
    variant: Annotated[str, typer.Option(metavar="V", help=VARIANT_HELP)] = "bf16",
    shape: ShapeTexts = None,
    no_fuse: NoFuse = False,
    as_json: Json = False,
) -> None:
    """Write a variant or a tuned placement as ONNX or OpenVINO IR."""
    guard_against_crashes(["openvino"] if out.suffix == ".xml" else [])
    from perfkit.lab.models.shapes import parse_shapes
    from perfkit.lab.study.export import export as export_model

    result = export_model(
        model, out=out, variant=variant, shapes=parse_shapes(shape or []), fuse=not no_fuse
    )
    print_notes(result.notes)
    if as_json:
        print_json(result)
        return
    counts = f"{result.bf16_ops} bf16 op(s) and {result.conversions} conversion(s)"
    say(f"Wrote {' and '.join(result.files)}, with {counts}.")
    say("In OpenVINO, compile it with INFERENCE_PRECISION_HINT=f32, or the placement is ignored.")
