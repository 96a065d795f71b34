"""A fix may give back what the faulty commit gained elsewhere, and is not blamed for it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from perfkit.tracker.alerts.alert import Alert
from perfkit.tracker.alerts.reconcile import SeriesReview
from perfkit.tracker.storage.records import SeriesKey


def given_back(alerts: Sequence[Alert], series: Mapping[SeriesKey, SeriesReview]) -> set[str]:
    """The ids of the worsenings that only return an exact series to its value before a fault."""
    faults_fixed_by = defaultdict(set)
    for alert in alerts:
        if alert.fixed_by:
            faults_fixed_by[alert.machine, alert.environment, alert.fixed_by].add(alert.bad)
    gains = {(each.series, each.bad): each for each in alerts if each.kind == "improvement"}

    def is_given_back(alert: Alert) -> bool:
        declaration = series[alert.series].series.declaration
        if alert.kind != "regression" or alert.after is None or not declaration.exact:
            return False
        faults = faults_fixed_by.get((alert.machine, alert.environment, alert.bad), ())
        return any(
            not declaration.moved(gain.before, alert.after)
            for fault in faults
            if (gain := gains.get((alert.series, fault)))
        )

    return {alert.id for alert in alerts if is_given_back(alert)}
