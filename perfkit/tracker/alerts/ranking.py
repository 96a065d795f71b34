"""Ranks alerts by how sure, how large and how recent they are."""

import math
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from perfkit.tracker.alerts.alert import BY_URGENCY, Alert, log_size
from perfkit.tracker.detection.findings import Change
from perfkit.tracker.history.machines import DAY
from perfkit.tracker.history.series import History, Series

_HALF_LIFE_DAYS = 180
_HALF_LIFE_COMMITS = 200
_LEAST_SUITE = 8
_SAMPLED_SERIES = 200
_LEAST_COMMON_MOVE = math.log(1.02)


def ranked(alerts: list[Alert], history: History) -> list[Alert]:
    """Open regressions come first: the confirmed, the suspected, and then the suite-wide."""
    commits = history.commits

    def key(alert: Alert) -> tuple[bool, bool, bool, int, bool, float]:
        position = min(math.ceil(history.place(alert.bad, alert.good)), len(commits) - 1)
        then, now = commits[position].date, commits[-1].date
        age = (len(commits) - 1 - position) / _HALF_LIFE_COMMITS
        if then and now:
            age = max(now - then, 0) / DAY / _HALF_LIFE_DAYS
        return (
            not alert.is_open,
            alert.retired,
            alert.kind != "regression",
            BY_URGENCY.index(alert.status),
            alert.suite_wide and alert.status == "suspected",
            age - math.log2(_least_size(alert) + 1e-12),
        )

    return sorted(alerts, key=key)


def _least_size(alert: Alert) -> float:
    """The size that the change surely has: that of the nearer end of its interval."""
    if alert.size == math.inf:
        # A benchmark that has stopped giving values has often only timed out.
        return math.log(2) if alert.status == "suspected" else 1e3
    if alert.interval is None:
        return alert.size if alert.status != "suspected" else alert.size / 2
    low, high = alert.interval
    return max(0 if low <= 1 <= high else min(map(log_size, alert.interval)), alert.size / 10)


def suite_wide(changes: Iterable[tuple[Alert, Change]], history: History) -> set[str]:
    """The ids of the steps that are no larger than the move of most of their suite in that run.

    That is how a slow machine looks, and also a commit that slows everything, so such an alert
    stays open until a paired run tells which it is.
    """
    suites: dict[tuple[str, str], list[Series]] = defaultdict(list)
    for series in history.series:
        if _follows_the_machine(series) and len(series.values) > 1:
            suites[series.key[1:]].append(series)
    steps: dict[tuple[str, str], list[tuple[Alert, int]]] = defaultdict(list)
    for alert, change in changes:
        is_noisy = _follows_the_machine(history.series_by_key[alert.series])
        if alert.shape == "step" and alert.cause == "commit" and is_noisy:
            steps[alert.series[1:]].append((alert, change.bad))
    found = set()
    for setup, own in steps.items():
        suite = suites[setup][:: len(suites[setup]) // _SAMPLED_SERIES + 1]
        positions = np.unique([position for _, position in own])
        moves = np.array([_worsening(series, positions) for series in suite]).T
        spreads = {
            position: np.quantile(known, [0.1, 0.25, 0.5, 0.75, 0.9])
            for position, row in zip(positions.tolist(), moves, strict=False)
            if len(known := row[np.isfinite(row)]) >= _LEAST_SUITE
        }
        for alert, position in own:
            if (spread := spreads.get(position)) is not None:
                _, quartile, middle, _, top = (
                    spread if alert.kind == "regression" else -spread[::-1]
                )
                # A real regression in one part of the suite raises `top`, but not the median.
                is_typical = alert.size < min(2 * top, 4 * middle)
                if quartile > 0 and middle > _LEAST_COMMON_MOVE and is_typical:
                    found.add(alert.id)
    return found


def _follows_the_machine(series: Series) -> bool:
    return not series.declaration.exact and series.unit != "bytes"


def _worsening(series: Series, positions: np.ndarray) -> np.ndarray:
    """The log ratio of the value at each position to the one before it; NaN where there is none."""
    index = np.searchsorted(series.positions, positions).clip(1, len(series.values) - 1)
    with np.errstate(all="ignore"):
        moves = np.log(series.values[index] / series.values[index - 1])
    sign = -1 if series.declaration.better == "higher" else 1
    return np.where(series.positions[index] == positions, sign * moves, np.nan)
