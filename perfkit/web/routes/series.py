"""`/series`."""

from fastapi import APIRouter, HTTPException
from pydantic import BaseModel, Field

from perfkit.tracker.history.series import Series
from perfkit.tracker.report.contents import ReportData
from perfkit.tracker.settings import Direction
from perfkit.web.live import LiveReport
from perfkit.web.routes.common import DEFAULT_LIMIT, Limit, Offset, problems


class SeriesSummary(BaseModel):
    id: str
    benchmark: str
    machine: str
    environment: str
    latest_environment: str
    title: str = Field(description="The suite's `pretty_name`, if any.")
    unit: str
    better: Direction
    exact: bool
    muted: bool
    retired: bool
    latest: float


class SeriesList(BaseModel):
    total: int
    series: list[SeriesSummary]


class SeriesDetail(SeriesSummary):
    commits: list[str] = Field(description="Oldest first.")
    values: list[float] = Field(description="One a commit.")
    failed: list[str] = Field(description="The commits at which it gave no usable value.")
    excluded: list[str] = Field(description="The commits whose values detection ignores.")


def series_routes(live: LiveReport) -> APIRouter:
    router = APIRouter(tags=["series"])

    @router.get("/series")
    def list_series(q: str = "", limit: Limit = DEFAULT_LIMIT, offset: Offset = 0) -> SeriesList:
        """The series whose benchmark contains `q`, in any letter case."""
        contents = live.current().contents
        wanted = q.lower()
        found = [each for each in contents.history.series if wanted in each.key.benchmark.lower()]
        page = [_summary(series, contents) for series in found[offset : offset + limit]]
        return SeriesList(total=len(found), series=page)

    @router.get("/series/{id}", responses=problems(404))
    def get_series(id: str) -> SeriesDetail:
        """One series with its values."""
        contents = live.current().contents
        series = contents.catalog.find(id)
        if series is None:
            raise HTTPException(404, "no series has this id; /api/v1/series lists them")
        commits = contents.history.commits
        return SeriesDetail(
            **dict(_summary(series, contents)),
            commits=[commits[position].hash for position in series.positions.tolist()],
            values=series.values.tolist(),
            failed=[commits[position].hash for position in series.failed.tolist()],
            excluded=sorted(contents.review.series[series.key].excluded),
        )

    return router


def _summary(series: Series, contents: ReportData) -> SeriesSummary:
    return SeriesSummary(
        id=contents.catalog.ids[series.key],
        **series.key._asdict(),
        latest_environment=series.environment,
        title=series.title,
        unit=series.unit,
        better=series.declaration.better,
        exact=series.declaration.exact,
        muted=contents.review.series[series.key].muted,
        retired=series.retired,
        latest=series.values[-1],
    )
