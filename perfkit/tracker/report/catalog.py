"""How the report names each series, and sketches its history."""

import hashlib
import json
import string
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from urllib.parse import quote

import numpy as np

from perfkit.tracker.alerts.alert import Alert
from perfkit.tracker.history.series import History, Series
from perfkit.tracker.report.commits import commit_key
from perfkit.tracker.storage.records import SeriesKey

_SPARK_POINTS = 40
_SPARK_DIGITS = string.digits + string.ascii_lowercase


class Catalog:
    """Ids are digests, so that no user's text reaches a file name or a URL."""

    def __init__(self, history: History, earlier: Iterable[tuple[str, str, str]] = ()) -> None:
        self.environments = {
            *earlier,
            *((at.key.machine, at.key.environment, at.environment) for at in history.series),
        }
        """An old environment's results may be deleted, and the links to its series must hold."""
        self.ids: dict[SeriesKey, str] = {}
        self.files: dict[str, list[Series]] = defaultdict(list)
        """A benchmark's series share a data file, so that they can be overlaid."""
        environments = defaultdict(set)
        for series in history.series:
            self.ids[series.key] = _series_id(series.key, series.name)
            self.files[self.ids[series.key].partition("-")[0]].append(series)
            environments[series.key.benchmark, series.key.machine].add(series.key.environment)
        self._series = history.series_by_key
        self._several_machines = len({key.machine for key in self.ids}) > 1
        self._in_several_environments = {at for at, names in environments.items() if len(names) > 1}
        self._sparks: dict[Series, str] = {}

    @cached_property
    def moved(self) -> dict[str, str]:
        """The present id for each that a series had under another benchmark or environment name."""
        former = {
            _series_id(SeriesKey(benchmark, key.machine, environment), name): self.ids[key]
            for key, series in sorted(self._series.items(), key=lambda item: not item[1].retired)
            for benchmark, name in [
                (key.benchmark, series.name),
                *((old, old.partition("(")[0]) for old in series.former_benchmarks),
                *((old, old) for old in series.former_benchmarks),
            ]
            for environment in self._former_names(series)
        }
        return {old: former[old] for old in former.keys() - self.ids.values()}

    def _former_names(self, series: Series) -> set[str]:
        names = {series.key.environment, *series.environments}
        machine = series.key.machine
        return names | {old for at, old, new in self.environments if at == machine and new in names}

    def find(self, series_id: str) -> Series | None:
        series_id = self.moved.get(series_id, series_id)
        family = self.files.get(series_id.partition("-")[0], [])
        return next((series for series in family if self.ids[series.key] == series_id), None)

    def link(self, key: SeriesKey, commit: str | None = None) -> str:
        pinned = f"&at={quote(commit_key(commit), safe='')}" if commit else ""
        return f"series.html#id={self.ids[key]}{pinned}"

    def place(self, key: SeriesKey) -> str:
        """The machine and the environment, as far as they tell series apart."""
        machine = [key.machine] if self._several_machines else []
        is_ambiguous = (key.benchmark, key.machine) in self._in_several_environments
        return " · ".join([*machine, self._series[key].environment] if is_ambiguous else machine)

    def places(self, alerts: list[Alert]) -> list[str]:
        return list(dict.fromkeys(self.place(alert.series) for alert in alerts))

    def spark(self, series: Series) -> str:
        """The sparkline's heights, one base-36 digit a point."""
        if series not in self._sparks:
            self._sparks[series] = _spark(series)
        return self._sparks[series]


def _series_id(key: SeriesKey, name: str) -> str:
    return f"{_digest(name or key.benchmark)}-{_digest(key)}"


def _digest(name: object) -> str:
    return hashlib.blake2b(json.dumps(name).encode(), digest_size=6).hexdigest()


def _spark(series: Series) -> str:
    values = series.values
    if len(values) == 0:
        return ""
    if len(values) > _SPARK_POINTS:
        # Medians of stretches, then the newest point itself, where a fresh step would show.
        width = -(-len(values) // _SPARK_POINTS)
        starts = np.linspace(0, len(values) - width, _SPARK_POINTS).astype(int)
        stretches = np.sort(values[starts[:, None] + np.arange(width)])
        values = np.append(stretches[:, (width - 1) // 2], values[-1])
    values = values / (np.abs(values).max() or 1)
    # Less than 20% does not fill the height, so that a steady series looks steady.
    span = max(np.ptp(values), 0.2)
    heights = 0.5 + (values - (values.min() + values.max()) / 2) / span
    return "".join(_SPARK_DIGITS[digit] for digit in np.rint(heights * 35).astype(int).tolist())
