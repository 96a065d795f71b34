"""Gives each alert the id that it had before, though it may have moved or narrowed since."""

import hashlib
import json
import math
import re
from collections.abc import Container, Iterable, Mapping

import numpy as np

from perfkit.tracker.alerts.alert import Alert
from perfkit.tracker.history.series import History, Series
from perfkit.tracker.storage.records import PackageChange
from perfkit.tracker.storage.tables import StoredAlert

_ID_DIGITS = 10
_MAX_MOVE_POINTS = 5


def fresh_id(taken: Container[str], *parts: object) -> str:
    """The id is the same on every machine, so that it can be used before it is stored."""
    digest = hashlib.sha256(json.dumps(parts).encode()).hexdigest()
    return fresh_id(taken, digest) if digest[:_ID_DIGITS] in taken else digest[:_ID_DIGITS]


def releases(packages: Iterable[PackageChange]) -> set[tuple[str, str]]:
    """Each package's normalised name, with the version that it changed to."""
    return {(re.sub(r"[-_.]+", "-", each.name).lower(), each.after or "") for each in packages}


def recognise(
    history: History,
    series: Series,
    found: list[Alert],
    stored: Mapping[str, StoredAlert],
    cleared: Container[str],
) -> dict[int, str]:
    """Match detected alerts with stored ones, nearest first. Returns ids by index into `found`.

    A paired run that `cleared` an alert spoke only of those commits, so that alert cannot move.
    """
    unmoved = {(old.good, old.bad, old.shape, old.kind): old.id for old in stored.values()}
    known = {
        index: alert_id
        for index, new in enumerate(found)
        if (alert_id := unmoved.get((new.good, new.bad, new.shape, new.kind)))
    }
    left = stored.keys() - known.values()
    pairs = [
        (distance, old_id, index)
        for index, new in enumerate(found)
        if index not in known
        for old_id in left
        if (distance := _distance(history, series, new, stored[old_id], old_id in cleared))
        is not None
    ]
    for _, alert_id, index in sorted(pairs):
        if index not in known and alert_id in left:
            left.remove(alert_id)
            known[index] = alert_id
    return known


def _distance(
    history: History, series: Series, new: Alert, old: StoredAlert, is_pinned: bool
) -> float | None:
    if new.kind != old.kind or (new.after is None) != (old.after is None):
        return None
    new_good, new_bad = history.position_of[new.good], history.position_of[new.bad]
    good, bad = history.locate(old.good), history.locate(old.bad)
    if bad is None:
        # A rebase gave the commit another hash, so only the values can tell.
        return math.inf if _is_alike(new, old) else None
    if old.good == old.bad:
        # An upgrade shows in the history at the first commit that is measured after it.
        return 0 if bad <= new_bad and releases(old.packages) & releases(new.packages) else None
    good = bad - 1 if good is None else good
    if is_pinned:
        return 0 if good <= new_good and new_bad <= bad else None
    if new_good < bad and good < new_bad:
        return 0
    points = int(np.ptp(np.searchsorted(series.positions, (bad, new_bad))))
    is_near = points <= _MAX_MOVE_POINTS and not series.declaration.exact
    return points if is_near and new.after and _is_alike(new, old) else None


def _is_alike(new: Alert, old: StoredAlert) -> bool:
    if new.after is None or old.after is None:
        return True
    size = max(abs(old.after - old.before), abs(new.after - new.before))
    return max(abs(new.before - old.before), abs(new.after - old.after)) <= size / 2
