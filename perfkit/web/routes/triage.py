"""`/triage`."""

import threading

from fastapi import APIRouter
from pydantic import BaseModel, Field

from perfkit.errors import PerfkitError
from perfkit.tracker.alerts.alert import Alert
from perfkit.tracker.alerts.records import Action
from perfkit.tracker.alerts.triage import decide, find_alerts, find_commit, mark_series
from perfkit.tracker.report.contents import Contents
from perfkit.tracker.storage.store import Store
from perfkit.web.live import LiveReport
from perfkit.web.routes.common import WRITE_PROBLEMS, Body, Id

MAX_NOTE_CHARACTERS = 2000


class Triage(Body):
    action: Action
    id: Id = Field(description="An alert's or incident's; to mute or exclude, also a series'.")
    commit: str | None = Field(None, max_length=200, description="To exclude or include.")
    note: str | None = Field(None, max_length=MAX_NOTE_CHARACTERS)
    by: str | None = Field(None, max_length=100, description="Who decides.")


class Triaged(BaseModel):
    alerts: list[Alert] = Field(description="Those concerned, as they stand afterwards.")


def triage_routes(live: LiveReport) -> APIRouter:
    router = APIRouter(tags=["triage"])
    # SQLite would also take writers in turn, but by sleeping and trying again.
    writing = threading.Lock()

    @router.post("/triage", responses=WRITE_PROBLEMS)
    def triage(request: Triage) -> Triaged:
        """Accept, dismiss or reopen; mute or unmute a series; exclude or include a point."""
        contents = live.current().contents
        with writing, Store(live.store_path, create=True) as store:
            concerned = _carry_out(request, contents, store)
        alerts = live.fresh().contents.review.alerts
        return Triaged(alerts=[alert for alert in alerts if alert.id in concerned])

    return router


def _carry_out(request: Triage, contents: Contents, store: Store) -> set[str]:
    """Returns the ids of the alerts concerned."""
    review, action = contents.review, request.action
    note, by = request.note, request.by or "a web user"
    if action == "accept" or action == "dismiss" or action == "reopen":
        if request.commit:
            raise PerfkitError(f"{action} takes no commit; leave it out")
        return {each.id for each in decide(store, review, action, request.id, note=note, by=by)}
    series = contents.catalog.find(request.id)
    keys = {series.key} if series else {alert.series for alert in find_alerts(review, request.id)}
    commit = find_commit(contents.history, request.commit) if request.commit else None
    mark_series(store, action, keys, commit=commit, note=note, by=by)
    return {alert.id for alert in review.alerts if alert.series in keys}
