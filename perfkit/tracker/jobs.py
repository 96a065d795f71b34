"""The public jobs that measure commits. Each reads `config`, by default ./asv.conf.json."""

import math
import re
from collections.abc import Callable
from pathlib import Path

from perfkit.errors import PerfkitError
from perfkit.tracker.bisection.run import run_bisection
from perfkit.tracker.budget import parse_budget
from perfkit.tracker.measuring.suite import check_pattern
from perfkit.tracker.measuring.workbench import open_workbench
from perfkit.tracker.project import load_project
from perfkit.tracker.storage.records import Bisection
from perfkit.tracker.storage.store import Store, store_path
from perfkit.tracker.storage.tables import BISECTIONS
from perfkit.tracker.verdicts.gate import CompareResult, run_gate


def silent(_: str) -> None:
    """The default for `progress`."""


def compare(
    base: str,
    head: str | None = None,
    *,
    config: Path | str | None = None,
    bench: str | None = None,
    threshold: float | None = None,
    budget: float | str = "5m",
    no_build: bool = False,
    progress: Callable[[str], None] = silent,
) -> CompareResult:
    """Compare `head`, or else the working tree, with `base`. `threshold` is in percent."""
    check_pattern(bench)
    fraction, seconds = _as_fraction(threshold), parse_budget(budget)
    with open_workbench(load_project(config), no_build=no_build, progress=progress) as workbench:
        return run_gate(workbench, base, head, bench, fraction, seconds)


def bisect(
    good: str,
    bad: str,
    *,
    config: Path | str | None = None,
    bench: str | None = None,
    threshold: float | None = None,
    budget: float | str = "10m",
    no_build: bool = False,
    progress: Callable[[str], None] = silent,
) -> Bisection:
    """Find the commit after `good`, up to `bad`, at which a benchmark changed most."""
    check_pattern(bench)
    fraction, seconds = _as_fraction(threshold), parse_budget(budget)
    project = load_project(config)
    with open_workbench(project, no_build=no_build, progress=progress) as workbench:
        bisection = run_bisection(workbench, good, bad, bench, fraction, seconds)
    with Store(store_path(project.results_dir), create=True) as store:
        store.put(BISECTIONS, f"{bisection.good}..{bisection.bad} {bisection.benchmark}", bisection)
    return bisection


def exact_pattern(benchmark: str) -> str:
    """The `--bench` pattern for one benchmark."""
    return f"^{re.escape(benchmark)}$"


def _as_fraction(percent: float | None) -> float | None:
    if percent is not None and not 0 < percent < math.inf:
        raise PerfkitError(
            f"a threshold of {percent:g}% cannot be met; give one above 0, such as 3"
        )
    return percent and percent / 100
