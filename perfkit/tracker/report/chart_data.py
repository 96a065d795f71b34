"""The data file of one benchmark: its series over the commits at which any was measured."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perfkit.tracker.alerts.review import Review, SeriesReview
from perfkit.tracker.detection.findings import Level
from perfkit.tracker.formatting import format_commit
from perfkit.tracker.history.annotations import PairedRun, annotations
from perfkit.tracker.history.line import Span
from perfkit.tracker.history.series import Series
from perfkit.tracker.report.catalog import Catalog
from perfkit.tracker.report.commits import commit_key
from perfkit.tracker.report.fitted import fitted_levels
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
    places = [
        at for each in marked for mark in each for at in (mark.at, mark.start) if at is not None
    ]
    axis = np.unique(np.concatenate([np.array(places, float), *(at.positions for at in family)]))
    culprits = {mark.at: mark.culprit for each in marked for mark in each if mark.culprit}
    commits = review.history.commits
    return {
        "commits": [commit_key(culprits.get(at) or commits[int(at)].hash) for at in axis.tolist()],
        "series": [
            _series_data(series, review, own_marks, axis, catalog)
            for series, own_marks in zip(family, marked, strict=True)
        ],
    }


def _series_data(
    series: Series,
    review: Review,
    marks: list[Mark],
    axis: NDArray[np.float64],
    catalog: Catalog,
) -> dict[str, Any]:
    key, reviewed = series.key, review.series[series.key]
    excluded = [int(mark.at) for mark in marks if mark.type == "excluded"]

    def index(position: float | None) -> int | None:
        return None if position is None else min(int(axis.searchsorted(position)), len(axis) - 1)

    levels = fitted_levels(reviewed)
    label = [
        ", ".join(f"{name}={value}" for name, value in series.params.items()),
        catalog.place(key),
    ]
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
        "isExact": series.declaration.exact,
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
            for level in levels
        ],
        "marks": [
            {**vars(mark), "at": index(mark.at), "start": index(mark.start)} for mark in marks
        ],
        "anchors": [
            {**run, "at": index(run["at"])} for run in _anchor_runs(reviewed, levels, review)
        ],
        "annotations": {
            index(at): cell
            for at, cell in annotations(series, excluded, _paired_cells(reviewed)).items()
        },
    }


def _anchor_runs(
    reviewed: SeriesReview, fitted: list[Level], review: Review
) -> Iterator[dict[str, Any]]:
    """Each night's paired ratio, drawn from the series' level at its anchor."""
    for evidence in (each for each in reviewed.records.evidence if each.source == "anchor"):
        run, start, at = evidence.ends, *map(review.history.locate, (evidence.good, evidence.bad))
        if run is None or run.ratio is None or at is None or not fitted:
            continue
        levels = [each for each in fitted if start is not None and each.start <= start]
        level = (levels or fitted[:1])[-1].level
        heights = [level * ratio for ratio in (run.ratio, *(run.interval or (run.ratio,) * 2))]
        if all(map(math.isfinite, heights)):
            text = f"Against the anchor {format_commit(evidence.good)}: {describe(run)}"
            yield {"at": at, "heights": heights, "text": text}


def _paired_cells(reviewed: SeriesReview) -> dict[int, dict[str, Any]]:
    """The series' runs for a download, each between the commits that bound its span."""
    if not (reviewed.records.evidence or reviewed.series.evidence) or not len(
        reviewed.series.values
    ):
        return {}
    books, positions = reviewed.books, reviewed.series.positions.tolist()
    cells: dict[int, dict[str, Any]] = defaultdict(lambda: {"runs": [], "followed_by": []})
    runs = [(run.span, run.evidence, run.result, bool(run.culprit)) for run in books.runs]
    runs += [
        (Span(rank, rank), each, each.step, False)
        for each in reviewed.records.evidence
        if each.is_environment and each.step and (rank := books.line.rank.get(each.bad)) is not None
    ]

    def cell(rank: int) -> dict[str, Any]:
        return cells[positions[max(bisect_right(books.points, rank) - 1, 0)]]

    # A run from before the first value has no row to begin at.
    runs = [run for run in runs if run[0].low >= books.points[0]]
    for rank in sorted({rank for span, *_ in runs for rank in span} - set(books.points)):
        cell(rank)["followed_by"].append(books.line.order[rank])
    for span, evidence, result, is_named in runs:
        means = {side: [fmean(at)] for side in ("before", "after") if (at := getattr(result, side))}
        brief = result.model_copy(update=means | {"rule": None, "why": None})
        good, bad = (books.line.order[rank] for rank in span)
        run = PairedRun(
            good=good, bad=bad, source=evidence.source, result=brief, names_culprit=is_named
        )
        cell(span.high)["runs"].append(run)
    return cells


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
