"""The newest figures of each model's variants, for suites that are built on `perfkit.bench`."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from perfkit.shipped.accuracy import tolerance
from perfkit.tracker.history.series import Series

# In the order of VariantRow's fields.
_FIGURES = {
    "time_inference": "time",
    "track_error": "error",
    "track_conversions": "conversions",
    "track_converted_bytes": "converted_bytes",
    "track_nms_candidates": "candidates",
    "peakmem_inference": "memory",
}
# Any of these shows that a model rounds to fewer bits than fp32's.
_ROUNDING = {"track_bf16_kernels": "bf16_kernels", "track_int8_kernels": "int8_kernels"}
# A suite without `engines` has no such parameter, and runs on this one.
_UNNAMED_ENGINE = "compiled"


@dataclass(frozen=True, eq=False)
class VariantRow:
    machine: str
    environment: str
    model: str
    engine: str
    variant: str
    series: dict[str, Series]
    """The history of each figure that was measured."""
    time: float | None
    error: float | None
    conversions: float | None
    converted_bytes: float | None
    candidates: float | None
    memory: float | None

    @property
    def is_wrong(self) -> bool:
        """An fp32 that has always been far from its reference would never raise an alert."""
        counts = [self.conversions, *(_newest(self.series.get(n)) for n in _ROUNDING.values())]
        return self.variant == "fp32" and (self.error or 0) > tolerance(rounds=any(counts))


def variant_rows(all_series: Iterable[Series]) -> list[VariantRow]:
    """Sort the rows by machine, model and engine, fp32 first. A failed figure is None."""
    found: dict[tuple[str, str, str, str, str], dict[str, Series]] = defaultdict(dict)
    for series in all_series:
        figure = (_FIGURES | _ROUNDING).get(series.name.rpartition(".")[2])
        params = {"engine": _UNNAMED_ENGINE, **series.params}
        if figure and not series.retired and params.keys() == {"model", "engine", "variant"}:
            model, engine, variant = (
                params[n].strip("'\"") for n in ("model", "engine", "variant")
            )
            found[series.key.machine, series.key.environment, model, engine, variant][figure] = (
                series
            )

    def order(key: tuple[str, ...]) -> tuple[object, ...]:
        *place, engine, variant = key
        return place, engine == _UNNAMED_ENGINE, engine, variant != "fp32", variant

    return [
        VariantRow(*key, found[key], *(_newest(found[key].get(name)) for name in _FIGURES.values()))
        for key in sorted(found, key=order)
    ]


def variant_groups(all_series: Iterable[Series]) -> list[list[Series]]:
    """Group the time series that differ only in their variant, the largest groups first."""
    found = defaultdict(list)
    for row in variant_rows(all_series):
        if row.time:
            series = row.series["time"]
            found[row.machine, row.environment, row.model, row.engine, series.name].append(series)
    return sorted((each for each in found.values() if each[1:]), key=len, reverse=True)


def _newest(series: Series | None) -> float | None:
    if (
        series is None
        or not len(series.values)
        or series.failed.max(initial=-1) > series.positions[-1]
    ):
        return None
    return float(series.values[-1])
