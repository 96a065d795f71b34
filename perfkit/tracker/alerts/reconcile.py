"""Turns one series' changes into alerts, in the light of what is stored about them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from perfkit.tracker.alerts import lifecycle
from perfkit.tracker.alerts.alert import Alert
from perfkit.tracker.alerts.identity import fresh_id, recognise
from perfkit.tracker.alerts.records import ALERT_LOGS, SIGHTINGS, Sighting
from perfkit.tracker.detection.findings import Change, Level
from perfkit.tracker.detection.recovery import Recoveries
from perfkit.tracker.history.series import History, Series
from perfkit.tracker.storage.records import SeriesKey
from perfkit.tracker.storage.store import Store
from perfkit.tracker.storage.tables import INVESTIGATIONS


@dataclass(frozen=True, eq=False)
class SeriesReview:
    series: Series
    """Without its excluded points."""
    levels: list[Level]
    changes: list[Change]
    excluded: frozenset[str]
    """The commits whose points detection ignores."""
    muted: bool


class Reconciler:
    def __init__(self, history: History, store: Store) -> None:
        self._history = history
        self.sightings = store.all(SIGHTINGS)
        self.logs = store.all(ALERT_LOGS)
        self._investigations = store.all(INVESTIGATIONS)
        self._cleared = {
            alert_id
            for alert_id, each in self._investigations.items()
            if lifecycle.is_cleared(each)
        }
        self._by_series: dict[SeriesKey, dict[str, Sighting]] = defaultdict(dict)
        for alert_id, seen in self.sightings.items():
            self._by_series[seen.series][alert_id] = seen

    def already_told(self) -> set[str]:
        """The alerts that people have met, and that must not vanish."""
        return {each for each, seen in self.sightings.items() if seen.raised} | self.logs.keys()

    def alerts(self, reviewed: SeriesReview) -> Iterator[tuple[Alert, bool]]:
        """Each alert, and whether an event masks it."""
        series = reviewed.series
        stored = self._by_series.get(series.key, {})
        known = recognise(self._history, series, reviewed.changes, stored, self._cleared)
        for change in reviewed.changes:
            good, bad = (self._history.commits[at].hash for at in (change.good, change.bad))
            alert_id = known.get(change) or fresh_id(stored, series.key, bad, change.kind)
            alert = self._alert(reviewed, alert_id, change, good, bad)
            yield self._settled(alert, change)
        for alert_id in sorted(stored.keys() - known.values()):
            yield from self._undetected(reviewed, alert_id, stored[alert_id])

    def _undetected(
        self, reviewed: SeriesReview, alert_id: str, seen: Sighting
    ) -> Iterator[tuple[Alert, bool]]:
        """A mere suspicion goes when the history stops supporting it. All else stays."""
        # Where a rebase took the bad commit away, all that follows the good one bears on it.
        newest_level = reviewed.levels[-1].start if reviewed.levels else 0
        position_of = self._history.position_of
        bad = position_of.get(seen.bad, position_of.get(seen.good, newest_level - 1))
        good = position_of.get(seen.good, bad - 1)
        is_disowned = not reviewed.excluded.isdisjoint((seen.good, seen.bad))
        certain = seen.raised and reviewed.series.declaration.exact and not is_disowned
        change = Change(good, bad, seen.shape, seen.before, seen.after, None, seen.kind, certain)
        alert = self._alert(reviewed, alert_id, change, seen.good, seen.bad)
        investigation = self._investigations.get(alert_id)
        is_measured = lifecycle.investigated(alert, investigation).status != "suspected"
        if seen.kind == "regression":
            undone_at = Recoveries(reviewed.series, reviewed.levels).of(change)
            change = replace(change, undone_at=undone_at)
        has_ended = seen.shape == "failure" and change.undone_at is not None and not is_disowned
        if is_measured or has_ended or alert_id in self.logs:
            yield self._settled(alert, change)

    def _alert(
        self, reviewed: SeriesReview, alert_id: str, change: Change, good: str, bad: str
    ) -> Alert:
        series = reviewed.series
        events = [each.text for each in series.events if change.good < each.position <= change.bad]
        # Creep is made of the moves between events, so those within it do not explain it.
        event = "; ".join(events) if change.shape != "creep" or change.certain else ""
        return Alert(
            id=alert_id,
            **series.key._asdict(),
            good=good,
            bad=bad,
            kind=change.kind,
            ratio=change.ratio,
            status="confirmed" if change.certain and not event else "suspected",
            shape=change.shape,
            before=change.before,
            after=change.after,
            unit=series.unit,
            interval=change.interval,
            muted=reviewed.muted,
            retired=series.retired,
            event=event or None,
        )

    def _settled(self, alert: Alert, change: Change) -> tuple[Alert, bool]:
        alert = lifecycle.investigated(alert, self._investigations.get(alert.id))
        is_masked = bool(alert.event) and alert.status != "confirmed" and alert.id not in self.logs
        alert = lifecycle.triaged(alert, self.logs.get(alert.id))
        if change.undone_at is not None:
            alert = lifecycle.recovered(alert, self._history.commits[change.undone_at].hash)
        return alert, is_masked
