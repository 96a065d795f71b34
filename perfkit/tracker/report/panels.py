"""What the figures show, as grids of matplotlib panels."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from perfkit.plotting import BLUE, GREEN, GREY, RED, label
from perfkit.tracker.formatting import format_commit, format_tick
from perfkit.tracker.history.series import Series
from perfkit.tracker.report.axis import LARGEST, linear_axis
from perfkit.tracker.report.contents import ReportData
from perfkit.tracker.report.fitted import fitted_levels

MOST_PANELS = 4
_TONES = {"regression": RED, "improvement": GREEN, "neutral": GREY}


def history(contents: ReportData) -> Figure:
    """The worst open incidents, then the newest other changes, then any other series."""
    moved = [view.worst.series for view in (*contents.open, *contents.settled)]
    current = [series.key for series in contents.history.series if not series.retired]
    keys = list(dict.fromkeys([*moved, *current, *contents.catalog.ids]))[:MOST_PANELS]
    figure, panels = column(len(keys), height=2.2, right=0.97)
    for key, axes in zip(keys, panels, strict=True):
        _history_panel(axes, contents.history.series_by_key[key], contents)
    return figure


def column(count: int, *, height: float, right: float) -> tuple[Figure, list[Axes]]:
    """Fixed margins, because a layout engine would double the time to draw."""
    figure = Figure(figsize=(8, height * count))
    above, below = 0.5 / height, 0.5 / height
    boxes = [
        (0.12, (row + below) / count, right - 0.12, (1 - above - below) / count)
        for row in reversed(range(count))
    ]
    return figure, [figure.add_axes(box) for box in boxes]


def _history_panel(axes: Axes, series: Series, contents: ReportData) -> None:
    title_panel(axes, series.key.benchmark, contents.catalog.place(series.key), pad=16)
    marker = "." if len(series.values) <= 100 else ""
    values = series.values.clip(-LARGEST, LARGEST)
    axes.plot(series.positions, values, color=BLUE, alpha=0.35, linewidth=0.6, marker=marker)
    levels = fitted_levels(contents.review.series[series.key])
    along = [at for each in levels for at in (each.start - 0.25, each.end + 0.25)]
    heights = np.repeat([(at.level, at.low, at.high) for at in levels], 2, axis=0).reshape(-1, 3)
    level, low, high = heights.clip(-LARGEST, LARGEST).T
    axes.fill_between(along, low, high, color=BLUE, alpha=0.13, linewidth=0)
    axes.plot(along, level, color=BLUE, linewidth=1.6)
    marks = contents.marks.of(series)
    for mark in marks:
        colour, along_x = _TONES[mark.tone], axes.get_xaxis_transform()
        is_line = mark.type in ("step", "event")
        axes.text(
            mark.at,
            float(is_line),
            mark.sign,
            color=colour,
            ha="center",
            va="bottom",
            transform=along_x,
        )
        if is_line:
            axes.axvline(mark.at, color=colour, linewidth=0.7, linestyle="--")
    if steps := [mark.text for mark in marks if mark.type == "step"]:
        axes.set_xlabel(label(" · ".join(steps[-3:]), 84), loc="right", color=_TONES["neutral"])
    ticks = linear_axis(series.values.tolist()).ticks
    axes.set_yticks(ticks, [format_tick(tick, series.unit) for tick in ticks])
    positions = series.positions[:: -(-len(series.positions) // 6)].tolist()
    commits = (format_commit(contents.history.commits[at].hash) for at in positions)
    axes.set_xticks(positions, [label(commit, 14) for commit in commits])


def title_panel(axes: Axes, name: str, place: str, *, pad: int) -> None:
    axes.set_title(label(f"{name} · {place}" if place else name, 84), pad=pad, y=1)
