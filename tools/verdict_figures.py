"""How often `compare` and `bisect` are right, beside `asv continuous` and `asv find`.

usage: python -m tools.verdict_figures [SCENARIO ...] [--runs N] [--asv-runs N]

Run it on a machine that is otherwise idle; it starts its own CPU hogs.
"""

import argparse
import json
import os
import random
import re
import statistics
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from perfkit.cpu import this_cpu
from perfkit.tracker.processes import Process
from tools.scratch_history import ScratchHistory, loops_for_5_ms, make_history

BENCH = ("--bench", "time_work")
ALL = ("--measure-all",)
Contender = Callable[[ScratchHistory, str | None], str]


def perfkit_compare(history: ScratchHistory, _: str | None) -> str:
    done = history.run("perfkit", "compare", *history.commits, *BENCH, *ALL, "--json")
    return str(json.loads(done.stdout)["verdict"])


def asv_continuous(history: ScratchHistory, _: str | None) -> str:
    # asv's own factor of 1.1 could not see a 10% step, so it gets our threshold.
    done = history.run("asv", "continuous", *history.commits, *BENCH, "--factor", "1.03")
    if "PERFORMANCE DECREASED" in done.stdout:
        return "regression"
    if "PERFORMANCE INCREASED" in done.stdout:
        return "improvement"
    return "same" if "NOT SIGNIFICANTLY CHANGED" in done.stdout else "failed"


def perfkit_bisect(history: ScratchHistory, guilty: str | None, *flags: str) -> str:
    ends = history.commits[0], "main"
    done = history.run("perfkit", "bisect", *ends, *BENCH, *ALL, *flags, "--json")
    result = json.loads(done.stdout)
    if result["culprit"]:
        return "right" if result["culprit"] == guilty else "wrong"
    return str(result["verdict"])


def perfkit_fine(history: ScratchHistory, guilty: str | None) -> str:
    return perfkit_bisect(history, guilty, "--threshold", "1", "--budget", "5m")


def asv_find(history: ScratchHistory, guilty: str | None) -> str:
    done = history.run("asv", "find", f"{history.commits[0]}..main", "time_work")
    if named := re.search(r"Greatest regression found: ([0-9a-f]+)", done.stdout):
        return "right" if guilty and guilty.startswith(named[1]) else "wrong"
    return "failed"


@dataclass(frozen=True)
class Scenario:
    contenders: tuple[Contender, Contender]
    commits: int
    step: float
    loaded: bool
    runs: int = 20


COMPARE, BISECT = (perfkit_compare, asv_continuous), (perfkit_bisect, asv_find)
SCENARIOS = {
    "compare-identical-quiet": Scenario(COMPARE, 1, 1.0, loaded=False),
    "compare-identical-loaded": Scenario(COMPARE, 1, 1.0, loaded=True, runs=40),
    "compare-10%-loaded": Scenario(COMPARE, 1, 1.1, loaded=True),
    "bisect-identical-loaded": Scenario(BISECT, 32, 1.0, loaded=True),
    "bisect-10%-loaded": Scenario(BISECT, 32, 1.1, loaded=True),
    "bisect-5%-quiet": Scenario(BISECT, 32, 1.05, loaded=False),
    "bisect-2%-loaded": Scenario((perfkit_fine, asv_find), 32, 1.02, loaded=True, runs=10),
}


@contextmanager
def hogs(count: int) -> Iterator[None]:
    with ExitStack() as stack:
        for _ in range(count):
            hog = Process([sys.executable, "-c", "while True: pass"], os.environ, Path.cwd())
            stack.callback(hog.close)
        yield


def play(name: str, runs: int | None, asv_runs: int) -> None:
    scenario = SCENARIOS[name]
    outcomes: dict[str, list[tuple[str, float]]] = defaultdict(list)
    for run in range(runs or scenario.runs):
        at = random.Random(run).randint(1, scenario.commits)
        factors = [scenario.step if index >= at else 1.0 for index in range(scenario.commits + 1)]
        with tempfile.TemporaryDirectory() as directory:
            history = make_history(Path(directory), factors)
            guilty = history.commits[at] if scenario.step != 1 else None
            if run < asv_runs:
                history.run("asv", "machine", "--yes")
            with hogs((os.cpu_count() or 1) * scenario.loaded):
                for contender in scenario.contenders[: 2 if run < asv_runs else 1]:
                    started = time.monotonic()
                    outcome = contender(history, guilty)
                    seconds = time.monotonic() - started
                    outcomes[contender.__name__].append((outcome, seconds))
                    print(f"  {contender.__name__}: {outcome}, {seconds:.0f} s", file=sys.stderr)
    for contender_name, results in outcomes.items():
        tally = Counter(outcome for outcome, _ in results)
        times = [seconds for _, seconds in results]
        print(
            f"{name:26}{contender_name:17}{dict(tally)} of {len(results)}; "
            f"median {statistics.median(times):.0f} s, longest {max(times):.0f} s",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help="all by default")
    parser.add_argument("--runs", type=int, help="for perfkit; by default 20, or 40")
    parser.add_argument(
        "--asv-runs", type=int, default=8, help="on the first of the same histories"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.scenarios) - SCENARIOS.keys():
        parser.error(f"no scenario {min(unknown)}; there are {', '.join(SCENARIOS)}")
    print(f"{this_cpu().kind}; {loops_for_5_ms():,} loops take 5 ms")
    for name in arguments.scenarios or SCENARIOS:
        play(name, arguments.runs, arguments.asv_runs)


if __name__ == "__main__":
    main()
