"""`/alerts` and `/incidents`."""

from fastapi import APIRouter, HTTPException
from pydantic import BaseModel, Field

from perfkit.tracker.alerts.alert import Alert, Status
from perfkit.tracker.alerts.entries import Entry
from perfkit.tracker.report.contents import ReportData
from perfkit.tracker.storage.records import Bisection, Cause, Comparison, PackageChange
from perfkit.tracker.storage.tables import Decision, Evidence, Kind
from perfkit.web.live import LiveReport
from perfkit.web.routes.common import DEFAULT_LIMIT, Limit, Offset, problems


class AlertList(BaseModel):
    total: int
    alerts: list[Alert]


class Investigation(BaseModel):
    """The paired run and the bisection that say most about an alert."""

    good: str
    bad: str
    comparison: Comparison | None
    bisection: Bisection | None


class AlertDetail(Alert):
    series_id: str
    decisions: list[Decision] = Field(description="Its triage, oldest first.")
    evidence: list[Evidence] = Field(description="Its paired runs and bisections, oldest first.")
    investigation: Investigation | None


class IncidentSummary(BaseModel):
    id: str
    good: str
    bad: str
    culprit: str | None
    kind: Kind
    status: Status
    alerts: list[str] = Field(description="Their ids, worst first.")
    cause: Cause
    packages: list[PackageChange]


class IncidentList(BaseModel):
    total: int
    incidents: list[IncidentSummary]


def alert_routes(live: LiveReport) -> APIRouter:
    router = APIRouter(tags=["alerts"])

    @router.get("/alerts")
    def list_alerts(
        status: Status | None = None,
        open: bool | None = None,
        limit: Limit = DEFAULT_LIMIT,
        offset: Offset = 0,
    ) -> AlertList:
        """Worst first. An alert is open if it is a regression that still needs a decision."""
        found = [
            alert
            for alert in live.current().contents.review.alerts
            if status in (None, alert.status) and (open is None or open == alert.is_open)
        ]
        return AlertList(total=len(found), alerts=found[offset : offset + limit])

    @router.get("/alerts/{id}", responses=problems(404))
    def get_alert(id: str) -> AlertDetail:
        """One alert with its triage, its paired samples and its bisection."""
        contents = live.current().contents
        alert = find_alert(contents, id)
        log = contents.review.entry(alert)
        return AlertDetail(
            **dict(alert),
            series_id=contents.catalog.ids[alert.series],
            decisions=log.decisions,
            evidence=log.evidence,
            investigation=_investigation(log),
        )

    @router.get("/incidents")
    def list_incidents(
        open: bool | None = None, limit: Limit = DEFAULT_LIMIT, offset: Offset = 0
    ) -> IncidentList:
        """The alerts that arose at one commit, as one. Worst first."""
        incidents = live.current().contents.review.incidents
        found = [each for each in incidents if open is None or open == each.is_open]
        page = [
            IncidentSummary.model_validate(
                vars(each) | {"alerts": [alert.id for alert in each.alerts]}
            )
            for each in found[offset : offset + limit]
        ]
        return IncidentList(total=len(found), incidents=page)

    return router


def find_alert(contents: ReportData, alert_id: str) -> Alert:
    for alert in (*contents.review.alerts, *contents.review.masked):
        if alert.id == alert_id:
            return alert
    raise HTTPException(404, "no alert has this id; /api/v1/alerts lists them")


def _investigation(log: Entry) -> Investigation | None:
    if not log.evidence:
        return None
    shown, found = log.proof, log.explanation
    run = shown[0] if shown else next((e for e in log.evidence[::-1] if e.ends), log.evidence[-1])
    found = found or next((each for each in log.current[::-1] if each.bisection), None)
    bisection = found.bisection if found else None
    return Investigation(good=run.good, bad=run.bad, comparison=run.ends, bisection=bisection)
