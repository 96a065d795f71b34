"""What the commands that study one model share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from perfkit.cli.output import progress, say

if TYPE_CHECKING:
    from perfkit.lab.study.ablate import Ablation
    from perfkit.lab.study.run import RunResult
    from perfkit.lab.study.tuning.result import TuneResult

VARIANT_HELP = "fp32, bf16, bf16-wide, bf16-no-RULE, or a placement file from tune."
ModelArgument = Annotated[
    str,
    typer.Argument(
        metavar="MODEL",
        help="A built-in name such as picodet, an .onnx file, a .json graph, or module:callable.",
    ),
]
Input = Annotated[
    Path | None,
    typer.Option("--input", metavar="FILE", help="An image, .npy or .npz.  [default: seeded data]"),
]
ShapeTexts = Annotated[
    list[str] | None,
    typer.Option("--shape", metavar="NAME=1x3x320x320", help="An input's shape. Repeatable."),
]
Threads = Annotated[int, typer.Option("--threads", metavar="N", help="Threads for the kernels.")]
NoFuse = Annotated[bool, typer.Option("--no-fuse", help="Skip the fusions.")]

_SLOW_PATHS = {
    "emulated": "kernels emulate them in fp32",
    "widened": "kernels compute in fp32 and round their results",
}


def note_bf16_path(path: str) -> None:
    if path in _SLOW_PATHS:
        progress(
            f"bf16 is not expected to be faster here: without bf16 instructions, "
            f"{_SLOW_PATHS[path]} (bf16 path: {path})."
        )


def say_setting(result: "RunResult | Ablation | TuneResult") -> None:
    say(f"{result.model} on {result.cpu}, {result.threads} thread(s), bf16 path {result.bf16_path}")


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:.{2 if seconds >= 0.001 else 4}f}"
