"""One pair of profiles: a benchmark's stacks in two fresh processes, with their frames named."""

import heapq
import math
import random
import re
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, lru_cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from perfkit.stats.alternation import alternate
from perfkit.tracker import in_benchmark
from perfkit.tracker.budget import Deadline
from perfkit.tracker.builds.interpreter import distributions
from perfkit.tracker.builds.revision import Build
from perfkit.tracker.measuring.pairs import Side, most_rounds, prepared, shared_core
from perfkit.tracker.measuring.tasks import Stacks
from perfkit.tracker.outline import Outline
from perfkit.tracker.storage.records import Frame, Origin

_TURN_SECONDS = 0.004
# A timed span needs many samples, since the time after its last one is lost.
_SAMPLES_A_SPAN = 40
_INTERVAL_SECONDS = (1e-6, 5e-5)
_HARNESS = ("perfkit_worker/", "asv_runner/")
_MOST_STACKS = 3000
_MOST_CHARACTERS = 200
_INSTALLED = re.compile(r"(.*/(?:site|dist)-packages)/(.+)")
_STANDARD = re.compile(r".*/lib(?:64)?/(?:python|pypy)[\d.]+t?/(.+)")

RawStacks = list[tuple[list[tuple[str, str, int]], float]]


def profile_pair(sides: Sequence[Side], seconds: float, timeout: float) -> Stacks:
    is_timed = sides[0].benchmark.is_timed
    with prepared(sides):
        found = _times(sides, seconds, timeout) if is_timed else _allocations(sides, timeout)
    builds = [side.harness.build for side in sides]
    indices: dict[Frame, int] = {}
    before, after = (
        [
            ([indices.setdefault(frame, len(indices)) for frame in stack], cost)
            for stack, cost in _FrameNamer(build, other, is_timed).stacks(raw).items()
        ]
        for build, other, raw in zip(builds, builds[::-1], found, strict=True)
    )
    return Stacks(frames=list(indices), sides=(before, after))


def _times(sides: Sequence[Side], seconds: float, timeout: float) -> list[RawStacks]:
    spec = find_spec("pyinstrument")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("pyinstrument is not installed; install it beside perfkit")
    library = str(Path(spec.origin).parent)
    samplers = [
        side.harness.profiler("profile", side.benchmark, side.launch, timeout, library=library)
        for side in sides
    ]
    replies = [sampler.ready() for sampler in samplers]
    number, core = min(reply["number"] for reply in replies), shared_core()
    left = most_rounds(replies)
    end, (shortest, longest) = time.monotonic() + seconds, _INTERVAL_SECONDS
    interval, turn = longest / 5, _TURN_SECONDS if math.isinf(left) else 0
    while True:
        turns = [partial(each.profile, number, turn, interval, core) for each in samplers]
        spans = next(alternate(turns))
        if not (left := left - 1) or time.monotonic() >= end:
            return [sampler.finish() for sampler in samplers]
        # A fixed interval would keep step with the benchmark's loops.
        interval = min(max(min(spans) / _SAMPLES_A_SPAN, shortest), longest)
        interval *= random.uniform(0.5, 1.5)


def _allocations(sides: Sequence[Side], timeout: float) -> list[RawStacks]:
    deadline = Deadline.after(timeout)

    def run(side: Side, peak: int | None) -> Any:
        left = math.ceil(max(deadline.remaining, 1))
        job = side.harness.profiler("allocations", side.benchmark, side.launch, left, peak=peak)
        return job.ready()["result"]

    return [run(side, run(side, None)) for side in sides]


class _FrameNamer:
    """Names frames so that they do not depend on where a build lies, or on its Python."""

    def __init__(self, build: Build, other: Build, is_timed: bool) -> None:
        self._build = build
        self._other = other
        self._is_timed = is_timed
        self._frame = cache(self._name)
        self._place = cache(self._locate)

    def stacks(self, raw: RawStacks) -> dict[tuple[Frame, ...], float]:
        """Merge the stacks that look alike. The least costly of too many count as the empty one."""
        costs: Counter[tuple[Frame, ...]] = Counter()
        for frames, cost in raw:
            costs[self._stack(frames)] += cost  # type: ignore[assignment]
        kept = dict(heapq.nlargest(_MOST_STACKS, costs.items(), key=lambda item: item[1]))
        kept[()] = kept.get((), 0) + sum(cost for at, cost in costs.items() if at not in kept)
        return {stack: cost for stack, cost in kept.items() if cost}

    def _stack(self, raw: list[tuple[str, str, int]]) -> tuple[Frame, ...]:
        """Leave out the framework that calls the benchmark, and fold direct recursion."""
        frames = [self._frame(*each) for each in raw]
        start = next((at for at, each in enumerate(frames) if each.origin != "library"), 0)
        frames = [each for each in frames[start:] if not each.file.startswith(_HARNESS)]
        following = [*frames[1:], None]
        return tuple(
            frame
            for frame, callee in zip(frames, following, strict=False)
            if callee is None or frame[:2] != callee[:2]
        )

    def _name(self, function: str, path: str, line: int) -> Frame:
        file, origin, package = self._place(path)
        function = function.replace("<locals>.", "")
        is_module = function == "<module>"
        # A comprehension or a lambda counts as the function round it, as from Python 3.12 on.
        if (origin != "library" or package) and not is_module:
            around = _outline(path, self._build.revision).function_at(line)
            if around:
                function, line = around.name, around.first if self._is_timed else line
        function = function or ("<module>" if origin != "library" else Path(file).name)
        return Frame(_bounded(function), _bounded(file), line, origin, package)

    def _locate(self, path: str) -> tuple[str, Origin, str]:
        """Give the file's short name, its origin, and its package if that differs by side."""
        build, file = self._build, Path(path)
        places: dict[Origin, Path] = {
            "suite": build.directory / "suite",
            "project": build.directory / "project",
        }
        for origin, folder in places.items():
            if file.is_relative_to(folder):
                return file.relative_to(folder).as_posix(), origin, ""
        if file.is_relative_to(in_benchmark.DIRECTORY):
            return file.relative_to(in_benchmark.DIRECTORY).as_posix(), "library", ""
        if installed := _INSTALLED.fullmatch(path):
            name = installed[2]
            is_own = file.is_relative_to(build.directory / "env")
            if is_own and (source := _source_of(name, places["project"], build.revision)):
                return source, "project", ""
            changed = _changed_files(installed[1], build, self._other)
            return name, "library", changed.get(name, "")
        if standard := _STANDARD.fullmatch(path):
            return standard[1], "library", ""
        return "/".join(file.parts[-2:]), "library", ""


@lru_cache(256)
def _outline(path: str, revision: object) -> Outline:
    """The revision is part of the key, since builds take turns in a directory."""
    with suppress(OSError, ValueError):
        return Outline.of(Path(path).read_bytes())
    return Outline()


def _source_of(installed: str, checkout: Path, revision: object) -> str | None:
    """Find the checkout's file that was installed under this name, and is no vendored copy."""
    sources = _sources(checkout, revision)
    roots = (
        each.removesuffix(installed) for each in sources if f"/{each}".endswith(f"/{installed}")
    )
    usable = [root for root in roots if f"{root}__init__.py" not in sources or not root]
    best = min(usable, key=lambda root: (root.startswith("build/"), len(root)), default=None)
    return None if best is None else best + installed


@lru_cache(2)
def _sources(checkout: Path, revision: object) -> frozenset[str]:
    return frozenset(each.relative_to(checkout).as_posix() for each in checkout.rglob("*.py"))


@lru_cache(8)
def _changed_files(folder: str, build: Build, other: Build) -> dict[str, str]:
    """Name the package of each file in a folder, for the packages that differ by side."""
    changed = {name for name, text in build.packages.items() if other.packages.get(name) != text}
    found = distributions([folder]) if changed else {}
    return {
        file.as_posix(): name for name in changed & found.keys() for file in found[name].files or ()
    }


def _bounded(text: str) -> str:
    """JSON cannot hold the surrogates that stand for a file name's stray bytes."""
    return text[:_MOST_CHARACTERS].encode(errors="replace").decode()
