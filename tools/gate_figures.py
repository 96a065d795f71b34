"""What the gate says of three edits to a real asv project, and how long it takes.

usage: python -m tools.gate_figures CHECKOUT FILE:FUNCTION BENCHMARK [options]

The edits are made in a clone: a new note, a harmless line in FUNCTION, and extra work there, sized
to slow BENCHMARK by a tenth. For pypa/packaging, give
  src/packaging/_parser.py:parse_requirement TimeRequirementSuite

It also gives the lasting bias between two builds, from the runs that time every benchmark. Run it
on a machine that is otherwise idle; it starts its own CPU hogs.
"""

import argparse
import ast
import itertools
import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np

from perfkit.tracker.git import git
from tools.scratch_history import IDENTITY
from tools.verdict_figures import hogs

SLOWDOWN = 0.10
SCENARIOS = {
    "docs": ("docs", False, ()),
    "harmless": ("harmless", False, ()),
    "measure-all": ("harmless", False, ("--measure-all",)),
    "measure-all-loaded": ("harmless", True, ("--measure-all",)),
    "planted-loaded": ("planted", True, ("--fail-fast",)),
}


def commit_edit(clone: Path, branch: str, name: str, text: str) -> None:
    git(clone, "checkout", "-B", branch, "base")
    (clone / name).write_text(text)
    git(clone, "add", "--", name)
    git(clone, *IDENTITY, "commit", "--message", branch)
    git(clone, "checkout", "base")


def with_line(source: str, function: str, line: str) -> str:
    found = next(at for at in ast.walk(ast.parse(source)) if getattr(at, "name", "") == function)
    first = found.body[ast.get_docstring(found) is not None]
    lines = source.splitlines(keepends=True)
    lines.insert(first.lineno - 1, f"{' ' * first.col_offset}{line}\n")
    return "".join(lines)


def compare(options: argparse.Namespace, clone: Path, branch: str, *flags: str) -> dict:
    python = options.beside if clone.name == "beside" else sys.executable
    command = [python, "-m", "perfkit", "compare", "base", branch, "--json", *flags]
    command += shlex.split(options.flags)
    done = subprocess.run(
        command, cwd=(clone / options.config).parent, capture_output=True, text=True
    )
    if not done.stdout:
        sys.exit(done.stderr)
    return json.loads(done.stdout)


def prepare(options: argparse.Namespace, clone: Path) -> None:
    """Commit the edits and build them, so that the timed runs start after the build."""
    git(clone.parent, "clone", str(options.checkout.resolve()), clone.name)
    git(clone, "branch", "--force", "base")
    name, _, function = options.function.rpartition(":")
    source, bench = (clone / name).read_text(), ("--bench", options.benchmark)
    commit_edit(clone, "docs", "NOTES.md", "A note.\n")
    commit_edit(clone, "harmless", name, with_line(source, function, "_unused = None"))
    branches = {SCENARIOS[each][0] for each in options.only}
    for branch in branches - {"planted"}:
        compare(options, clone, branch, *bench, "--budget", "1s")
    additions, ratio = 200, None
    for _ in range(3 * ("planted" in branches)):
        if ratio:
            additions = round(additions * SLOWDOWN / max(ratio - 1, SLOWDOWN / 10))
        commit_edit(clone, "planted", name, with_line(source, function, f"sum(range({additions}))"))
        ratio = compare(options, clone, "planted", *bench, "--budget", "15s")["benchmarks"][0][
            "ratio"
        ]
        print(f"{additions} additions slow {options.benchmark} by {ratio - 1:.1%}", flush=True)


def lasting_bias(results: list[dict]) -> str:
    """The spread of the benchmarks' mean changes, less what their pairs' own spread explains."""
    timed = (each for result in results for each in result["benchmarks"] if each["pairs"] > 2)
    changes = [np.log(each["after"]) - np.log(each["before"]) for each in timed]
    excess = np.array([at.mean() ** 2 - at.var(ddof=1) / len(at) for at in changes])
    most = excess.mean() + 1.645 * excess.std(ddof=1) / np.sqrt(len(excess))
    estimate, most = np.sqrt(np.maximum([excess.mean(), most], 0))
    spread = np.median([each.std(ddof=1) for each in changes])
    return (
        f"bias {estimate:.2%}, at most {most:.2%}, in {len(excess)}; pairs spread by {spread:.1%}"
    )


def play(options: argparse.Namespace, clones: list[Path], scenario: str) -> None:
    (branch, is_loaded, flags), ours = SCENARIOS[scenario], []
    for run, clone in itertools.product(range(options.runs), clones):
        with hogs((os.cpu_count() or 1) * is_loaded):
            started = time.monotonic()
            result = compare(options, clone, branch, "--bench", options.bench, *flags)
            seconds = time.monotonic() - started
        clone.with_name(f"{clone.name}-{scenario}-{run}.json").write_text(json.dumps(result))
        ours += [result] if clone is clones[0] else []
        verdicts = Counter(f"{at['verdict']} ({at['basis']})" for at in result["benchmarks"])
        pairs = sum(each["pairs"] for each in result["benchmarks"])
        print(
            f"{scenario}, {clone.name}: {result['verdict']} in {seconds:.0f} s, {pairs} pairs, "
            f"{dict(verdicts)}",
            flush=True,
        )
    if "--measure-all" in flags:
        print(lasting_bias(ours), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    for name in ("function", "benchmark"):
        parser.add_argument(name)
    parser.add_argument("--config", default="asv.conf.json", help="within the checkout")
    parser.add_argument("--bench", default=".", help="the part of the suite to run")
    parser.add_argument("--flags", default="", help="more options for compare")
    parser.add_argument("--beside", metavar="PYTHON", help="one with another perfkit, to run too")
    parser.add_argument("--only", nargs="*", choices=SCENARIOS, default=list(SCENARIOS))
    parser.add_argument("--runs", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="a folder for the clones and each run's JSON")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).resolve()
        folder.mkdir(exist_ok=True)
        clones = [folder / name for name in ("ours", "beside")[: 1 + bool(options.beside)]]
        for clone in (each for each in clones if not each.exists()):
            prepare(options, clone)
        for scenario in options.only:
            play(options, clones, scenario)


if __name__ == "__main__":
    main()
