"""Times the benchmarks of a group against each other, which their separate histories cannot do."""

import logging
import time

from perfkit.tracker.budget import Deadline
from perfkit.tracker.builds.revision import Revision, Unmeasurable
from perfkit.tracker.extension import extension
from perfkit.tracker.history.series import History, Series
from perfkit.tracker.measuring.executor import completed
from perfkit.tracker.measuring.session import Session
from perfkit.tracker.measuring.tasks import MeasureGroup
from perfkit.tracker.selection import Selection
from perfkit.tracker.storage.store import Store
from perfkit.tracker.storage.tables import GROUP_TIMINGS, GroupTiming

log = logging.getLogger(__name__)


def time_groups(
    session: Session,
    store: Store,
    history: History,
    commit: str,
    selection: Selection,
    deadline: Deadline,
) -> None:
    """Time the extension's groups at a commit. Those that have waited longest go first."""
    environments = {each.name for each in session.matrix.available}
    measured_here = [
        each
        for each in history.series
        if each.latest_machine == session.machine
        and each.latest_environment in environments
        and history.position_of.get(commit) in each.positions[-1:]
    ]
    known = {each.series: each for each in store.all(GROUP_TIMINGS)}

    def timed_at(group: list[Series]) -> float:
        return min(known[each.key].at if each.key in known else 0.0 for each in group)

    due = [
        group
        for group in sorted(extension().groups(measured_here), key=timed_at)
        if all(selection.matches(each.key.benchmark) for each in group)
        and not all(each.key in known and known[each.key].commit == commit for each in group)
    ]

    def take() -> tuple[list[Series], MeasureGroup] | None:
        if not due or deadline.passed:
            return None
        group = due.pop(0)
        names = [each.key.benchmark for each in group]
        task = MeasureGroup(
            revision=Revision(commit, group[0].latest_environment), benchmarks=names
        )
        log.info("%s", task)
        return group, task

    for group, outcome in completed(session.executor, take):
        try:
            rounds, now = outcome.result(), time.time()
        except Unmeasurable as error:
            log.warning("%s could not be timed in alternation: %s", group[0].name, error)
            continue
        with store.transaction():
            for series, seconds in zip(group, zip(*rounds, strict=True), strict=True):
                key = series.key._asdict()
                store.put(
                    GROUP_TIMINGS, GroupTiming(**key, commit=commit, at=now, seconds=list(seconds))
                )
