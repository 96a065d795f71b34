"""What real nights find, with a hog on every core.

usage: python -m tools.night_figures [--nights N]

Each night has four commits. One of them adds 5% to one benchmark, one adds 1% to another, and a
third benchmark never changes. All three load the edited module, so none is passed over.
"""

import argparse
import os
import random
import tempfile
import time
from pathlib import Path

import perfkit
from tests.support.projects import Project
from tools.scratch_history import loops_for_5_ms
from tools.verdict_figures import hogs

COMMITS_A_NIGHT = 4
GROWTH = {"step": 1.05, "creep": 1.01, "steady": 1.0}
SUITE = "import subject\n" + "".join(f"def time_{name}(): subject.{name}()\n" for name in GROWTH)
WORK = """
def {name}():
    total = 0
    for number in range({loops}):
        total += number * number
"""


def commit(project: Project, levels: dict[str, float], label: str) -> str:
    loops = {name: round(loops_for_5_ms() * level) for name, level in levels.items()}
    source = "".join(WORK.format(name=name, loops=count) for name, count in loops.items())
    return project.commit({"subject.py": f"# {label}\n{source}"}, label)


def play_night(
    project: Project, levels: dict[str, float], guilty: dict[tuple[str, str], int], night: int
) -> None:
    """`guilty` gathers the night of each benchmark's changes, since a blame may come late."""
    rng = random.Random(night)
    changing = {name: rng.randrange(COMMITS_A_NIGHT) for name in GROWTH if night}
    for index in range(COMMITS_A_NIGHT):
        changed = [name for name, at in changing.items() if at == index]
        levels |= {name: levels[name] * GROWTH[name] for name in changed}
        made = commit(project, levels, f"Night {night}, {index}")
        guilty |= {(name, made): night for name in changed}
    with hogs(os.cpu_count() or 1):
        started = time.monotonic()
        result = perfkit.nightly(config=project.config, no_build=True, budget="5m")
    found = []
    for alert in (each for each in result.alerts if each.id in result.new_regressions):
        name = alert.benchmark.rpartition("_")[2]
        blame = "WRONG COMMIT" if alert.culprit else "no commit"
        if (name, alert.culprit) in guilty:
            blame = f"the commit of night {guilty[name, alert.culprit]}"
        found.append(f"{name} {alert.ratio - 1:+.1%} ({blame})")
    print(f"night {night}, {time.monotonic() - started:.0f} s: {', '.join(found)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nights", type=int, default=10, help="after one that sets the anchors")
    nights = parser.parse_args().nights
    with tempfile.TemporaryDirectory() as folder:
        project, levels = Project(Path(folder), SUITE), dict.fromkeys(GROWTH, 1.0)
        guilty: dict[tuple[str, str], int] = {}
        for night in range(nights + 1):
            play_night(project, levels, guilty, night)


if __name__ == "__main__":
    main()
