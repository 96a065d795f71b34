"""The public `nightly`."""

import re
from collections.abc import Callable
from pathlib import Path

from perfkit.cpu import this_cpu
from perfkit.errors import PerfkitError
from perfkit.tracker.budget import parse_budget
from perfkit.tracker.jobs import silent
from perfkit.tracker.measuring.suite import check_pattern
from perfkit.tracker.night.run import NightPlan, NightResult, run_night
from perfkit.tracker.project import load_project


def nightly(
    git_range: str | None = None,
    *,
    config: Path | str | None = None,
    bench: str | None = None,
    budget: float | str = "30m",
    machine: str | None = None,
    no_build: bool = False,
    again: bool = False,
    progress: Callable[[str], None] = silent,
) -> NightResult:
    """Measure the commits of a range, or else those since the last night, and judge them."""
    check_pattern(bench)
    if machine is not None and not re.fullmatch(r"\w[\w .+@()-]{0,99}", machine):
        raise PerfkitError(
            f"--machine {machine!r} cannot name a folder; use up to 100 letters, digits and dashes"
        )
    machine = machine or this_cpu().kind
    plan = NightPlan(git_range, bench, machine, no_build, again, parse_budget(budget))
    return run_night(load_project(config), plan, progress)
