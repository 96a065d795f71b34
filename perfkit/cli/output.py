"""Printing: results on stdout, progress and warnings on stderr. Text is never read as markup."""

import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def print_json(document: Any) -> None:
    """Print dataclasses, pydantic models or plain data as strict JSON: NaN and ∞ become null."""
    from pydantic_core import to_json

    print(to_json(document, indent=2, inf_nan_mode="null").decode())


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[str]], numeric: Iterable[str] = ()
) -> None:
    """Print a table; the columns named in `numeric` are aligned right."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    right = set(numeric)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for title in header:
        table.add_column(
            Text(title), justify="right" if title in right else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*(Text(_printable(cell)) for cell in row))
    # A pipe or a log has no width to wrap at.
    Console(width=None if sys.stdout.isatty() else 400).print(table)


def say(text: str = "") -> None:
    print(_printable(text), flush=True)


def progress(text: str) -> None:
    print(_printable(text), file=sys.stderr, flush=True)


def warn(text: str) -> None:
    progress(f"warning: {text}")


def _printable(text: str) -> str:
    """A commit message must not be able to drive the terminal."""
    return _CONTROL_CHARACTERS.sub("\ufffd", text)
