"""What the gate says of three edits to a real asv project, and how long it takes.

usage: python -m tools.gate_figures CHECKOUT MODULE FILE:FUNCTION BENCHMARK [options]

The edits are made in a clone: a new note, a harmless line in MODULE, which everything should
import, and extra work in FUNCTION, sized to slow BENCHMARK by 6%. For pypa/packaging, give
  src/packaging/__init__.py src/packaging/_parser.py:parse_requirement TimeRequirementSuite

Run it on a machine that is otherwise idle; it starts its own CPU hogs.
"""

import argparse
import ast
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from perfkit.tracker.git import git
from tools.scratch_history import IDENTITY
from tools.verdict_figures import hogs

SLOWDOWN = 0.06
SCENARIOS = {
    "docs-quiet": ("docs", False, ()),
    "harmless-quiet": ("harmless", False, ("--measure-all",)),
    "harmless-loaded": ("harmless", True, ("--measure-all",)),
    "planted-loaded": ("planted", True, ("--fail-fast",)),
}


def commit_edit(clone: Path, branch: str, name: str, text: str) -> None:
    git(clone, "checkout", "-B", branch, "base")
    (clone / name).write_text(text)
    git(clone, "add", "--", name)
    git(clone, *IDENTITY, "commit", "--message", branch)
    git(clone, "checkout", "base")


def with_work(source: str, function: str, additions: int) -> str:
    found = next(at for at in ast.walk(ast.parse(source)) if getattr(at, "name", "") == function)
    first = found.body[ast.get_docstring(found) is not None]
    lines = source.splitlines(keepends=True)
    lines.insert(first.lineno - 1, f"{' ' * first.col_offset}sum(range({additions}))\n")
    return "".join(lines)


def compare(options: argparse.Namespace, clone: Path, branch: str, *flags: str) -> dict:
    command = [sys.executable, "-m", "perfkit", "compare", "base", branch, "--json", *flags]
    command += ["--no-build"] * options.no_build
    done = subprocess.run(
        command, cwd=(clone / options.config).parent, capture_output=True, text=True
    )
    if not done.stdout:
        sys.exit(done.stderr)
    return json.loads(done.stdout)


def prepare(options: argparse.Namespace, clone: Path) -> None:
    """Commit the edits and build them, so that the timed runs start after the build."""
    git(clone.parent, "clone", str(options.checkout.resolve()), clone.name)
    git(clone, "branch", "base")
    commit_edit(clone, "docs", "NOTES.md", "A note.\n")
    harmless = (clone / options.module).read_text() + "\n_UNUSED = None\n"
    commit_edit(clone, "harmless", options.module, harmless)
    bench = "--bench", options.benchmark
    for branch in ("docs", "harmless"):
        compare(options, clone, branch, *bench, "--budget", "1s")
    name, _, function = options.function.rpartition(":")
    source, additions, ratio = (clone / name).read_text(), 200, None
    for _ in range(3):
        if ratio:
            additions = round(additions * SLOWDOWN / (ratio - 1))
        commit_edit(clone, "planted", name, with_work(source, function, additions))
        result = compare(options, clone, "planted", *bench, "--budget", "8s")
        ratio = result["benchmarks"][0]["ratio"]
    print(f"the planted work slows {options.benchmark} by {ratio - 1:.1%}", flush=True)


def play(options: argparse.Namespace, clone: Path, scenario: str) -> None:
    branch, is_loaded, flags = SCENARIOS[scenario]
    for run in range(options.runs):
        with hogs((os.cpu_count() or 1) * is_loaded):
            started = time.monotonic()
            result = compare(options, clone, branch, "--bench", options.bench, *flags)
            seconds = time.monotonic() - started
        (clone / f".{scenario}-{run}.json").write_text(json.dumps(result))
        verdicts = Counter(each["verdict"] for each in result["benchmarks"])
        pairs = sum(each["pairs"] for each in result["benchmarks"])
        print(
            f"{scenario}: {result['verdict']} in {seconds:.0f} s, {pairs} pairs, {dict(verdicts)}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    for name in ("module", "function", "benchmark"):
        parser.add_argument(name)
    parser.add_argument("--config", default="asv.conf.json", help="within the checkout")
    parser.add_argument("--bench", default=".", help="the part of the suite to run")
    parser.add_argument("--no-build", action="store_true")
    parser.add_argument("--only", nargs="*", choices=SCENARIOS, default=list(SCENARIOS))
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--keep", type=Path, help="a folder for the clone and each run's JSON")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        clone = (options.keep or Path(scratch, "clone")).resolve()
        if not clone.exists():
            prepare(options, clone)
        for scenario in options.only:
            play(options, clone, scenario)


if __name__ == "__main__":
    main()
