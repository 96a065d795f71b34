"""A history's alerts and incidents as they stand now."""

from dataclasses import dataclass, replace

import numpy as np

from perfkit.tracker.alerts.alert import Alert, Incident
from perfkit.tracker.alerts.incidents import group
from perfkit.tracker.alerts.reconcile import Reconciler, SeriesReview
from perfkit.tracker.alerts.records import (
    ALERT_LOGS,
    SERIES_LOGS,
    SIGHTINGS,
    Decision,
    Log,
    Sighting,
    series_record_key,
)
from perfkit.tracker.alerts.reverts import given_back
from perfkit.tracker.detection.detect import detect
from perfkit.tracker.history.series import History, Series
from perfkit.tracker.storage.records import SeriesKey
from perfkit.tracker.storage.store import Store
from perfkit.tracker.storage.tables import INVESTIGATIONS

__all__ = ["Review", "SeriesReview", "record", "remember", "review"]

_NO_LOG = Log()


@dataclass(frozen=True, eq=False)
class Review:
    history: History
    series: dict[SeriesKey, SeriesReview]
    alerts: list[Alert]
    """Worst first."""
    incidents: list[Incident]
    masked: list[Alert]
    """Worsenings that coincide with an event, and so are blamed on no commit."""
    decisions: dict[str, list[Decision]]
    """The triage of each alert that has had any, oldest first."""
    lapsed: list[str]
    """The ids of stored suspicions that the history no longer supports."""


def review(history: History, store: Store, *, previous: Review | None = None) -> Review:
    """Writes nothing. A `previous` review of the same history saves detecting again."""
    reusable = previous.series if previous and previous.history is history else {}
    reviewed = _review_series(history, store, reusable)
    reconciler = Reconciler(history, store)
    found = [pair for each in reviewed.values() for pair in reconciler.alerts(each)]
    blameless = given_back([alert for alert, _ in found], reviewed) - reconciler.already_told()
    found = [pair for pair in found if pair[0].id not in blameless]
    found.sort(key=lambda pair: pair[0].rank)
    alerts = [alert for alert, is_masked in found if not is_masked]
    masked = [alert for alert, is_masked in found if is_masked and alert.kind == "regression"]
    current = {alert.id for alert in (*alerts, *masked)}
    lapsed = [
        alert_id
        for alert_id, seen in reconciler.sightings.items()
        if seen.series in reviewed and alert_id not in current
    ]
    decisions = {alert_id: log.decisions for alert_id, log in reconciler.logs.items()}
    incidents = group(alerts, reconciler.sightings)
    return Review(history, reviewed, alerts, incidents, masked, decisions, lapsed)


def record(store: Store, review: Review) -> list[Alert]:
    """Store the alerts, so that they keep their ids. Returns the new confirmed regressions."""
    with store.transaction():
        for alert_id in review.lapsed:
            is_spoken_for = store.get(ALERT_LOGS, alert_id) or store.get(INVESTIGATIONS, alert_id)
            if not is_spoken_for:
                store.delete(SIGHTINGS, alert_id)
        remember(store, review, [*review.alerts, *review.masked])
        new = []
        for alert in review.alerts:
            is_due = alert.is_open and alert.status == "confirmed"
            seen = store.get(SIGHTINGS, alert.id) if is_due else None
            if seen and not seen.raised and not _was_triaged_meanwhile(store, review, alert):
                store.put(SIGHTINGS, alert.id, seen.model_copy(update={"raised": True}))
                new.append(alert)
        return new


def _was_triaged_meanwhile(store: Store, review: Review, alert: Alert) -> bool:
    log = store.get(ALERT_LOGS, alert.id) or _NO_LOG
    return log.decisions != review.decisions.get(alert.id, [])


def remember(store: Store, review: Review, alerts: list[Alert]) -> None:
    """Store where these alerts lie. Call it within a transaction."""
    incident_of = {alert.id: each.id for each in review.incidents for alert in each.alerts}
    for alert in alerts:
        stored = store.get(SIGHTINGS, alert.id)
        seen = Sighting(
            series=alert.series,
            **alert.model_dump(include={"good", "bad", "kind", "shape", "before", "after"}),
            incident=incident_of.get(alert.id),
            raised=stored is not None and stored.raised,
        )
        if seen != stored:
            store.put(SIGHTINGS, alert.id, seen)


def _review_series(
    history: History, store: Store, reusable: dict[SeriesKey, SeriesReview]
) -> dict[SeriesKey, SeriesReview]:
    stored = store.all(SERIES_LOGS)
    logs = {each.key: stored.get(series_record_key(each.key), _NO_LOG) for each in history.series}
    due = [
        _without(history, series, logs[series.key].excluded)
        for series in history.series
        if series.key not in reusable or reusable[series.key].excluded != logs[series.key].excluded
    ]
    reviewed = dict(reusable)
    for series, found in zip(due, detect(due), strict=True):
        log = logs[series.key]
        reviewed[series.key] = SeriesReview(
            series, found.levels, found.changes, log.excluded, log.muted
        )
    return {
        key: each if each.muted == logs[key].muted else replace(each, muted=not each.muted)
        for key, each in reviewed.items()
    }


def _without(history: History, series: Series, commits: frozenset[str]) -> Series:
    if not commits:
        return series
    excluded = [history.position_of[commit] for commit in commits & history.position_of.keys()]
    kept = ~np.isin(series.positions, excluded)
    return replace(
        series,
        positions=series.positions[kept],
        values=series.values[kept],
        failed=series.failed[~np.isin(series.failed, excluded)],
    )
