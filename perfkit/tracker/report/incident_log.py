"""An incident's timeline: suspected, paired, bisected, decided and fixed, with who and when."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from perfkit.tracker.alerts.alert import Alert, Incident
from perfkit.tracker.alerts.review import Review
from perfkit.tracker.alerts.text import DECIDED
from perfkit.tracker.formatting import format_count, format_packages, format_range, format_ratio
from perfkit.tracker.storage.records import Comparison
from perfkit.tracker.storage.tables import Evidence

SOURCES = {
    "nightly": "the nightly",
    "anchor": "the nightly, against its anchor",
    "command": "perfkit bisect",
    "job": "a job of the service",
    "migration": "an earlier perfkit",
}
_STAGES = ("Suspected", "Seen", "Checked", "Paired", "Bisected")


@dataclass(frozen=True)
class Entry:
    step: str
    at: float | None
    by: str
    text: str = ""
    commits: tuple[str, ...] = ()
    """One commit, or the two ends of a range."""
    alerts: list[Alert] = field(default_factory=list, compare=False)
    """Those that it concerns."""

    @property
    def is_decision(self) -> bool:
        return self.step in DECIDED.values()


def timeline(incident: Incident, review: Review, gains: Iterable[Alert]) -> list[Entry]:
    """Oldest first. What happened to several alerts at once is one entry.

    The `gains` have no page of their own, so what people decided about them stands here too.
    """
    concerned: dict[Entry, list[Alert]] = defaultdict(list)
    for alert in incident.alerts:
        for entry in _entries(alert, review):
            concerned[entry].append(alert)
    for alert in gains:
        for entry in (each for each in _entries(alert, review) if each.is_decision):
            concerned[entry].append(alert)
    for entry, alerts in concerned.items():
        entry.alerts.extend(alerts)

    def order(entry: Entry) -> tuple[bool, float, int]:
        stage = _STAGES.index(entry.step) if entry.step in _STAGES else len(_STAGES)
        return entry.step == "Fixed", entry.at or 0, stage

    return sorted(concerned, key=order)


def describe(run: Comparison) -> str:
    """`regression, +5.1% (+4.0% to +6.2%) from 8 pairs`."""
    if run.basis == "unchanged":
        return "same, since nothing that the benchmark loads or reads differs"
    if not (run.pairs or run.note):
        return "the budget did not reach it"
    size = "" if run.ratio is None else f", {format_ratio(run.ratio)}"
    interval = f" ({format_range(run.interval)})" if run.interval and run.pairs else ""
    pairs = f" from {format_count(run.pairs, 'pair')}" if run.pairs else ""
    return f"{run.verdict}{size}{interval}{pairs}" + (f"; {run.note}" if run.note else "")


def _entries(alert: Alert, review: Review) -> Iterator[Entry]:
    log, stored = review.entry(alert), review.stored.get(alert.id)
    seen, commits = log.finding.seen, review.history.commits
    if seen or not log.evidence:
        ends = (
            (commits[seen.good].hash, commits[seen.bad].hash) if seen else (alert.good, alert.bad)
        )
        is_exact = review.series[alert.series].series.declaration.exact
        at = stored.suspected_at if stored else None
        text = "An exact value moved." if is_exact else "The recorded values changed level."
        text = "It stopped giving a value." if alert.shape == "failure" else text
        yield Entry("Seen" if is_exact else "Suspected", at, "the history", text, ends)
    for evidence in log.evidence:
        yield _measured(evidence, (evidence.culprit or evidence.bad) in log.rewritten)
    for decision in (*log.decisions, *review.series[alert.series].decisions):
        point = (decision.commit,) if decision.commit else ()
        yield Entry(DECIDED[decision.action], decision.at, decision.by, decision.note or "", point)
    if log.fix:
        later, run = log.fix
        text = f"{describe(run).capitalize()}."
        where = (later.culprit,) if later.culprit else (later.good, later.bad)
        yield Entry("Fixed", later.at, SOURCES[later.source], text, where)
    elif alert.fixed_by:
        is_dropped = not log.finding.payments and alert.shape != "failure"
        text = "The commit has left the branch." if is_dropped else "The values came back."
        yield Entry("Fixed", None, "the history", text, (alert.fixed_by,))


def _measured(evidence: Evidence, is_rewritten: bool) -> Entry:
    by = SOURCES[evidence.source] + (f", for {evidence.by}" if evidence.by else "")
    commits = tuple(dict.fromkeys((evidence.good, evidence.bad)))
    text = describe(evidence.step) if evidence.step else "no paired run was kept"
    if evidence.packages:
        text += f"; with {format_packages(evidence.packages, 3)}"
    if evidence.culprit:
        text, commits = f"found the commit: {text}", (evidence.culprit,)
    if is_rewritten:
        text += "; that commit has since been rewritten"
    is_paired = evidence.step is not None and evidence.step.pairs > 0
    step = "Bisected" if evidence.bisection else "Paired" if is_paired else "Checked"
    return Entry(step, evidence.at, by, f"{text[0].upper()}{text[1:]}.", commits)
