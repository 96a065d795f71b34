"""Groups the alerts that arose at one commit."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from perfkit.tracker.alerts.alert import Alert, Incident
from perfkit.tracker.alerts.identity import fresh_id
from perfkit.tracker.alerts.records import Sighting


def group(alerts: list[Alert], sightings: Mapping[str, Sighting]) -> list[Incident]:
    """Keeps the alerts' order, so the worst incident comes first."""
    culprits: dict[tuple[str, str], set[str]] = defaultdict(set)
    for alert in alerts:
        if alert.culprit:
            culprits[alert.kind, alert.bad].add(alert.culprit)
    groups: dict[tuple[str, str], list[Alert]] = defaultdict(list)
    for alert in alerts:
        # One benchmark is bisected for all that moved with it, unless their culprits differ.
        named = culprits.get((alert.kind, alert.bad), ())
        shared = next(iter(named)) if len(named) == 1 else alert.bad
        groups[alert.kind, alert.culprit or shared].append(alert)

    ids = _inherited_ids(groups, sightings)
    taken = {seen.incident for seen in sightings.values() if seen.incident}
    incidents = []
    for key, members in groups.items():
        worst = members[0]
        culprit = next((alert.culprit for alert in members if alert.culprit), None)
        incident_id = ids.get(key) or fresh_id(taken, "incident", *key)
        incidents.append(
            Incident(incident_id, worst.good, worst.bad, culprit, worst.kind, worst.status, members)
        )
    return incidents


def _inherited_ids(
    groups: Mapping[tuple[str, str], list[Alert]], sightings: Mapping[str, Sighting]
) -> dict[tuple[str, str], str]:
    """Where incidents split or merge, an id goes with most of its alerts."""
    votes = Counter(
        (key, seen.incident)
        for key, members in groups.items()
        for alert in members
        if (seen := sightings.get(alert.id)) and seen.incident
    )
    ids: dict[tuple[str, str], str] = {}
    given = set()
    for (key, incident_id), _ in votes.most_common():
        if key not in ids and incident_id not in given:
            ids[key] = incident_id
            given.add(incident_id)
    return ids
