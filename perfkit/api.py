"""The public jobs that measure commits, here or on a queue's workers.

Each reads `config`, by default ./asv.conf.json. `queue` defaults to $PERFKIT_QUEUE.
"""

import math
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from perfkit.errors import PerfkitError
from perfkit.fleet.options import check_routing, machine_name, queue_url
from perfkit.tracker.bisection.run import run_bisection
from perfkit.tracker.budget import parse_budget
from perfkit.tracker.measuring.rig import RigOpener
from perfkit.tracker.measuring.suite import check_pattern
from perfkit.tracker.measuring.workbench import open_workbench
from perfkit.tracker.night.run import NightPlan, NightResult, run_night
from perfkit.tracker.project import load_project
from perfkit.tracker.storage.records import Bisection
from perfkit.tracker.storage.store import Store, store_path
from perfkit.tracker.storage.tables import BISECTIONS
from perfkit.tracker.verdicts.gate import CompareResult, run_gate


def silent(_: str) -> None:
    """The default for `progress`."""


def nightly(
    git_range: str | None = None,
    *,
    config: Path | str | None = None,
    bench: str | None = None,
    budget: float | str = "30m",
    machine: str | None = None,
    no_build: bool = False,
    again: bool = False,
    queue: str | None = None,
    progress: Callable[[str], None] = silent,
) -> NightResult:
    """Measure the commits of a range, or else those since the last night, and judge them."""
    check_pattern(bench)
    machine = machine_name(machine)
    plan = NightPlan(git_range, bench, machine, no_build, again, parse_budget(budget))
    return run_night(load_project(config), plan, progress, _rig(queue_url(queue), machine))


def compare(
    base: str,
    head: str | None = None,
    *,
    config: Path | str | None = None,
    bench: str | None = None,
    threshold: float | None = None,
    budget: float | str = "5m",
    no_build: bool = False,
    queue: str | None = None,
    machine: str | None = None,
    progress: Callable[[str], None] = silent,
) -> CompareResult:
    """Compare `head`, or else the working tree, with `base`. `threshold` is in percent."""
    check_pattern(bench)
    fraction, seconds = _as_fraction(threshold), parse_budget(budget)
    open_rig = _pair_rig(queue, machine)
    with open_rig(load_project(config), no_build=no_build, progress=progress) as rig:
        return run_gate(rig, base, head, bench, fraction, seconds)


def bisect(
    good: str,
    bad: str,
    *,
    config: Path | str | None = None,
    bench: str | None = None,
    threshold: float | None = None,
    budget: float | str = "10m",
    no_build: bool = False,
    queue: str | None = None,
    machine: str | None = None,
    progress: Callable[[str], None] = silent,
) -> Bisection:
    """Find the commit after `good`, up to `bad`, at which a benchmark changed most."""
    check_pattern(bench)
    fraction, seconds = _as_fraction(threshold), parse_budget(budget)
    open_rig, project = _pair_rig(queue, machine), load_project(config)
    with open_rig(project, no_build=no_build, progress=progress) as rig:
        bisection = run_bisection(rig, good, bad, bench, fraction, seconds)
    with Store(store_path(project.results_dir), create=True) as store:
        store.put(BISECTIONS, f"{bisection.good}..{bisection.bad} {bisection.benchmark}", bisection)
    return bisection


def exact_pattern(benchmark: str) -> str:
    """The `--bench` pattern for one benchmark."""
    return f"^{re.escape(benchmark)}$"


def _rig(url: str | None, machine: str) -> RigOpener:
    if url is None:
        return open_workbench
    from perfkit.fleet.remote_rig import open_remote_rig

    return partial(open_remote_rig, url=url, machine=machine)


def _pair_rig(queue: str | None, machine: str | None) -> RigOpener:
    url = queue_url(queue)
    check_routing(url, machine)
    return _rig(url, machine_name(machine))


def _as_fraction(percent: float | None) -> float | None:
    if percent is not None and not 0 < percent < math.inf:
        raise PerfkitError(
            f"a threshold of {percent:g}% cannot be met; give one above 0, such as 3"
        )
    return percent and percent / 100
