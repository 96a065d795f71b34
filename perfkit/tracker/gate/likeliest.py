"""Guesses from names which benchmarks an edit reaches, so that those are looked at first."""

import re
from pathlib import PurePosixPath

from perfkit.tracker.footprints.file_kinds import is_aside
from perfkit.tracker.measuring.suite import Benchmark
from perfkit.tracker.why.sources import Sources

# A larger change is met early in any order.
_MOST_FILES = 30


def likeliest_first(benchmarks: list[Benchmark], sources: Sources) -> list[Benchmark]:
    """First come those whose code names an edited function, and then an edited module."""
    files = {new: old for new, old in sources.paths[1].items() if not is_aside(new)}
    if len(benchmarks) < 2 or len(files) > _MOST_FILES:
        return benchmarks
    functions = set()
    for new, old in files.items():
        before = {(each.name, each.digest) for each in sources.outline(0, old).functions}
        for each in sources.outline(1, new).functions:
            if (each.name, each.digest) not in before:
                functions.add(re.sub(r"\.__\w+__$", "", each.name).rpartition(".")[2])
    modules = {PurePosixPath(each).stem.strip("_") for each in files}

    def rank(benchmark: Benchmark) -> tuple[bool, bool]:
        words = set(re.findall(r"\w+", f"{benchmark.function} {benchmark.code}"))
        return words.isdisjoint(functions), words.isdisjoint(modules)

    return sorted(benchmarks, key=rank)
