"""Measures the machine's noise by comparing a small workload with itself."""

import math
import statistics
from dataclasses import dataclass

from perfkit.files import write_atomically
from perfkit.stats.sequential import mean_interval
from perfkit.tracker.budget import Deadline
from perfkit.tracker.builds.builder import BuildOptions
from perfkit.tracker.builds.revision import Revision
from perfkit.tracker.builds.staging import SNAPSHOT_IDENTITY, open_staging
from perfkit.tracker.git import git
from perfkit.tracker.measuring.local import open_local_executor
from perfkit.tracker.measuring.tasks import ListEnvironments, MeasurePair, Pair
from perfkit.tracker.processes import scratch_directory
from perfkit.tracker.project import load_project
from perfkit.tracker.storage.records import ALPHA
from perfkit.tracker.verdicts.judge import change_of

REFERENCE_PAIRS = 30
_LEAST_PAIRS = 4
_WORKLOAD = """
def time_workload():
    sorted(str(number * number) for number in range(20_000))
"""


@dataclass(frozen=True)
class Noise:
    unpaired: float
    """The relative spread of one timing from process to process, as a history shows it."""
    paired: float
    """The relative spread of the ratio within a pair of processes."""
    resolution: float
    """The smallest relative change that `REFERENCE_PAIRS` pairs tell from none."""
    pairs: int


def measure_noise(seconds: float, python: str | None) -> Noise:
    pairs = _measure_pairs(seconds, python)
    paired = statistics.stdev(change_of(pair, relative=True) for pair in pairs)
    with_that_spread = [paired, -paired] * (REFERENCE_PAIRS // 2)
    return Noise(
        unpaired=statistics.stdev(math.log(pair.before) for pair in pairs),
        paired=paired,
        resolution=math.expm1(mean_interval(with_that_spread, ALPHA)[1]),
        pairs=len(pairs),
    )


def _measure_pairs(seconds: float, python: str | None) -> list[Pair]:
    with scratch_directory() as root:
        write_atomically(root / "benchmarks/__init__.py", _WORKLOAD)
        write_atomically(root / "asv.conf.json", '{"version": 1, "repo": "."}')
        git(root, "init", "--template=")
        tree = git(root, "write-tree").strip()
        commit = git(
            root, "commit-tree", "--no-gpg-sign", tree, variables=SNAPSHOT_IDENTITY
        ).strip()
        project = load_project(root / "asv.conf.json")
        options = BuildOptions(no_build=True, pythons=(python,) if python else ())
        with open_local_executor(project, open_staging(project), options) as executor:
            revision = Revision(commit, executor.execute(ListEnvironments()).find().name)
            task = MeasurePair(before=revision, after=revision, benchmark="time_workload")
            deadline, pairs = Deadline.after(seconds), list[Pair]()
            while len(pairs) < _LEAST_PAIRS or not deadline.passed:
                pairs.append(executor.execute(task))
    return pairs
