"""One night, from the new commits to the report."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from perfkit.cpu import this_cpu
from perfkit.progress import reporting_to
from perfkit.tracker.alerts.alert import Alert
from perfkit.tracker.alerts.review import Review, remember, review
from perfkit.tracker.alerts.status import explanation
from perfkit.tracker.budget import Deadline
from perfkit.tracker.history.source import Source, load_history
from perfkit.tracker.measuring.rig import Rig, RigOpener
from perfkit.tracker.measuring.workbench import open_workbench
from perfkit.tracker.night.investigation import Investigator
from perfkit.tracker.night.queue import CommitQueue
from perfkit.tracker.night.recorder import Recorder
from perfkit.tracker.project import Project
from perfkit.tracker.publish import close_night, recorded_night
from perfkit.tracker.storage.records import Bisection
from perfkit.tracker.storage.store import Store
from perfkit.tracker.storage.tables import Night

# Of the budget, what may go to new commits before suspicions get their turn.
_MEASURING_SHARE = 0.6


@dataclass(frozen=True)
class NightPlan:
    git_range: str | None = None
    bench: str | None = None
    machine: str = field(default_factory=lambda: this_cpu().kind)
    no_build: bool = False
    again: bool = False
    seconds: float = math.inf
    checking_seconds: float = math.inf


@dataclass(frozen=True)
class NightResult:
    measured: list[str]
    """Oldest first, as are the other commits."""
    failed: list[str]
    postponed: list[str]
    """The commits for which the budget did not suffice."""
    alerts: list[Alert]
    new_regressions: list[str]
    """The ids of the alerts that were confirmed tonight."""
    bisections: list[Bisection]
    """What was found out about those, worst first."""
    machine: str
    report: Path


def run_night(
    project: Project,
    plan: NightPlan,
    progress: Callable[[str], None],
    open_rig: RigOpener = open_workbench,
) -> NightResult:
    source = Source.of(project)
    with (
        reporting_to(progress),
        Store(source.store_path, write=True) as store,
        recorded_night(project, store, plan.machine, plan.seconds) as night,
        open_rig(project, no_build=plan.no_build, progress=progress) as rig,
    ):
        night, judged = _measure_and_judge(rig, source, store, plan, night)
        index, new = close_night(project, store, night, judged)
        found = (explanation(alert, judged.log(alert)) for alert in new)
        return NightResult(
            measured=night.measured,
            failed=night.failed,
            postponed=night.postponed,
            alerts=judged.alerts,
            new_regressions=[alert.id for alert in new],
            bisections=[each.bisection for each in found if each and each.bisection],
            machine=plan.machine,
            report=index,
        )


def _measure_and_judge(
    rig: Rig, source: Source, store: Store, plan: NightPlan, night: Night
) -> tuple[Night, Review]:
    deadline = Deadline.after(plan.seconds)

    def review_now() -> Review:
        return review(load_history(source), store)

    def investigate() -> Review:
        suspected = review_now()
        remember(store, suspected, by_nightly=True)
        until = Deadline.after(min(deadline.remaining, plan.checking_seconds))
        Investigator(rig, store, suspected, plan.machine, plan.bench).investigate(until)
        return review(suspected.history, store, previous=suspected)

    recorder = Recorder(rig, store, plan.machine, plan.bench)
    queue = CommitQueue(recorder, plan.git_range, again=plan.again)
    planned = queue.due
    if not planned:
        rig.progress("no commit is left to measure")
    queue.work(deadline.share(_MEASURING_SHARE), review_now)
    judged = investigate()
    if queue.work(deadline, review_now):
        judged = investigate()

    succeeded = {run.commit for run in queue.runs if not run.problem}
    broken = {run.commit for run in queue.runs if run.problem}
    outcome = {
        "measured": [commit for commit in planned if commit in succeeded],
        "failed": [commit for commit in planned if commit in broken],
        "postponed": queue.due,
    }
    return night.model_copy(update=outcome), judged
