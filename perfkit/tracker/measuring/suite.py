"""The benchmarks of a suite, one for each combination of parameters."""

import itertools
import json
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from perfkit.errors import PerfkitError
from perfkit.tracker.history.suite import declaration_of
from perfkit.tracker.processes import error_line
from perfkit.tracker.project import Project
from perfkit.tracker.selection import Selection
from perfkit.tracker.settings import UNDECLARED, Declaration

Listing = list[dict[str, Any]]
"""The entries of benchmarks.json, and a `name` and `import_error` for each module that fails."""


@dataclass(frozen=True)
class Benchmark:
    name: str
    """With its parameters, as asv prints them."""
    declaration: Declaration = UNDECLARED
    unit: str = "seconds"
    is_timed: bool = True
    function: str = ""
    """The name without parameters."""
    code: str = ""
    address: str = ""
    """What the worker finds it by."""
    timeout: float = 60.0
    rounds: int = 1
    cache_key: str | None = None
    cache_timeout: float = 60.0
    is_peak_memory: bool = False
    needs_own_import: bool = False
    """Whether its value would differ in a fork of a process that had already imported it."""
    source_file: str = ""
    """Where its name does not tell that."""
    setup_key: str | None = None
    """Benchmarks that have the same one have the very same set-up."""

    @property
    def can_run_beside(self) -> bool:
        """A timed benchmark waits for its turn, and a counter cannot be disturbed."""
        return self.is_timed or self.declaration.exact

    @property
    def family(self) -> str:
        """Its class, or else its module."""
        return self.function.rpartition(".")[0]

    @property
    def module(self) -> str:
        """A class and a package look alike here, which at worst costs another import."""
        parts = self.function.split(".")[:-1]
        package = itertools.takewhile(lambda part: not part[:1].isupper(), parts)
        return self.source_file or ".".join(package)


@dataclass(frozen=True)
class ListedSuite:
    benchmarks: dict[str, Benchmark]
    import_errors: dict[str, str]
    """Why each module that cannot be imported fails, by its name."""
    skipped: dict[str, str] = field(default_factory=dict)
    """Why each module that skips itself as it is imported does so."""

    @staticmethod
    def of(listing: Listing, project: Project) -> "ListedSuite":
        entries, default = importable(listing), project.config.default_benchmark_timeout
        cache_timeouts: dict[str | None, float] = defaultdict(float)
        for entry in entries:
            key = entry.get("setup_cache_key")
            allowed = entry.get("setup_cache_timeout") or entry.get("timeout") or default
            cache_timeouts[key] = max(cache_timeouts[key], allowed)
        benchmarks = {}
        for entry in entries:
            file, setup = entry.get("source_file", ""), entry.get("setup_key")
            for index, (name, values) in enumerate(cases(entry)):
                declaration, is_timed = declaration_of(project, name, entry), "sample_time" in entry
                is_warm = entry.get("warmup_time") != 0 if is_timed else declaration.exact
                benchmarks[name] = Benchmark(
                    name=name,
                    declaration=declaration,
                    unit=entry["unit"],
                    is_timed=is_timed,
                    function=entry["name"],
                    code=entry.get("code") or "",
                    address=json.dumps([entry["name"], index, values, *filter(None, [file])]),
                    source_file=file,
                    setup_key=setup and json.dumps([setup, values]),
                    timeout=entry.get("timeout") or default,
                    rounds=int(entry.get("rounds", 1)),
                    cache_key=entry.get("setup_cache_key"),
                    cache_timeout=cache_timeouts[entry.get("setup_cache_key")],
                    is_peak_memory=entry.get("type") == "peakmemory",
                    needs_own_import=not is_warm or entry.get("type") == "peakmemory",
                )
        failing = (entry for entry in listing if "import_error" in entry)
        errors = {entry["name"]: error_line(entry["import_error"]) for entry in failing}
        skipped = {each["name"]: errors.pop(each["name"]) for each in listing if "skips" in each}
        return ListedSuite(benchmarks, errors, skipped)

    def skip_of(self, benchmark: str) -> str | None:
        """Say why the benchmark's module skips itself, if it does."""
        found = (why for module, why in self.skipped.items() if benchmark.startswith(f"{module}."))
        return next((f"its module skips itself: {why}" for why in found), None)

    def import_error_of(self, benchmark: str) -> str | None:
        """Say why the benchmark's module cannot be imported, if that is so."""
        for module, error in self.import_errors.items():
            if benchmark.startswith(f"{module}."):
                return f"{module} cannot be imported: {error}"
        return None

    def select(self, selection: Selection) -> list[Benchmark]:
        benchmarks = self.benchmarks
        if not benchmarks:
            for module, why in self.skipped.items():
                raise PerfkitError(f"no benchmark runs, and {module} skips itself: {why}")
            raise PerfkitError(
                "the suite has no benchmarks; check `benchmark_dir` in asv.conf.json, or that "
                "`pytest PATH` collects tests that use the benchmark fixture"
            )
        if chosen := [each for name, each in benchmarks.items() if selection.matches(name)]:
            return chosen
        errors = itertools.islice(self.import_errors.items(), 3)
        hidden = "".join(f" ({name} cannot be imported: {why})" for name, why in errors)
        raise PerfkitError(
            f"--bench {selection.pattern!r} matches none of the {len(benchmarks)} benchmarks"
            f"{hidden}; it is a regular expression, for names such as {next(iter(benchmarks))}"
        )


def importable(listing: Listing) -> Listing:
    return [entry for entry in listing if "import_error" not in entry]


def cases(entry: dict[str, Any]) -> list[tuple[str, tuple[str, ...]]]:
    """Give the name and the parameters of each of an entry's benchmarks, in asv's order."""
    combinations = itertools.product(*entry["params"])
    name = entry["name"]
    return [(f"{name}({', '.join(values)})" if values else name, values) for values in combinations]
