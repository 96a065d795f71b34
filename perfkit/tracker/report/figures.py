"""Figures for mail and pull requests. matplotlib is slow to import, so only drawing does."""

import io
import threading
import warnings

from perfkit.tracker.report.contents import Contents

FORMATS = ("svg", "png")
_STYLE = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "perfkit",
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#9ca6b5",
    "xtick.color": "#586272",
    "ytick.color": "#586272",
}
# matplotlib's settings are global, and the service draws from several threads.
_DRAWING = threading.Lock()


def available(contents: Contents) -> list[str]:
    history = ["history"] if contents.history.series else []
    has_points = any(tradeoff.points for tradeoff in contents.tradeoffs)
    return [*history, "variants"] if has_points else history


def draw(contents: Contents, name: str, kind: str) -> bytes:
    from matplotlib import style

    from perfkit.tracker.report import panels

    with _DRAWING, style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = panels.history(contents) if name == "history" else panels.variants(contents)
        stream = io.BytesIO()
        figure.savefig(stream, format=kind, dpi=120, metadata={"Date": None})
        return stream.getvalue()
