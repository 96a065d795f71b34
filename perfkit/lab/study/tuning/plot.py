"""Draws each timed placement's time against its error."""

import math
from functools import partial
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from perfkit.files import write_atomically
from perfkit.lab.study.tuning.result import TimedPlacement, TuneResult
from perfkit.plotting import BLUE, GREEN, GREY, LIGHT_GREY, ORANGE, label, render

FORMATS = (".svg", ".png", ".pdf")
_LOOKS = {
    "fp32": ("fp32", "s", BLUE),
    "bf16": ("bf16", "D", ORANGE),
    "mixed": ("mixed, with its count of bf16 ops", "o", GREY),
}


def plot(result: TuneResult, path: Path) -> None:
    write_atomically(path, render(partial(_figure, result), path.suffix[1:].lower()))


def _figure(result: TuneResult) -> Figure:
    figure = Figure(figsize=(7, 4.2), layout="constrained")
    _draw(result, figure.subplots())
    figure.legend(loc="outside lower center", ncols=5, frameon=False, columnspacing=1)
    _hide_crowded_notes(figure)
    return figure


def _draw(result: TuneResult, axes: Axes) -> None:
    errors = [each.error for each in result.placements if math.isfinite(each.error)]
    # Far beyond the budget, a point sits at the edge, so that it does not squeeze the others.
    edge = min(max(result.max_error, *errors), 5 * result.max_error) * 1.1
    name = label(Path(result.model).name, 60)
    setting = (
        f"{result.cpu}, {result.engine}, {result.threads} thread(s), bf16 path {result.bf16_path}"
    )
    axes.set_title(f"{name}\n{setting}")
    axes.set(xlabel="worst relative error against the reference", xlim=(-0.03 * edge, edge))
    axes.set(ylabel="time ÷ fp32's, with its 95% interval")
    axes.axhline(1, color=LIGHT_GREY, linewidth=0.7)
    axes.axvspan(result.max_error, edge, color="#f6e3e3", label="over the budget", zorder=0)
    labelled = set()
    for each in sorted(result.placements, key=lambda each: not each.chosen):
        _draw_point(each, axes, edge, with_key=each.kind not in labelled)
        labelled.add(each.kind)
    axes.margins(y=0.12)


def _draw_point(each: TimedPlacement, axes: Axes, edge: float, *, with_key: bool) -> None:
    key, marker, colour = _LOOKS[each.kind]
    x, y = min(each.error, edge), each.ratio
    axes.plot([x, x], each.interval, color=colour, linewidth=1, clip_on=False)
    axes.plot(x, y, marker, color=colour, label=key if with_key else None, clip_on=False)
    if each.chosen:
        ring = {"markersize": 14, "markerfacecolor": "none", "markeredgewidth": 1.5}
        axes.plot(x, y, "o", color=GREEN, label="chosen", **ring)  # type: ignore[arg-type]
    notes = [str(each.bf16_ops)] * (each.kind == "mixed") + [f"→ {each.error:.2g}"] * (x == edge)
    above = 1 if each.kind == "mixed" else -1
    axes.annotate(
        " ".join(notes), (x, y), (9, 6 * above - 2), textcoords="offset points", color=colour
    )


def _hide_crowded_notes(figure: Figure) -> None:
    """Of two notes that overlap, the first stays."""
    figure.draw_without_rendering()
    taken: list[Bbox] = []
    for note in figure.axes[0].texts:
        box = note.get_window_extent()
        if any(map(box.overlaps, taken)):
            note.set_visible(False)
        else:
            taken.append(box)
