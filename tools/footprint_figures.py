"""What the tracer adds to one run of each benchmark of the project in this folder.

usage: python -m tools.footprint_figures [--bench REGEX] [--pytest PATH] [--rounds N]

A run is a fresh process that imports the benchmark, sets it up and takes asv's samples, unbuilt.
"""

import argparse
import itertools
import statistics
import time
from contextlib import closing
from functools import partial

from perfkit.stats.alternation import alternate
from perfkit.tracker.builds.builder import Builder, BuildOptions
from perfkit.tracker.builds.revision import Revision
from perfkit.tracker.builds.staging import open_staging
from perfkit.tracker.measuring.harness import Harness, Launch
from perfkit.tracker.measuring.suite import Benchmark, ListedSuite
from perfkit.tracker.processes import scratch_directory
from perfkit.tracker.selection import Selection
from perfkit.tracker.suite_options import open_project


def seconds_of(harness: Harness, benchmark: Benchmark, launch: Launch) -> float:
    harness.prepare(benchmark, Launch())
    started = time.perf_counter()
    harness.record(benchmark, launch, None)
    harness.close()
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bench")
    parser.add_argument("--pytest")
    parser.add_argument("--python")
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    project = open_project(None, {"pytest": options.pytest})
    staging = open_staging(project)
    unbuilt = BuildOptions(no_build=True, pythons=(options.python or "same",))
    with scratch_directory() as scratch:
        builder = Builder(project, staging, unbuilt, scratch)
        build = builder.build(Revision(staging.resolve("HEAD"), builder.matrix.find().name))
        with closing(Harness(build, project)) as harness:
            suite = ListedSuite.of(harness.list(Launch()), project)
            for benchmark in suite.select(Selection(options.bench)):
                launches = Launch(), Launch(is_watched=True)
                runs = alternate([partial(seconds_of, harness, benchmark, at) for at in launches])
                rounds = list(itertools.islice(runs, options.rounds))
                ratio = statistics.median(traced / plain for plain, traced in rounds)
                plain = statistics.median(each[0] for each in rounds)
                print(
                    f"{benchmark.name}: {plain:.2f} s, and {ratio:.2f} of that traced", flush=True
                )


if __name__ == "__main__":
    main()
