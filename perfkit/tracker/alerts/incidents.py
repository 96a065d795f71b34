"""Groups the alerts that arose at one commit, or with one change of packages."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from statistics import median

from perfkit.tracker.alerts.alert import Alert, Incident
from perfkit.tracker.alerts.books import releases
from perfkit.tracker.alerts.identity import fresh_id
from perfkit.tracker.history.series import History
from perfkit.tracker.storage.tables import StoredAlert

_FOLDED_COMMITS = 2


def group(
    alerts: list[Alert], stored: Mapping[str, StoredAlert], history: History
) -> list[Incident]:
    """The incidents keep the alerts' order, so the worst comes first."""
    groups: dict[tuple[str, str], list[Alert]] = defaultdict(list)
    culprits = {alert.culprit for alert in alerts if alert.culprit}
    usual = _usual_commits(alerts, history)
    for alert in alerts:
        groups[alert.kind, _blamed(alert, usual.get(alert.id), culprits, history)].append(alert)
    ids = _inherited_ids(groups, stored)
    taken = {each.incident for each in stored.values() if each.incident}
    return [
        Incident(
            id=ids.get(key) or fresh_id(taken, "incident", *key),
            good=worst.good,
            bad=worst.bad,
            culprit=next((each.culprit for each in (worst, *others) if each.culprit), None),
            kind=worst.kind,
            status=worst.status,
            alerts=[worst, *others],
            cause=worst.cause,
            packages=worst.packages,
        )
        for key, (worst, *others) in groups.items()
    ]


def _blamed(alert: Alert, usual: str | None, culprits: set[str], history: History) -> str:
    """A range is not the culprit that it holds: another of its commits may be to blame."""
    if alert.cause == "environment":
        return str(sorted(releases(alert.packages)))
    if alert.culprit or alert.bad not in culprits:
        return alert.culprit or (usual if usual and usual not in culprits else alert.bad)
    line = history.timeline.line(history.series_by_key[alert.series].branch)
    return alert.bad if line.parent(alert.bad) == alert.good else f"..{alert.bad}"


def _usual_commits(alerts: list[Alert], history: History) -> dict[str, str]:
    """For a noisy step that lies just beside those of its benchmark's other cases, their commit.

    Noise moves a step by a point or two, which would split one change into several incidents.
    """
    families: dict[tuple[str, ...], dict[int, list[Alert]]] = defaultdict(lambda: defaultdict(list))
    for alert in alerts:
        if alert.shape == "step" and alert.cause == "commit" and alert.bad in history.position_of:
            family = alert.kind, alert.benchmark.partition("(")[0], alert.machine
            families[family][history.position_of[alert.bad]].append(alert)
    usual = {}
    for steps in families.values():
        for position, own in steps.items():
            near = range(position - _FOLDED_COMMITS, position + _FOLDED_COMMITS + 1)
            most = max((steps.get(at, []) for at in near), key=len)
            if len(most) > len(own):
                size, moved = median(each.size for each in most), {each.series for each in most}
                for alert in own:
                    is_alike = size / 2 < alert.size < size * 2 and alert.series not in moved
                    if is_alike and alert.status == "suspected" and not alert.paired:
                        usual[alert.id] = most[0].bad
    return usual


def _inherited_ids(
    groups: Mapping[tuple[str, str], list[Alert]], stored: Mapping[str, StoredAlert]
) -> dict[tuple[str, str], str]:
    """Where incidents split or merge, an id goes with most of its alerts."""
    votes = Counter(
        (key, old.incident)
        for key, members in groups.items()
        for alert in members
        if (old := stored.get(alert.id)) and old.incident
    )
    ids: dict[tuple[str, str], str] = {}
    given = set()
    for (key, incident_id), _ in votes.most_common():
        if key not in ids and incident_id not in given:
            ids[key] = incident_id
            given.add(incident_id)
    return ids
