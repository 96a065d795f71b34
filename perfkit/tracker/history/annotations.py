"""The `perfkit` column of a downloaded CSV file: what detection needs beside the values."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

from perfkit.tracker.history.series import Event, EventKind, Series
from perfkit.tracker.settings import Declaration
from perfkit.tracker.storage.records import PackageChange


class Annotation(BaseModel):
    """What is known of one series at one commit."""

    events: list[tuple[EventKind, str, tuple[PackageChange, ...]]] = []
    failure: Literal["missing", "invalid", "unmeasured"] | None = None
    excluded: bool = False
    watched_from_here: bool = False
    declaration: Declaration | None = None
    """How the whole series is judged."""


def annotations(series: Series, excluded: Iterable[int]) -> dict[int, str]:
    """The column's cells that are not empty, by position."""
    fields: dict[int, dict[str, Any]] = defaultdict(dict)
    for event in series.events:
        fields[event.position].setdefault("events", []).append(
            (event.kind, event.text, event.packages)
        )
    for position in series.failed.tolist():
        failure = "unmeasured" if position in series.unmeasured else "missing"
        fields[position]["failure"] = "invalid" if position in series.invalid else failure
    for position in excluded:
        fields[position]["excluded"] = True
    if series.watched_from:
        later = series.positions[series.positions >= series.watched_from]
        fields[int(later[0] if len(later) else series.positions[-1])]["watched_from_here"] = True
    fields[int(series.positions[0])]["declaration"] = series.declaration
    return {
        position: Annotation(**values).model_dump_json(exclude_defaults=True)
        for position, values in fields.items()
    }


def annotated(series: Series, cells: Mapping[int, Annotation]) -> Series:
    """The series with what its cells say."""
    shown = {at: cell for at, cell in sorted(cells.items()) if not cell.excluded}
    kept = ~np.isin(series.positions, list(cells.keys() - shown.keys()))
    declared = (cell.declaration for cell in cells.values() if cell.declaration)
    watched = (at for at, cell in cells.items() if cell.watched_from_here)
    return replace(
        series,
        positions=series.positions[kept],
        values=series.values[kept],
        failed=np.array([at for at, cell in shown.items() if cell.failure], np.int32),
        invalid=frozenset(at for at, cell in shown.items() if cell.failure == "invalid"),
        unmeasured={
            at: "nothing ran" for at, cell in shown.items() if cell.failure == "unmeasured"
        },
        events=(
            *series.events,
            *(Event(at, *each) for at in sorted(cells) for each in cells[at].events),
        ),
        declaration=next(declared, series.declaration),
        watched_from=max(watched, default=series.watched_from),
    )
