"""The data of the front page's table: one entry a series."""

from collections.abc import Iterable
from typing import Any

from perfkit.tracker.alerts.alert import Alert
from perfkit.tracker.alerts.review import Review, SeriesReview
from perfkit.tracker.alerts.text import format_change
from perfkit.tracker.formatting import format_value
from perfkit.tracker.report.catalog import Catalog
from perfkit.tracker.storage.records import SeriesKey


def table_entries(review: Review, catalog: Catalog) -> list[dict[str, Any]]:
    """Series with an open regression come first, and retired ones last."""
    worst_open = _last_of_each(alert for alert in reversed(review.alerts) if alert.is_open)
    rank = {alert.id: index for index, alert in enumerate(review.alerts)}
    # What was fixed or dismissed says nothing of today's value.
    standing = [alert for alert in review.alerts if alert.status not in ("dismissed", "fixed")]
    shown = _last_of_each(sorted(standing, key=review.position)) | worst_open

    def urgency(key: SeriesKey) -> tuple[bool, int]:
        if key in worst_open:
            return False, rank[worst_open[key].id]
        return True, review.series[key].series.retired

    silent = {each.key: each.state for each in review.history.silent}
    entries = [
        _entry(review.series[key], shown.get(key), worst_open.get(key), catalog, silent.get(key))
        for key in sorted(review.series, key=urgency)
    ]
    valueless = [
        _valueless(key, state) for key, state in silent.items() if key not in review.series
    ]
    return [*entries[: len(worst_open)], *valueless, *entries[len(worst_open) :]]


def noise(reviewed: SeriesReview) -> float | None:
    """Half the width of the newest noise band, as a fraction of its level."""
    if reviewed.series.declaration.exact or not reviewed.levels:
        return None
    newest = reviewed.levels[-1]
    if newest.level == 0 or len(reviewed.series.values) < 3:
        return None
    return (newest.high - newest.low) / 2 / abs(newest.level)


def _last_of_each(alerts: Iterable[Alert]) -> dict[SeriesKey, Alert]:
    return {alert.series: alert for alert in alerts}


def _entry(
    reviewed: SeriesReview,
    step: Alert | None,
    open_alert: Alert | None,
    catalog: Catalog,
    silence: str | None,
) -> dict[str, Any]:
    series = reviewed.series
    latest = float(series.values[-1]) if len(series.values) else None
    spread = noise(reviewed)
    unknown_noise = "exact" if series.declaration.exact else "–"
    state, tone = _state(reviewed, open_alert)
    state, tone = (state, tone) if state or not silence else (silence, "neutral")
    return {
        "id": catalog.ids[series.key],
        "benchmark": series.key.benchmark,
        "title": series.title,
        "keywords": " ".join(
            [
                series.key.machine,
                *series.former_benchmarks,
                *(series.environments or [series.key.environment]),
            ]
        ),
        "place": catalog.place(series.key),
        "spark": catalog.spark(series),
        "latest": latest,
        "latest_text": format_value(latest, series.unit),
        "change": step and (step.size if step.kind == "regression" else -step.size),
        "change_text": step and format_change(step) + "?" * step.is_unpaired_gain,
        "kind": step.kind if step and not step.is_unpaired_gain else None,
        "noise": spread,
        "noise_text": unknown_noise if spread is None else f"±{spread:.1%}",
        "state": state,
        "tone": tone,
        "retired": series.retired,
    }


def _valueless(key: SeriesKey, state: str) -> dict[str, Any]:
    """It has no series, and so no page."""
    place = f"{key.machine} · {key.environment}"
    empty = dict.fromkeys(("title", "spark", "latest_text", "noise_text"), "")
    tone = "failed" if state == "failing" else "neutral"
    return empty | {
        "benchmark": key.benchmark,
        "keywords": place,
        "place": place,
        "state": state,
        "tone": tone,
    }


def _state(reviewed: SeriesReview, open_alert: Alert | None) -> tuple[str, str]:
    series = reviewed.series
    if series.retired or reviewed.muted:
        return ("retired" if series.retired else "muted"), "neutral"
    if len(series.failed) and series.failed[-1] > series.positions.max(initial=-1):
        return "failing", "failed"
    return (open_alert.status, open_alert.status) if open_alert else ("", "")
