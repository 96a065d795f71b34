"""How often the gate, the nightly and a bisection's confidence are right, over many replays.

usage: python -m tools.simulated_figures [--noise FILE] [--gates N] [--histories N] [--lines N]

FILE is the output of `perfkit compare --measure-all --json` on code that did not change. Its pairs
are drawn again at random, in place of measuring. Everything that judges them is the real code.
"""

import argparse
import json
import math
import random
import tempfile
from collections import Counter
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from perfkit.tracker.budget import Deadline
from perfkit.tracker.builds.builder import BuildOptions
from perfkit.tracker.measuring import tasks
from perfkit.tracker.measuring.executor import finished
from perfkit.tracker.measuring.local import open_local_executor
from perfkit.tracker.measuring.session import open_session
from perfkit.tracker.night.run import NightPlan, run_night
from perfkit.tracker.settings import BUILD_BIAS
from perfkit.tracker.suite_options import open_project
from perfkit.tracker.verdicts.scheduling import LEAST_PAIRS, PATIENCE, run_trials
from perfkit.tracker.verdicts.trial import start_trials
from tests.support.projects import Project
from tests.support.simulation import FIRST, MACHINES, SECOND, benchmark, named_culprits

COMMITS_A_NIGHT = 4
QUIET_NIGHTS, CREEPING_NIGHTS = 2, 6
# A shared host is this much faster or slower from one commit's run to the next.
HOST_SPREAD = 0.2
GATE_PAIRS = 1000


class Replay:
    """An executor that answers with recorded noise. Only the first benchmark ever changes."""

    capacity = 1

    def __init__(self, recorded: list[list[float]], seed: int) -> None:
        self.rng = random.Random(seed)
        self.rng.shuffle(recorded := list(recorded))
        self.noise = {f"suite.time_{at}": each for at, each in enumerate(recorded)}
        self.levels: dict[str, float] = {}
        """The first benchmark's true time at each commit."""
        self.pairs = 0
        self.local = self.inventory = None

    def submit(self, task):
        return finished(lambda: self.execute(task))

    def execute(self, task):
        match task:
            case tasks.MeasurePair():
                self.pairs += 1
                after = self.level(task.benchmark, task.after) * self.luck(task.benchmark)
                return tasks.Pair(self.level(task.benchmark, task.before), after)
            case tasks.TraceBenchmark():
                return "loads"
            case tasks.RunSuite():
                host = self.rng.lognormvariate(0, HOST_SPREAD)
                values = {
                    at: self.level(at, task.revision) * host * self.luck(at) for at in self.noise
                }
                return tasks.SuiteRun(
                    seconds=1,
                    inventory=self.execute(tasks.TakeInventory(revision=task.revision)),
                    measurements={at: tasks.Measurement(value=values[at]) for at in values},
                )
            case tasks.TakeInventory():
                self.inventory = self.inventory or self.local.execute(task)
                return self.inventory
        return self.local.execute(task)

    def level(self, name, revision):
        return self.levels.get(revision.commit, 1.0) if name == "suite.time_0" else 1.0

    def luck(self, name):
        # The two sides were alike, so each recorded ratio is as likely as its inverse.
        return math.exp(self.rng.choice(self.noise[name]) * self.rng.choice((-1, 1)))

    @contextmanager
    def open(self, project, staging, options):
        with open_local_executor(project, staging, options) as self.local:
            yield self


def gate(recorded, seed, spread, slow_share=0.0):
    """Each benchmark has a lasting bias. A share of the first one's processes may be 5× slower."""
    replay = Replay(recorded, seed)
    luck, bias = replay.luck, {at: replay.rng.lognormvariate(0, spread) for at in replay.noise}

    def biased(name):
        is_slow = name == "suite.time_0" and replay.rng.random() < slow_share
        return luck(name) * bias[name] * (5 if is_slow else 1)

    replay.luck = biased
    trials = start_trials(
        FIRST,
        SECOND,
        list(map(benchmark, replay.noise)),
        patience=PATIENCE,
        least_pairs=LEAST_PAIRS,
    )
    run_trials(replay, trials, Deadline(math.inf), lambda: replay.pairs >= GATE_PAIRS)
    verdicts = {trial.verdict for trial in trials}
    return next((each for each in ("regression", "inconclusive") if each in verdicts), "passes")


def nights(recorded, seed, is_creep):
    """Play quiet nights, then a 5% step or 1% a night. Say what was found, and what was false."""
    replay = Replay(recorded, seed)
    suite = "".join(f"def {name.partition('.')[2]}(): pass\n" for name in replay.noise)
    with tempfile.TemporaryDirectory() as folder:
        repository = Project(Path(folder), suite)
        level, guilty, false = 1.0, None, 0
        for night in range(1 - QUIET_NIGHTS, (CREEPING_NIGHTS if is_creep else 1) + 1):
            changing = replay.rng.randrange(COMMITS_A_NIGHT) if night > 0 else None
            for index in range(COMMITS_A_NIGHT):
                commit = repository.commit()
                if index == changing:
                    level, guilty = level * (1.01 if is_creep else 1.05), commit
                replay.levels[commit] = level
            project = open_project(repository.config, {})
            opener = partial(open_session, project, BuildOptions(no_build=True), replay.open, "box")
            result = run_night(project, NightPlan("box", seconds=60), opener)
            new = [each for each in result.alerts if each.id in result.new_regressions]
            true = [each for each in new if guilty and each.benchmark == "suite.time_0"]
            false += len(new) - len(true)
            if true and is_creep:
                return f"confirmed on night {night}", false
            if true:
                named = {guilty: "right", None: "not bisected"}.get(true[0].culprit, "wrong")
                return f"confirmed and {named}", false
    return "missed", false


def print_confidence(lines):
    named = np.array([each for at in MACHINES for each in named_culprits(at, range(lines))])
    bands = np.digitize(named[:, 0], [0.5, 0.8, 0.95, 0.99])
    for band in np.unique(bands):
        stated, right = named[bands == band].mean(axis=0)
        print(f"confidence {stated:.1%}: right {right:.1%} of {np.sum(bands == band)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--noise", type=Path, metavar="FILE")
    parser.add_argument("--gates", type=int, default=1000)
    parser.add_argument("--bias", type=float, default=BUILD_BIAS, help="that the builds have")
    parser.add_argument("--histories", type=int, default=30, help="of each kind")
    parser.add_argument("--lines", type=int, default=300, help="to bisect on each machine")
    options = parser.parse_args()
    if options.lines:
        print_confidence(options.lines)
    if options.noise:
        compared = json.loads(options.noise.read_text())["benchmarks"]
        recorded = [np.log(np.divide(at["after"], at["before"])).tolist() for at in compared]
        gates = Counter(gate(recorded, seed, options.bias) for seed in range(options.gates))
        print(f"gates on unchanged code: {dict(gates)}", flush=True)
        gates = Counter(gate(recorded, seed, options.bias, 0.2) for seed in range(options.gates))
        print(f"gates where one process in five is 5× slower: {dict(gates)}", flush=True)
        for title, is_creep in [("a 5% step", False), ("a creep of 1% a night", True)]:
            played = [nights(recorded, seed, is_creep) for seed in range(options.histories)]
            found, false = Counter(each for each, _ in played), sum(each for _, each in played)
            print(f"{title}: {dict(found)}; {false} false confirmations", flush=True)


if __name__ == "__main__":
    main()
