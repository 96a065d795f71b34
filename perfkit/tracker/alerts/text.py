"""Alerts in words, the same on the command line, in reports and in messages."""

from collections.abc import Sequence

from perfkit.tracker.alerts.alert import Alert, Incident
from perfkit.tracker.formatting import format_count, format_ratio, format_value
from perfkit.tracker.history.series import Silent

_MOST_NAMED = 5
DECIDED = {
    "accept": "Accepted",
    "dismiss": "Dismissed",
    "reopen": "Reopened",
    "mute": "Muted",
    "unmute": "Unmuted",
    "exclude": "Excluded",
    "include": "Included",
}


def format_change(alert: Alert) -> str:
    """An alert's size in a word or two."""
    if alert.shape == "failure":
        return "fails"
    size = "from zero" if alert.ratio is None else format_ratio(alert.ratio)
    return f"{size} creep" if alert.shape == "creep" else size


def format_remaining(alert: Alert) -> str:
    """`+40% remains`, where later commits have changed what a regression costs."""
    is_changed = alert.remaining not in (None, alert.ratio) and alert.status != "fixed"
    return f"{format_ratio(alert.remaining)} remains" if is_changed and alert.remaining else ""


def format_values(alert: Alert) -> str:
    """`10 → 14.9 ms`, from the same measurement as the alert's ratio."""
    before, after = (format_value(value, alert.unit) for value in alert.values)
    number, _, unit = before.partition(" ")
    return f"{number if after.endswith(f' {unit}') else before} → {after}"


def format_caveat(alert: Alert, *, in_full: bool = False) -> str:
    """What a reader must know beside an alert's status, in a phrase or in a sentence."""
    if alert.under_threshold:
        sentence = "A paired run shows that the change is real, but under the threshold."
        return sentence if in_full else "real but under the threshold"
    if alert.near_threshold and alert.status != "confirmed":
        sentence = "A paired run shows that the change is real, but too near the threshold to call."
        return sentence if in_full else "real but too near the threshold"
    if alert.unpaired:
        return f"It could not be paired: {alert.unpaired}." if in_full else "cannot be paired"
    if alert.suite_wide and alert.status == "suspected":
        sentence = "Most of the suite moved in this run, which may be the machine's doing."
        return sentence if in_full else "suite-wide"
    return ""


def format_open(incidents: Sequence[Incident]) -> str:
    """`3 open regressions in 1 incident`. A regression is always one alert."""
    counts = [sum(alert.is_open for alert in each.alerts) for each in incidents if each.is_open]
    regressions = format_count(sum(counts), "open regression")
    return f"{regressions} in {format_count(len(counts), 'incident')}"


def format_silent(silent: Sequence[Silent]) -> list[str]:
    """A sentence for the benchmarks that have never given a value, and one for the skipped."""
    lines = []
    for state, words in (("failing", "Failing, with no value yet"), ("skipped", "Skipped")):
        if names := list(dict.fromkeys(at.key.benchmark for at in silent if at.state == state)):
            more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
            lines.append(f"{words}, and so not watched: {', '.join(names[:_MOST_NAMED])}{more}.")
    return lines
