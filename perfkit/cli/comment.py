"""perfkit comment"""

from pathlib import Path
from typing import Annotated

import typer

from perfkit.cli.output import say


def comment(
    number: Annotated[int, typer.Argument(min=1, help="The pull request's number.")],
    file: Annotated[Path, typer.Argument(help="The Markdown that `perfkit gate` printed.")],
    name: Annotated[str, typer.Option(help="Each name has a comment of its own.")] = "perfkit",
) -> None:
    """Keep one comment on a GitHub pull request. Needs $GITHUB_TOKEN and $GITHUB_REPOSITORY."""
    from perfkit.tracker.github import keep_comment

    say(keep_comment(number, name, file.read_text("utf-8-sig", errors="replace")))
