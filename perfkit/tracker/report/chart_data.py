"""The data file of one benchmark: its series over the commits at which any was measured."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from perfkit.tracker.alerts.reconcile import SeriesReview
from perfkit.tracker.alerts.review import Review
from perfkit.tracker.history.series import Series
from perfkit.tracker.report.catalog import Catalog
from perfkit.tracker.report.commits import commit_key
from perfkit.tracker.report.marks import Mark, Marks
from perfkit.tracker.report.table_data import noise

_DIRECTIONS = {
    "lower": "lower is better",
    "higher": "higher is better",
    "neither": "should not move",
}


def benchmark_data(file: str, review: Review, catalog: Catalog, marks: Marks) -> dict[str, Any]:
    """The file names its own commits, so it stays true beside files of another build."""
    family = catalog.files[file]
    marked = [marks.of(series) for series in family]
    mark_positions = np.array([mark.at for each in marked for mark in each], np.int32)
    axis = np.unique(np.concatenate([mark_positions, *(series.positions for series in family)]))
    commits = review.history.commits
    return {
        "commits": [commit_key(commits[position].hash) for position in axis.tolist()],
        "series": [
            _series_data(series, review.series[series.key], own_marks, axis, catalog)
            for series, own_marks in zip(family, marked, strict=True)
        ],
    }


def _series_data(
    series: Series,
    reviewed: SeriesReview,
    marks: list[Mark],
    axis: NDArray[np.int32],
    catalog: Catalog,
) -> dict[str, Any]:
    key = series.key
    label = [", ".join(series.params.values()), catalog.place(key)]
    return {
        "id": catalog.ids[key],
        **key._asdict(),
        "label": " · ".join(filter(None, label)) or key.benchmark,
        "about": _about(reviewed),
        "traits": [
            *series.params.items(),
            ("machine", key.machine),
            ("environment", key.environment),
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
        "marks": [{**vars(mark), "at": int(axis.searchsorted(mark.at))} for mark in marks],
    }


def _about(reviewed: SeriesReview) -> str:
    series, spread = reviewed.series, noise(reviewed)
    facts = [
        series.key.machine,
        series.latest_environment or series.key.environment,
        _DIRECTIONS[series.declaration.better],
        "exact" if series.declaration.exact else "",
        "" if spread is None else f"noise ±{spread:.1%}",
        "muted" if reviewed.muted else "",
        "retired" if series.retired else "",
    ]
    return " · ".join(filter(None, facts))
