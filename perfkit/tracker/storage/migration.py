"""Turns the rows of a version 1 store, `records(kind, key, body)`, into version 2's records."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count
from typing import Any

from perfkit.tracker.storage import tables
from perfkit.tracker.storage.records import SeriesKey
from perfkit.tracker.storage.tables import Table

_UNCHANGED: dict[str, Table[Any]] = {
    "run": tables.RUNS,
    "night": tables.NIGHTS,
    "delivery": tables.DELIVERIES,
    "job": tables.JOBS,
}


def from_version_1(rows: Iterable[tuple[str, str, str]]) -> Iterator[tuple[Table[Any], Any]]:
    """Yield each record's table and its fields."""
    old: dict[str, dict[str, Any]] = defaultdict(dict)
    for kind, key, body in rows:
        old[kind][key] = json.loads(body)

    def series_of(alert: str, benchmark: str = "") -> dict[str, str]:
        return SeriesKey(*old["alert"].get(alert, {}).get("series", (benchmark, "", "")))._asdict()

    for kind, table in _UNCHANGED.items():
        yield from ((table, body) for body in old[kind].values())
    for name, body in old["backlog"].items():
        yield tables.BACKLOGS, body | {"name": name}
    for alert, body in old["alert"].items():
        yield tables.ALERTS, body | series_of(alert) | {"id": alert}
    for alert, body in old["alert-triage"].items():
        for decision in body["decisions"]:
            yield tables.DECISIONS, decision | series_of(alert) | {"alert": alert}
    for key, body in old["series-triage"].items():
        for decision in body["decisions"]:
            yield tables.DECISIONS, decision | SeriesKey(*json.loads(key))._asdict()

    ids = count(1)

    def evidence(alert: str, ends: Any, name: str, found: Any) -> dict[str, Any]:
        fields = {"id": next(ids), "good": ends["good"], "bad": ends["bad"], "source": "migration"}
        return fields | series_of(alert, found["benchmark"]) | {name: found}

    for alert, body in old["investigation"].items():
        for name in filter(body.get, ("comparison", "bisection")):
            row = evidence(alert, body, name, body[name])
            yield tables.EVIDENCE, row
            yield tables.LINKS, {"alert": alert, "evidence": row["id"]}
    # `perfkit bisect` stored its results without a machine, and a job stored its result twice.
    linked = [body.get("bisection") for body in old["investigation"].values()]
    for body in old["bisection"].values():
        if body not in linked:
            yield tables.EVIDENCE, evidence("", body, "bisection", body)
