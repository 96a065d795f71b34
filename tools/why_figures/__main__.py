import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
import zipfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

import perfkit
from perfkit.cpu import this_cpu
from perfkit.files import write_atomically
from perfkit.tracker.git import git
from perfkit.tracker.why.on_demand import ProfileResult
from perfkit.tracker.why.text import profile_lines
from tools import why_figures
from tools.scratch_history import CONFIG, IDENTITY
from tools.verdict_figures import hogs
from tools.why_figures.plants import DEPENDENCY, PLANTS, SOURCES, Plant

SECONDS = 0.01
RATIOS = (1.1, 1.5, 3.0)
# These were chosen by their subjects, before any was profiled.
PACKAGING_COMMITS = {
    "cf100d20": "TimeMarkerSuite.time_evaluate",
    "00e4d003": "TimeRequirementSuite.time_constructor",
    "ee13ba2c": "TimeVersionSuite.time_constructor",
    "f2bbd4f5": "TimeVersionSuite.time_sort_cold",
    "3803ce34": "TimeUtils.time_canonicalize_name",
}
TIME_STAGES = """
import json, timeit, benchmarks
from shop.batch import STAGES
def seconds(stage):
    return min(timeit.repeat(lambda: stage(benchmarks.DATA), number=3, repeat=40)) / 3
print(json.dumps({name: seconds(stage) for name, stage in STAGES.items()}))
"""


class Outcome(NamedTuple):
    result: ProfileResult
    seconds: float
    """What the profile added to the paired runs."""


def sources_with(plant: Plant | None) -> dict[str, str]:
    sources = SOURCES | {"units.py": DEPENDENCY}
    for old, new in plant.edits.items() if plant else ():
        assert plant and sources[plant.file].count(old) == 1, old
        sources[plant.file] = sources[plant.file].replace(old, new)
    return sources


def write(folder: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        write_atomically(folder / name, text)


@cache
def stage_seconds(kind: str | None, python: str) -> dict[str, float]:
    plant = next((each for each in PLANTS if each.kind == kind), None)
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder), sources_with(plant) | {"benchmarks/repeats.json": "{}"})
        return dict(json.loads(subprocess.check_output([python, "-c", TIME_STAGES], cwd=folder)))


def repeats_for(plant: Plant, ratio: float, draw: random.Random, python: str) -> dict[str, int]:
    """Weigh the stages at random, and the planted one so that the whole slows by about `ratio`."""
    before, after = stage_seconds(None, python), stage_seconds(plant.kind, python)
    share = min((ratio - 1) / (after[plant.stage] / before[plant.stage] - 1), 0.8)
    weights = {name: draw.uniform(0.2, 1) for name in before if name != plant.stage}
    shares = {name: (1 - share) * each / sum(weights.values()) for name, each in weights.items()}
    shares[plant.stage] = share
    return {name: max(round(SECONDS * shares[name] / before[name]), 1) for name in before}


def release(folder: Path, version: str, source: str) -> None:
    info = f"units-{version}.dist-info"
    files = {
        "units.py": source,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: units\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    with zipfile.ZipFile(folder / f"units-{version}-py3-none-any.whl", "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)


def commit(project: Path, files: dict[str, str]) -> str:
    write(project, files)
    git(project, "add", "--all")
    git(project, *IDENTITY, "commit", "--allow-empty", "--message", "Tidy up")
    return git(project, "rev-parse", "HEAD").strip()


def with_decoys(sources: dict[str, str], draw: random.Random) -> dict[str, str]:
    """Move every line, and edit two functions in ways that cost nothing."""
    renamed = draw.sample(["records = []", "means = []", "changed = []", "found = 0"], 2)
    for name in [each for each in sources if each.startswith("shop/")]:
        for line in renamed:
            sources[name] = sources[name].replace(
                f"    {line}\n", f"    {line} or {line.split()[-1]}\n    pass\n"
            )
        sources[name] = "# A line that moves the others.\n" * draw.randint(1, 9) + sources[name]
    return sources


def play(folder: Path, seed: int, is_planted: bool, python: str, load: int) -> Outcome:
    draw, plant = random.Random(seed), PLANTS[seed % len(PLANTS)]
    ratio = RATIOS[seed // len(PLANTS) % len(RATIOS)]
    repeats = repeats_for(plant, ratio, draw, python)
    old = sources_with(None) | {"benchmarks/repeats.json": json.dumps(repeats)}
    new = with_decoys(sources_with(plant), draw) if is_planted else old
    project, package = folder / "project", None
    if is_planted and plant.file == "units.py":
        release(folder, "1.0", old.pop("units.py"))
        release(folder, "2.0", new.pop("units.py"))
        os.environ.update(PIP_NO_INDEX="1", PIP_FIND_LINKS=str(folder))
        package = "units"
    write(project, {"asv.conf.json": json.dumps(CONFIG | {"project": "shop"})})
    git(project, "init", "--initial-branch=main")
    base, head = commit(project, old), commit(project, new)
    said_at: dict[str, float] = {}
    with hogs(load):
        result = perfkit.profile(
            *(("1.0", "2.0") if package else (base, head)),
            config=project / "asv.conf.json",
            no_build=True,
            python=python,
            package=package,
            progress=lambda text: said_at.setdefault(text.split()[0], time.monotonic()),
        )
        return Outcome(result, time.monotonic() - said_at["profiling"])


def explain_packaging(clone: Path, python: str) -> None:
    for name, bench in PACKAGING_COMMITS.items():
        config = clone / "asv.conf.json"
        result = perfkit.profile(
            f"{name}~1", name, config=config, bench=bench, no_build=True, python=python
        )
        print(git(clone, "log", "-1", "--format=%h %s", name).strip())
        print(f"{bench}: {result.comparison.verdict}, {result.comparison.ratio:.2f}×")
        print(*profile_lines(result.why), "", sep="\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=why_figures.__doc__)
    parser.add_argument("set", choices=["planted", "identical", "packaging"])
    parser.add_argument("--clone", type=Path, default=Path(), help="one of pypa/packaging")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--runs", type=int, help="by default 33 planted, or 20 identical")
    parser.add_argument("--quiet", action="store_true", help="start no hogs")
    parser.add_argument("--python", default=sys.executable, help="one that has numpy")
    arguments = parser.parse_args()
    if arguments.set == "packaging":
        explain_packaging(arguments.clone, arguments.python)
        return
    is_planted, load = arguments.set == "planted", 0 if arguments.quiet else os.cpu_count() or 1
    runs = arguments.runs or (len(RATIOS) * len(PLANTS) if is_planted else 20)
    print(f"{this_cpu().kind}, {load} hogs")
    ranks, silent, seconds = [], 0, []
    for seed in range(arguments.first, arguments.first + runs):
        with tempfile.TemporaryDirectory() as folder:
            result, taken = play(Path(folder), seed, is_planted, arguments.python, load)
        plant, names = PLANTS[seed % len(PLANTS)], [each.function for each in result.why.functions]
        ranks.append(next((at for at, name in enumerate(names, 1) if name in plant.guilty), 0))
        silent += not names
        seconds.append(taken)
        kind = f"{plant.kind}, rank {ranks[-1] or 'none'}" if is_planted else "identical"
        summary = result.why.profile and result.why.profile.summary
        size = f"{result.comparison.ratio:.2f}×"
        print(f"{seed}: {kind}; {size}; {taken:.1f} s; {names[:4]}; {summary}", flush=True)
    if is_planted:
        print(f"first in {ranks.count(1)} of {runs}; ", end="")
        print(f"among the first three in {sum(0 < each <= 3 for each in ranks)}")
    print(f"no function named in {silent} of {runs}")
    print(f"the why took {statistics.median(seconds):.1f} s, and at most {max(seconds):.1f} s")


if __name__ == "__main__":
    main()
