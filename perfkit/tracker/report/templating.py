"""The templates, and the filters that they use."""

from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from perfkit.tracker import formatting
from perfkit.tracker.alerts.text import (
    format_caveat,
    format_change,
    format_remaining,
    format_values,
)
from perfkit.tracker.extension import extension
from perfkit.tracker.formatting import format_moment, format_range, format_tick, utc
from perfkit.tracker.health import format_days, outcome
from perfkit.tracker.report.axis import linear_axis, log_axis, spread
from perfkit.tracker.report.flame_view import FlameView
from perfkit.tracker.report.incident_log import SOURCES


@cache
def templates() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(
            [Path(__file__).parent / "templates", *extension().template_folders]
        ),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals.update(
        zip=zip, sources=SOURCES, details_template=extension().details_template
    )
    environment.filters.update(
        before_and_after=format_values,
        caveat=format_caveat,
        remaining=format_remaining,
        outcome=outcome,
        days=format_days,
        count=formatting.format_count,
        flame_view=FlameView,
        interval=format_range,
        ratio=formatting.format_ratio,
        size=format_change,
        value=formatting.format_value,
        iso=lambda seconds: utc(seconds).isoformat(timespec="seconds"),
        moment=format_moment,
        tick=format_tick,
        linear_axis=linear_axis,
        log_axis=log_axis,
        spread=spread,
    )
    return environment
