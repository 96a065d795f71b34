"""The report's figure of each variant's time against its error."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from perfkit.lab.tracking.tradeoffs import Tradeoff
from perfkit.plotting import BLUE, LIGHT_GREY, label
from perfkit.tracker.formatting import format_tick
from perfkit.tracker.report.axis import linear_axis, log_axis, spread
from perfkit.tracker.report.panels import MOST_PANELS, column, title_panel


def variants_figure(tradeoffs: list[Tradeoff]) -> Figure:
    shown = tradeoffs[:MOST_PANELS]
    figure, panels = column(len(shown), height=3.2, right=0.74)
    for tradeoff, axes in zip(shown, panels, strict=True):
        _variants_panel(axes, tradeoff)
    return figure


def _variants_panel(axes: Axes, tradeoff: Tradeoff) -> None:
    path = f", bf16 path {tradeoff.cpu.bf16_path}" if tradeoff.cpu else ""
    title_panel(axes, f"{tradeoff.model} on {tradeoff.engine}", tradeoff.machine + path, pad=8)
    names, errors, times = zip(*tradeoff.points, strict=True)
    across, up = log_axis(errors), linear_axis([0, *times])
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="error against the fp32 reference")
    axes.set_xticks(across.shares(across.ticks), across.powers)
    axes.set_yticks(up.shares(up.ticks), [format_tick(tick, "seconds") for tick in up.ticks])
    heights = up.shares(times)
    for name, error, height, place in zip(
        names, errors, heights, spread(heights, 0.08), strict=True
    ):
        point = (across.share(error), height)
        axes.plot(*point, "s" if name == "fp32" else "o", color=BLUE, clip_on=False)
        tie = {"arrowstyle": "-", "color": LIGHT_GREY, "linewidth": 0.6, "relpos": (0, 0.5)}
        axes.annotate(label(name, 28), point, (1.03, place), arrowprops=tie, va="center")
