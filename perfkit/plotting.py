"""The one style of perfkit's figures. matplotlib is slow to import, so only drawing imports it."""

import io
import threading
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BLUE, GREEN, ORANGE, RED = "#1f5fc4", "#12703f", "#d9730d", "#b9272b"
GREY, LIGHT_GREY = "#586272", "#9ca6b5"
_STYLE = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "perfkit",
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": LIGHT_GREY,
    "xtick.color": GREY,
    "ytick.color": GREY,
}
# matplotlib's settings are global, and the server draws from several threads.
_DRAWING = threading.Lock()


def render(draw: Callable[[], "Figure"], file_format: str) -> bytes:
    """Call `draw` under the style, and return its figure as an svg, png or pdf file."""
    from matplotlib import style

    with _DRAWING, style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        stream = io.BytesIO()
        undated = {"CreationDate" if file_format == "pdf" else "Date": None}
        draw().savefig(stream, format=file_format, dpi=120, metadata=undated)
        return stream.getvalue()


def label(text: str, limit: int) -> str:
    """Shorten users' text, and blank the control characters, which an SVG file may not hold."""
    text = "".join(character if character.isprintable() else " " for character in text)
    half = limit // 2
    return text if len(text) <= limit else f"{text[:half]}…{text[1 - half :]}"
