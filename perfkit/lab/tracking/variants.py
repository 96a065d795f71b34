"""The newest figures of each model's variants, for suites that are built on `perfkit.bench`."""

import re
from collections import defaultdict
from dataclasses import dataclass

from perfkit.cpu import Bf16Path, Cpu
from perfkit.tracker.history.series import History, Series

# In the order of VariantRow's fields.
_FIGURES = {
    "time_inference": "time",
    "track_error": "error",
    "track_conversions": "conversions",
    "track_converted_bytes": "converted_bytes",
    "track_nms_candidates": "candidates",
    "peakmem_inference": "memory",
}
# The end of `Cpu.kind`, which is the machine's name unless the user chose another.
_CPU_KIND = re.compile(r"-(amx|avx512_bf16|avx512|avx2|arm_bf16|x86_64|aarch64|arm64)-\d+c\b")


@dataclass(frozen=True, eq=False)
class VariantRow:
    machine: str
    environment: str
    model: str
    variant: str
    series: dict[str, Series]
    """The history of each figure that was measured."""
    time: float | None
    error: float | None
    conversions: float | None
    converted_bytes: float | None
    candidates: float | None
    memory: float | None


def variant_rows(history: History) -> list[VariantRow]:
    """By machine and model; fp32 first, then bf16. A figure is None where its last run failed."""
    found: dict[tuple[str, str, str, str], dict[str, Series]] = defaultdict(dict)
    for series in history.series:
        figure = _FIGURES.get(series.name.rpartition(".")[2])
        if figure and not series.retired and series.params.keys() == {"model", "variant"}:
            model, variant = (series.params[name].strip("'\"") for name in ("model", "variant"))
            found[series.key.machine, series.key.environment, model, variant][figure] = series
    return [
        VariantRow(
            *key,
            found[key],
            *(_newest(found[key].get(name)) for name in _FIGURES.values()),
        )
        for key in sorted(found, key=lambda key: (key[:3], key[3] != "fp32", key[3]))
    ]


def bf16_path_of(cpu_kind: str) -> Bf16Path | None:
    match = _CPU_KIND.search(cpu_kind)
    return Cpu(model="", instruction_set=match[1], cores=0).bf16_path if match else None


def _newest(series: Series | None) -> float | None:
    if series is None or series.failed.max(initial=-1) > series.positions[-1]:
        return None
    return float(series.values[-1])
