"""Figures for mail and pull requests. matplotlib is slow to import, so only drawing imports it."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from perfkit.tracker.report.contents import Contents

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMATS = ("svg", "png")


def available(contents: Contents) -> dict[str, Callable[[], "Figure"]]:
    """For each figure's name, the function that draws it."""
    history = {"history": partial(_history, contents)} if contents.history.series else {}
    extra = {name: draw for page in contents.extra_pages for name, draw in page.figures.items()}
    return {**history, **extra}


def _history(contents: Contents) -> "Figure":
    from perfkit.tracker.report import panels

    return panels.history(contents)
