"""`/triage`."""

import threading
from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel, Field

from perfkit.tracker.alerts.alert import Alert
from perfkit.tracker.alerts.triage import ALERT_ACTIONS, alerts_to_decide, decide, find_alerts
from perfkit.tracker.report.contents import ReportData
from perfkit.tracker.report.directory import mark_triaged
from perfkit.tracker.storage.store import Store
from perfkit.tracker.storage.tables import Action
from perfkit.web.live import LiveReport
from perfkit.web.routes.common import WRITE_PROBLEMS, Body, Id, LoginName

MAX_NOTE_CHARACTERS = 2000


class Triage(Body):
    action: Action
    id: Id = Field(description="An alert's or incident's; to mute or exclude, also a series'.")
    commit: str | None = Field(None, max_length=200, description="To exclude or include.")
    note: str | None = Field(None, max_length=MAX_NOTE_CHARACTERS)
    by: str | None = Field(None, max_length=100, description="Who decides.")
    seen: int | None = Field(
        None,
        ge=0,
        description="The id of the newest decision on it that you know of, or 0. "
        "If somebody has decided since, the answer is 409.",
    )


class Triaged(BaseModel):
    alerts: list[Alert] = Field(description="Those concerned, as they stand afterwards.")


def triage_routes(live: LiveReport) -> APIRouter:
    router = APIRouter(tags=["triage"])
    # SQLite would also take writers in turn, but by sleeping and trying again.
    writing = threading.Lock()

    @router.post("/triage", responses=WRITE_PROBLEMS)
    def triage(request: Triage, login: LoginName) -> Triaged:
        """Accept, dismiss or reopen; mute or unmute a series; exclude or include a point."""
        contents = live.current().contents
        request.by = request.by or login
        with writing, Store(live.store_path, write=True) as store:
            concerned = _carry_out(request, contents, store)
        snapshot = live.fresh()
        mark_triaged(snapshot.source.reports_dir)
        alerts = snapshot.contents.review.alerts
        return Triaged(alerts=[alert for alert in alerts if alert.id in concerned])

    return router


def _carry_out(request: Triage, contents: ReportData, store: Store) -> set[str]:
    """Returns the ids of the alerts concerned."""
    review, action = contents.review, request.action
    options: dict[str, Any] = {
        "commit": request.commit,
        "note": request.note,
        "by": request.by or "a web user",
    }
    if action in ALERT_ACTIONS:
        alerts = alerts_to_decide(review, action, request.id)
        if request.seen is not None:
            # What a colleague has decided is no longer undecided, but the page still offered it.
            newer = (review.entry(each) for each in find_alerts(review, request.id))
            seen = request.seen
            alerts += [at.alert for at in newer if any((d.id or 0) > seen for d in at.decisions)]
        decide(store, review, action, dict.fromkeys(alerts), seen=request.seen, **options)
        return {alert.id for alert in alerts}
    series = contents.catalog.find(request.id)
    keys = {series.key} if series else {alert.series for alert in find_alerts(review, request.id)}
    decide(store, review, action, keys, **options)
    return {alert.id for alert in review.alerts if alert.series in keys}
