"""Gives each change the id that it had before, though it may have moved or narrowed since."""

import hashlib
import json
import math
from collections.abc import Container, Mapping

import numpy as np

from perfkit.tracker.alerts.records import Sighting
from perfkit.tracker.detection.findings import Change
from perfkit.tracker.history.series import History, Series

_ID_DIGITS = 10
_MAX_MOVE_POINTS = 5


def fresh_id(taken: Container[str], *parts: object) -> str:
    """The same on every machine, so that an id can be used before it is stored."""
    digest = hashlib.sha256(json.dumps(parts).encode()).hexdigest()
    return fresh_id(taken, digest) if digest[:_ID_DIGITS] in taken else digest[:_ID_DIGITS]


def recognise(
    history: History,
    series: Series,
    changes: list[Change],
    sightings: Mapping[str, Sighting],
    cleared: Container[str],
) -> dict[Change, str]:
    """Pair changes with earlier sightings, nearest first.

    A paired run that `cleared` an alert spoke only of those commits, so that alert cannot move.
    """
    known: dict[Change, str] = {}
    unmoved = {(seen.good, seen.bad, seen.shape, seen.kind): id for id, seen in sightings.items()}
    for change in changes:
        good, bad = history.commits[change.good].hash, history.commits[change.bad].hash
        if alert_id := unmoved.get((good, bad, change.shape, change.kind)):
            known[change] = alert_id
    left = {id: sightings[id] for id in sightings.keys() - known.values()}
    pairs = [
        (distance, alert_id, change)
        for change in changes
        if change not in known
        for alert_id, seen in left.items()
        if (distance := _distance(history, series, change, seen, alert_id in cleared)) is not None
    ]
    for _, alert_id, change in sorted(pairs, key=lambda pair: pair[:2]):
        if change not in known and alert_id in left:
            del left[alert_id]
            known[change] = alert_id
    return known


def _distance(
    history: History, series: Series, change: Change, seen: Sighting, is_pinned: bool
) -> float | None:
    if change.kind != seen.kind or (change.after is None) != (seen.after is None):
        return None
    good, bad = history.position_of.get(seen.good), history.position_of.get(seen.bad)
    if bad is None:
        # A rebase gave the commit another hash; the values still tell.
        return math.inf if _is_alike(change, seen) else None
    good = bad - 1 if good is None else good
    if is_pinned:
        return 0 if good <= change.good and change.bad <= bad else None
    if change.good < bad and good < change.bad:
        return 0
    old, new = np.searchsorted(series.positions, (bad, change.bad)).tolist()
    is_near = abs(new - old) <= _MAX_MOVE_POINTS and not change.certain
    return abs(new - old) if is_near and change.after and _is_alike(change, seen) else None


def _is_alike(change: Change, seen: Sighting) -> bool:
    if change.after is None or seen.after is None:
        return True
    size = max(abs(seen.after - seen.before), abs(change.after - change.before))
    return max(abs(change.before - seen.before), abs(change.after - seen.after)) <= size / 2
