"""What the commands that study one model share."""

import os
import signal
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from perfkit.cli.output import progress, say
from perfkit.errors import PerfkitError

if TYPE_CHECKING:
    from perfkit.lab.study.ablate import Ablation
    from perfkit.lab.study.run import RunResult
    from perfkit.lab.study.tuning.result import TuneResult

VARIANT_HELP = "fp32, bf16, bf16-wide, bf16-no-RULE, or a placement file from tune."
ModelArgument = Annotated[
    str,
    typer.Argument(
        metavar="MODEL",
        help="A built-in name such as picodet; an .onnx, .pdmodel, .json or .xml file; or "
        "module:callable.",
    ),
]
Input = Annotated[
    list[Path] | None,
    typer.Option(
        "--input",
        metavar="FILE",
        help="An image, .npy or .npz, or a folder of them. Repeatable.  [default: seeded data]",
    ),
]
ShapeTexts = Annotated[
    list[str] | None,
    typer.Option("--shape", metavar="NAME=1x3x320x320", help="An input's shape. Repeatable."),
]
Threads = Annotated[int, typer.Option("--threads", metavar="N", help="Threads for the kernels.")]
NoFuse = Annotated[bool, typer.Option("--no-fuse", help="Skip the fusions.")]

AsIs = Annotated[
    bool, typer.Option("--as-is", help="Let the engine load and place the file itself.")
]
OptionTexts = Annotated[
    list[str] | None,
    typer.Option(
        "--option", metavar="NAME=VALUE", help="One of the engine's own settings. Repeatable."
    ),
]
WithoutPasses = Annotated[
    list[str] | None,
    typer.Option(
        "--without-pass", metavar="NAME", help="Turn off one of the engine's passes. Repeatable."
    ),
]

ENGINE_HELP = "compiled, onednn, paddle, openvino, onnxruntime, torch or inductor."
USUAL_ENGINE = "[default: compiled, or the file's own engine for a model that runs as it is]"
EngineName = Annotated[
    str | None, typer.Option("--engine", metavar="NAME", help=f"{ENGINE_HELP}  {USUAL_ENGINE}")
]

_OWN_ENGINES = ("compiled", "onednn")


def parse_options(texts: Iterable[str] | None) -> dict[str, str]:
    options = {}
    for text in texts or ():
        name, separator, value = (part.strip() for part in text.partition("="))
        if not (name and separator):
            raise PerfkitError(f"cannot read the option {text!r}; write NAME=VALUE")
        options[name] = value
    return options


def engines_in_use(model: str, named: Sequence[str | None], *, as_is: object) -> list[str]:
    from perfkit.shipped.choice import USUAL_ENGINES, is_as_is
    from perfkit.shipped.sources import format_of

    if any(named) or not is_as_is(model, None, asked=bool(as_is)):
        return list(filter(None, named))
    return [USUAL_ENGINES[kind]] if (kind := format_of(model)) else []


def guard_against_crashes(engines: Iterable[str]) -> None:
    """Go on in a child process, so that a crash in an engine's library ends in one line.

    It returns only in the child. A caller that has replaced the standard streams is not forked.
    """
    foreign = [name for name in engines if name.strip().lower() not in _OWN_ENGINES]
    if not foreign or sys.stderr is not sys.__stderr__:
        return
    if not (child := os.fork()):
        # The library's own messages go to descriptor 2, and ours to a copy of it.
        sys.stderr = os.fdopen(os.dup(2), "w", buffering=1, errors="backslashreplace")
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        return

    def stop(number: int, _: object) -> None:
        os.kill(child, signal.SIGTERM)
        sys.exit(128 + number)

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, stop)
    if (status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) >= 0:
        raise typer.Exit(status)
    raise PerfkitError(
        f"the {' or '.join(foreign)} engine crashed ({signal.strsignal(-status)}); "
        "try another release of it, or another engine"
    )


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        progress(f"{note}.")


def say_setting(result: "RunResult | Ablation | TuneResult", engines: Mapping[str, str]) -> None:
    """`engines` has the version of each engine. The default engine alone goes without saying."""
    named = ", ".join(f"{name} {version}" for name, version in engines.items())
    setting = f"{result.threads} thread(s), bf16 path {result.bf16_path}"
    say(
        f"{result.model} on {result.cpu}, {setting}" + f"; {named}" * (set(engines) != {"compiled"})
    )


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:.{2 if seconds >= 0.001 else 4}f}"
