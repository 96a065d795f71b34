"""A small asv project with a made-up git history, for measuring the tracker itself."""

import json
import subprocess
import sys
import timeit
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from perfkit.files import write_atomically
from perfkit.tracker.git import git

_WORK = """
LOOPS = {loops}

def work():
    total = 0
    for number in range(LOOPS):
        total += number * number
"""
_SUITE = """
import subject

def time_work():
    subject.work()

def track_size():
    return subject.LOOPS

track_size.perfkit = {"exact": True}
"""
CONFIG = {
    "version": 1,
    "project": "subject",
    "repo": ".",
    "branches": ["main"],
    "plugins": [".perfkit.asv_plugin"],
    "environment_type": "source-tree",
    "env_dir": ".asv/env",
    "results_dir": ".asv/results",
    "html_dir": ".asv/html",
}
IDENTITY = ("-c", "user.name=perfkit", "-c", "user.email=", "-c", "commit.gpgsign=false")


@dataclass(frozen=True)
class ScratchHistory:
    path: Path
    commits: list[str]

    def command(self, program: str, *arguments: str) -> list[str]:
        return [sys.executable, "-m", program, *arguments]

    def run(self, program: str, *arguments: str) -> subprocess.CompletedProcess[str]:
        """Run perfkit or asv in the project, with a home of its own for asv's machine file."""
        command = ["env", f"HOME={self.path / '.asv'}", *self.command(program, *arguments)]
        return subprocess.run(command, cwd=self.path, capture_output=True, text=True)


@cache
def loops_for_5_ms() -> int:
    namespace: dict[str, object] = {}
    exec(_WORK.format(loops=100_000), namespace)
    seconds = sorted(timeit.repeat("work()", globals=namespace, number=1, repeat=201))[100]
    return round(100_000 * 0.005 / seconds)


def make_history(path: Path, factors: list[float]) -> ScratchHistory:
    """One commit a factor, by which that commit's benchmark does more work than a 5 ms one."""
    write_atomically(path / "asv.conf.json", json.dumps(CONFIG))
    write_atomically(path / ".gitignore", ".asv/\nreports/\n__pycache__/\n")
    write_atomically(path / "benchmarks/__init__.py", _SUITE)
    git(path, "init", "--initial-branch=main")
    commits = []
    for index, factor in enumerate(factors):
        source = _WORK.format(loops=round(loops_for_5_ms() * factor))
        write_atomically(path / "subject.py", f"# revision {index}\n{source}")
        git(path, "add", "--all")
        git(path, *IDENTITY, "commit", "--message", f"Revision {index}")
        commits.append(git(path, "rev-parse", "HEAD").strip())
    return ScratchHistory(path, commits)
