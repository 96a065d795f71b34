"""The CPU time of `perfkit alerts` beside another release's, on two large made-up histories.

usage: python -m tools.alerts_figures OTHER_PYTHON [--rounds N]

One has a million points. The other is a year of nights: 40 series with a value, and a run against
the anchor, on each of 365 commits, and a bisection at each step.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from tests.support.evidence import SERIES, Tracked, comparison
from tools.history_figures import made_up, write_results

NIGHTS, BENCHMARKS, STEPS_A_NIGHT = 365, 40, 0.02
REMEMBER = "import perfkit; perfkit.triage('accept', before='main~300')"


def year_of_nights(root: Path, other: str) -> None:
    random, tracked = np.random.default_rng(0), Tracked(root, NIGHTS)
    shape = NIGHTS, BENCHMARKS
    steps = np.where(random.random(shape) < STEPS_A_NIGHT, random.choice([0.8, 1.25], shape), 1)
    values = steps.cumprod(axis=0) * random.lognormal(0, 0.03, shape)
    names, anchors = [f"time_{at}" for at in range(BENCHMARKS)], [0] * BENCHMARKS
    for night, commit in enumerate(tracked.commits):
        tracked.results.write(night, dict(zip(names, values[night], strict=True)), hash=commit)
    with tracked.results.store() as store, store.transaction():
        tracked.results.store = lambda: Borrowed(store)
        for night, index in np.ndindex(NIGHTS, BENCHMARKS):
            key, step = SERIES._replace(benchmark=names[index]), float(steps[night, index])
            run = comparison(step * random.lognormal(0, 0.004), key.benchmark, margin=0.015)
            if night:
                tracked.add(anchors[index], night, run, "anchor", key)
            if night and step > 1:
                tracked.bisect(night - 1, night, night, step, "nightly", key)
            anchors[index] = anchors[index] if step == 1 else night
    # The older release stores the alerts, since both can read what it writes.
    subprocess.run([other, "-c", REMEMBER], cwd=root, check=True)


class Borrowed:
    """An open store, which the block that uses it does not close."""

    def __init__(self, store):
        self.store = store

    def __enter__(self):
        return self.store

    def __exit__(self, *_):
        pass


def cpu_seconds(python: str, folder: Path, options: list[str]) -> float:
    command = [python, "-m", "perfkit", "alerts", "--json", *options]
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("perfkit alerts failed")
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", metavar="OTHER_PYTHON")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as points, tempfile.TemporaryDirectory() as year:
        write_results(Path(points, "results"), made_up(1000, 1000))
        year_of_nights(Path(year), options.other)
        for title, folder, words in [
            ("a million points", points, ["--results", "results"]),
            ("a year of nights", year, []),
        ]:
            rounds = [
                [cpu_seconds(at, Path(folder), words) for at in (sys.executable, options.other)]
                for _ in range(options.rounds)
            ]
            ours, theirs = np.median(rounds, axis=0)
            print(f"{title}: {ours:.2f} s against {theirs:.2f} s, ratio {ours / theirs:.2f}")


if __name__ == "__main__":
    main()
