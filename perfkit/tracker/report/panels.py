"""What the figures show, as grids of matplotlib panels."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from perfkit.tracker.formatting import format_commit
from perfkit.tracker.history.series import Series
from perfkit.tracker.report.axis import LARGEST, linear_axis, log_axis, spread
from perfkit.tracker.report.contents import Contents
from perfkit.tracker.report.tradeoffs import Tradeoff
from perfkit.tracker.report.wording import format_tick

_MOST_PANELS = 4
_BLUE = "#1f5fc4"
_TONES = {"regression": "#b9272b", "improvement": "#12703f", "neutral": "#586272"}


def history(contents: Contents) -> Figure:
    """The worst open incidents, then the newest other changes, then any other series."""
    moved = [story.worst.series for story in (*contents.open, *contents.settled)]
    current = [series.key for series in contents.history.series if not series.retired]
    keys = list(dict.fromkeys([*moved, *current, *contents.catalog.ids]))[:_MOST_PANELS]
    figure, panels = _column(len(keys), height=2.2, right=0.97)
    for key, axes in zip(keys, panels, strict=True):
        _history_panel(axes, contents.history.series_by_key[key], contents)
    return figure


def variants(contents: Contents) -> Figure:
    shown = [each for each in contents.tradeoffs if each.points][:_MOST_PANELS]
    figure, panels = _column(len(shown), height=3.2, right=0.74)
    for tradeoff, axes in zip(shown, panels, strict=True):
        _variants_panel(axes, tradeoff)
    return figure


def _column(count: int, *, height: float, right: float) -> tuple[Figure, list[Axes]]:
    """Fixed margins, because a layout engine would double the time to draw."""
    figure = Figure(figsize=(8, height * count))
    above, below = 0.5 / height, 0.5 / height
    boxes = [
        (0.12, (row + below) / count, right - 0.12, (1 - above - below) / count)
        for row in reversed(range(count))
    ]
    return figure, [figure.add_axes(box) for box in boxes]


def _history_panel(axes: Axes, series: Series, contents: Contents) -> None:
    _title(axes, series.key.benchmark, contents.catalog.place(series.key), pad=16)
    marker = "." if len(series.values) <= 100 else ""
    values = series.values.clip(-LARGEST, LARGEST)
    axes.plot(series.positions, values, color=_BLUE, linewidth=1, marker=marker)
    for level in contents.review.series[series.key].levels:
        span = (level.start - 0.5, level.end + 0.5)
        low, high = np.clip([level.low, level.high], -LARGEST, LARGEST)
        axes.fill_between(span, low, high, color=_BLUE, alpha=0.13, linewidth=0)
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
        axes.set_xlabel(
            _printable(" · ".join(steps[-3:]), 84), loc="right", color=_TONES["neutral"]
        )
    ticks = linear_axis(series.values.tolist()).ticks
    axes.set_yticks(ticks, [format_tick(tick, series.unit) for tick in ticks])
    positions = series.positions[:: -(-len(series.positions) // 6)].tolist()
    commits = (format_commit(contents.history.commits[at].hash) for at in positions)
    axes.set_xticks(positions, [_printable(commit, 14) for commit in commits])


def _variants_panel(axes: Axes, tradeoff: Tradeoff) -> None:
    path = f", bf16 path {tradeoff.bf16_path}" if tradeoff.bf16_path else ""
    _title(axes, tradeoff.model, tradeoff.machine + path, pad=8)
    names, errors, times = zip(*tradeoff.points, strict=True)
    across, up = log_axis(errors), linear_axis([0, *times])
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="error against the fp32 reference")
    axes.set_xticks(across.shares(across.ticks), across.powers)
    axes.set_yticks(up.shares(up.ticks), [format_tick(tick, "seconds") for tick in up.ticks])
    heights = up.shares(times)
    for name, error, height, label in zip(
        names, errors, heights, spread(heights, 0.08), strict=True
    ):
        point = (across.share(error), height)
        axes.plot(*point, "s" if name == "fp32" else "o", color=_BLUE, clip_on=False)
        tie = {"arrowstyle": "-", "color": "#9ca6b5", "linewidth": 0.6, "relpos": (0, 0.5)}
        axes.annotate(_printable(name, 28), point, (1.03, label), arrowprops=tie, va="center")


def _title(axes: Axes, name: str, place: str, *, pad: int) -> None:
    axes.set_title(_printable(f"{name} · {place}" if place else name, 84), pad=pad, y=1)


def _printable(text: str, limit: int) -> str:
    """Control characters are not allowed in an SVG file."""
    text = "".join(character if character.isprintable() else " " for character in text)
    half = limit // 2
    return text if len(text) <= limit else f"{text[:half]}…{text[1 - half :]}"
