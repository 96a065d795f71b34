"""Adds to the log of evidence. The next review finds the alerts that each entry bears on."""

import getpass
import os
import time

from perfkit.tracker.storage.records import Bisection, Comparison, SeriesKey
from perfkit.tracker.storage.store import Store
from perfkit.tracker.storage.tables import (
    EVIDENCE,
    JOBS,
    LINKS,
    Evidence,
    EvidenceLink,
    EvidenceSource,
    Job,
)

# The service runs `perfkit bisect` with the id of its job in this variable.
JOB_VARIABLE = "PERFKIT_JOB"


def add_evidence(
    store: Store,
    series: SeriesKey,
    good: str,
    bad: str,
    found: Comparison | Bisection,
    source: EvidenceSource,
    *,
    alert: str | None = None,
) -> Evidence:
    """Log a paired comparison or a bisection between two commits, given by their full hashes.

    `good` and `bad` are one commit where two environments were compared. `alert` is the id of
    the alert for which it was measured, if there is one.
    """
    with store.transaction():
        by = login_name() if source == "command" else None
        if source in ("command", "job") and (job := current_job(store)):
            source, by = "job", job.by
        evidence = Evidence(
            **series._asdict(),
            good=good,
            bad=bad,
            source=source,
            at=time.time(),
            by=by,
            comparison=found if isinstance(found, Comparison) else None,
            bisection=found if isinstance(found, Bisection) else None,
        )
        number = store.put(EVIDENCE, evidence)
        if alert:
            store.put(LINKS, EvidenceLink(alert=alert, evidence=number))
    return evidence.model_copy(update={"id": number})


def current_job(store: Store) -> Job | None:
    """The service's job that this process runs, if it runs one."""
    return store.get(JOBS, id=os.environ.get(JOB_VARIABLE, ""))


def login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        # A container's user often has no name.
        return "unknown"
