"""The data file of one benchmark: its series over the commits at which any was measured."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perfkit.tracker.alerts.review import Review, SeriesReview
from perfkit.tracker.formatting import format_commit
from perfkit.tracker.history.annotations import annotations
from perfkit.tracker.history.series import Series
from perfkit.tracker.report.catalog import Catalog
from perfkit.tracker.report.commits import commit_key
from perfkit.tracker.report.incident_log import describe
from perfkit.tracker.report.marks import ChartMarks, Mark
from perfkit.tracker.report.table_data import noise

_DIRECTIONS = {
    "lower": "lower is better",
    "higher": "higher is better",
    "neither": "should not move",
}


def benchmark_data(
    file: str, review: Review, catalog: Catalog, marks: ChartMarks
) -> dict[str, Any]:
    """The file names its own commits, so it stays true beside files of another build."""
    family = catalog.files[file]
    marked = [marks.of(series) for series in family]
    mark_positions = np.array(
        [at for each in marked for mark in each for at in (mark.at, mark.start) if at is not None],
        np.int32,
    )
    axis = np.unique(np.concatenate([mark_positions, *(series.positions for series in family)]))
    commits = review.history.commits
    return {
        "commits": [commit_key(commits[position].hash) for position in axis.tolist()],
        "series": [
            _series_data(series, review, own_marks, axis, catalog)
            for series, own_marks in zip(family, marked, strict=True)
        ],
    }


def _series_data(
    series: Series,
    review: Review,
    marks: list[Mark],
    axis: NDArray[np.int32],
    catalog: Catalog,
) -> dict[str, Any]:
    key, reviewed = series.key, review.series[series.key]
    excluded = [mark.at for mark in marks if mark.type == "excluded"]

    def index(position: float | None) -> int | None:
        return None if position is None else min(int(axis.searchsorted(position)), len(axis) - 1)

    label = [", ".join(series.params.values()), catalog.place(key)]
    return {
        "id": catalog.ids[key],
        **key._asdict(),
        "label": " · ".join(filter(None, label)) or key.benchmark,
        "title": series.title,
        "about": _about(reviewed),
        "traits": [
            *series.params.items(),
            ("machine", key.machine),
            ("environment", series.environment),
        ],
        "unit": "" if series.unit == "unit" else series.unit,
        "retired": series.retired,
        "at": axis.searchsorted(series.positions).tolist(),
        "values": series.values.tolist(),
        "levels": [
            {
                "first": int(axis.searchsorted(level.start)),
                "last": int(axis.searchsorted(level.end)),
                "value": level.level,
                "low": level.low,
                "high": level.high,
            }
            for level in reviewed.levels
        ],
        "marks": [
            {**vars(mark), "at": index(mark.at), "start": index(mark.start)} for mark in marks
        ],
        "anchors": [{**run, "at": index(run["at"])} for run in _anchor_runs(reviewed, review)],
        "annotations": {index(at): cell for at, cell in annotations(series, excluded).items()},
    }


def _anchor_runs(reviewed: SeriesReview, review: Review) -> Iterator[dict[str, Any]]:
    """Each night's paired ratio, drawn from the series' level at its anchor."""
    for evidence in (each for each in reviewed.records.evidence if each.source == "anchor"):
        run, start, at = evidence.ends, *map(review.history.locate, (evidence.good, evidence.bad))
        if run is None or run.ratio is None or at is None or not reviewed.levels:
            continue
        levels = [each for each in reviewed.levels if start is not None and each.start <= start]
        level = (levels or reviewed.levels[:1])[-1].level
        heights = [level * ratio for ratio in (run.ratio, *(run.interval or (run.ratio,) * 2))]
        if all(map(math.isfinite, heights)):
            text = f"Against the anchor {format_commit(evidence.good)}: {describe(run)}"
            yield {"at": at, "heights": heights, "text": text}


def _about(reviewed: SeriesReview) -> str:
    series, spread = reviewed.series, noise(reviewed)
    former = [*series.former_benchmarks, *series.environments[:-1][-3:]]
    mutes = [each for each in reviewed.decisions if each.action == "mute" and reviewed.muted]
    facts = [
        series.key.machine,
        series.environment,
        f"formerly {', '.join(former)}" if former else "",
        _DIRECTIONS[series.declaration.better],
        "exact" if series.declaration.exact else "",
        "" if spread is None else f"noise ±{spread:.1%}",
        *(f"muted by {each.by}" + (f": {each.note}" if each.note else "") for each in mutes[-1:]),
        "retired" if series.retired else "",
    ]
    return " · ".join(filter(None, facts))
