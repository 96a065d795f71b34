"""The benchmarks of a suite, one for each combination of parameters."""

import itertools
import re
from dataclasses import dataclass
from typing import Any

from perfkit.errors import PerfkitError
from perfkit.tracker.measuring.channel import last_words
from perfkit.tracker.settings import Declaration, Settings

Listing = list[dict[str, Any]]
"""The entries of benchmarks.json, and a `name` and `import_error` for each module that fails."""


@dataclass(frozen=True)
class Benchmark:
    name: str
    """With its parameters, as asv prints them."""
    runner_id: str
    is_timed: bool
    unit: str
    timeout: float
    cache_key: str | None
    cache_timeout: float
    declaration: Declaration


def importable(listing: Listing) -> Listing:
    return [entry for entry in listing if "import_error" not in entry]


def import_errors(listing: Listing) -> dict[str, str]:
    """Why each of the suite's modules that cannot be imported fails, by its name."""
    failing = (entry for entry in listing if "import_error" in entry)
    return {entry["name"]: last_words(entry["import_error"]) for entry in failing}


def is_in_module(benchmark: str, module: str) -> bool:
    return benchmark.startswith(f"{module}.")


def expand(listing: Listing, settings: Settings, default_timeout: float) -> dict[str, Benchmark]:
    benchmarks = {}
    for entry in importable(listing):
        timeout = entry.get("timeout") or default_timeout
        for index, values in enumerate(itertools.product(*entry["params"])):
            name = f"{entry['name']}({', '.join(values)})" if values else entry["name"]
            benchmarks[name] = Benchmark(
                name=name,
                runner_id=f"{entry['name']}-{index}" if values else entry["name"],
                is_timed="sample_time" in entry,
                unit=entry["unit"],
                timeout=timeout,
                cache_key=entry.get("setup_cache_key"),
                cache_timeout=entry.get("setup_cache_timeout") or timeout,
                declaration=settings.declaration(name, entry),
            )
    return benchmarks


def check_pattern(bench: str | None) -> None:
    try:
        re.compile(bench or "")
    except re.error as error:
        raise PerfkitError(
            f"--bench {bench!r} is not a regular expression: {error}; "
            "put a backslash before a bracket that is part of the name"
        ) from None


def matches(bench: str | None, name: str) -> bool:
    """As a regular expression, or as the whole name pasted in, brackets and all."""
    return bench is None or bench == name or re.search(bench, name) is not None


def select(
    benchmarks: dict[str, Benchmark], bench: str | None, errors: dict[str, str]
) -> list[Benchmark]:
    """Those that `bench` matches. `errors` are the `import_errors`, which may hide some."""
    if not benchmarks:
        raise PerfkitError("the suite has no benchmarks; check `benchmark_dir` in asv.conf.json")
    if chosen := [each for name, each in benchmarks.items() if matches(bench, name)]:
        return chosen
    hidden = "".join(f" ({name} cannot be imported: {why})" for name, why in [*errors.items()][:3])
    raise PerfkitError(
        f"--bench {bench!r} matches none of the {len(benchmarks)} benchmarks{hidden}; "
        f"it is a regular expression, for names such as {next(iter(benchmarks))}"
    )
