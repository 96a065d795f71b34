"""The `perfkit` column of a downloaded CSV file: what its alerts need beside the values."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

from perfkit.tracker.history.series import Event, EventKind, Series
from perfkit.tracker.settings import Declaration
from perfkit.tracker.storage.records import Bisection, Comparison, PackageChange
from perfkit.tracker.storage.tables import Evidence, EvidenceSource


class PairedRun(BaseModel):
    """A run of the log, without its samples or its reasons."""

    good: str
    bad: str
    source: EvidenceSource
    result: Comparison
    names_culprit: bool = False

    def as_evidence(self, series: Series, number: int) -> Evidence:
        ends: dict[str, Any] = {"good": self.good, "bad": self.bad}
        found: dict[str, Any] = {"comparison": self.result}
        if self.names_culprit:
            figures = self.result.model_dump(include={"benchmark", "ratio", "interval"})
            named = {"verdict": "found", "culprit": self.bad, "confirmation": self.result}
            rest = {"candidates": [self.bad], "confidence": 1, "why": None}
            found = {"bisection": Bisection.model_validate(figures | ends | named | rest)}
        return Evidence(**series.key._asdict(), **ends, **found, id=number, source=self.source)


class Annotation(BaseModel):
    """What is known of one series at one commit."""

    events: list[tuple[EventKind, str, tuple[PackageChange, ...]]] = []
    failure: Literal["missing", "invalid", "unmeasured"] | None = None
    excluded: bool = False
    watched_from_here: bool = False
    declaration: Declaration | None = None
    """How the whole series is judged."""
    runs: list[PairedRun] = []
    """Those that end at this commit, or before the next."""
    followed_by: list[str] = []
    """The commits before the next at which runs begin or end, though they have no value."""


def annotations(
    series: Series, excluded: Iterable[int], paired: Mapping[int, dict[str, Any]]
) -> dict[int, str]:
    """The column's cells that are not empty, by position. `paired` has their last two fields."""
    fields: dict[int, dict[str, Any]] = defaultdict(dict, paired)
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


def annotated(series: Series, cells: Mapping[int, Annotation], commits: Sequence[str]) -> Series:
    """The series with what its cells say. `commits` are those of the whole file."""
    shown = {at: cell for at, cell in sorted(cells.items()) if not cell.excluded}
    kept = ~np.isin(series.positions, list(cells.keys() - shown.keys()))
    declared = (cell.declaration for cell in cells.values() if cell.declaration)
    watched = (at for at, cell in cells.items() if cell.watched_from_here)
    runs = [run for _, cell in sorted(cells.items()) for run in cell.runs]
    own = sorted({*series.positions.tolist(), *cells}) if runs else []
    line = (at for each in own for at in (commits[each], *cells.get(each, _EMPTY).followed_by))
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
        # The store numbers its own evidence from 1.
        evidence=tuple(run.as_evidence(series, at - len(runs)) for at, run in enumerate(runs)),
        line=tuple(dict.fromkeys(line)),
    )


_EMPTY = Annotation()
