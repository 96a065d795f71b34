"""One pair of profiles: a benchmark's stacks in two fresh processes, with their frames named."""

import math
import random
import shutil
import sysconfig
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from perfkit.stats.alternation import alternate
from perfkit.tracker.budget import Deadline
from perfkit.tracker.measuring.frame_names import FrameNamer
from perfkit.tracker.measuring.harness import Sampler
from perfkit.tracker.measuring.pairs import Side, most_rounds, prepared, shared_core
from perfkit.tracker.measuring.tasks import ProfilePair, Stacks
from perfkit.tracker.storage.records import Frame

_TURN_SECONDS = 0.004
# A timed span needs many samples, since the time after its last one is lost.
_SAMPLES_A_SPAN = 40
_INTERVAL_SECONDS = (1e-6, 5e-5)
# A long call needs no more samples than this, and deep stacks make each one costly.
_SAMPLES_A_LONG_CALL = 400
_LONG_CALL_INTERVAL = 1e-3
_MOST_CENSUS_SPANS = 7
# Beyond this, the installed sources stay where they are, and their edits go unseen.
_MOST_SOURCE_CHARACTERS = 32 << 20

Report = dict[str, Any]


def profile_pair(sides: Sequence[Side], task: ProfilePair) -> Stacks:
    is_timed = sides[0].benchmark.is_timed
    with prepared(sides):
        reports = _times(sides, task) if is_timed else _allocations(sides, task.timeout)
    builds = [side.harness.build for side in sides]
    namers = [FrameNamer(*each, is_timed=is_timed) for each in (builds, builds[::-1])]
    is_census = is_timed and task.profiler == "census"
    indices: dict[Frame, int] = {}
    before, after = (
        [
            ([indices.setdefault(frame, len(indices)) for frame in stack], cost)
            for stack, cost in (namer.counts if is_census else namer.stacks)(at["stacks"]).items()
        ]
        for namer, at in zip(namers, reports, strict=True)
    )
    loaded = [
        [namer.place(path) for path in report.get("loaded", ())]
        for namer, report in zip(namers, reports, strict=True)
    ]
    # The files that ran come first. The others may hold the constants that those use.
    ran = [each.file for each in indices if each.package and not each.library]
    installed = [*ran, *(each.file for side in loaded for each in side if each.package)]
    sources = dict(_installed_sources(installed, namers)) if is_census or not is_timed else {}
    old, new = (each.get("generated", {}) for each in reports)
    sources |= {file: (old[file], new[file]) for file in old.keys() & new.keys()}
    return Stacks(
        frames=list(indices),
        sides=(before, after),
        threads=(reports[0].get("threads", 0), reports[1].get("threads", 0)),
        are_shares=reports[0].get("are_shares", False),
        sources=sources,
        loaded=sorted({each.file for each in loaded[1] if each.origin == "project"}),
        probed=(reports[0].get("probed", []), reports[1].get("probed", [])),
    )


def _times(sides: Sequence[Side], task: ProfilePair) -> list[Report]:
    settings = _settings(task.profiler, task.probe)
    samplers = [
        side.harness.profiler("profile", side.benchmark, side.launch, task.timeout, **settings)
        for side in sides
    ]
    replies = [sampler.ready() for sampler in samplers]
    number, left = min(reply["number"] for reply in replies), most_rounds(replies)
    if task.profiler == "native":
        # A native profiler is slow to start, so each side takes all its time in one turn.
        _take_turns(samplers, number, task.seconds / 2 if math.isinf(left) else 0)
    elif task.profiler == "census":
        deadline = Deadline.after(task.seconds)
        for _ in range(int(min(left, _MOST_CENSUS_SPANS))):
            if not any(_take_turns(samplers, 1, 0)) or deadline.passed:
                break
    else:
        _sample_python(samplers, number, left, task)
    return [sampler.finish() for sampler in samplers]


def _settings(profiler: str, probe: str | None) -> dict[str, Any]:
    """The measured environment borrows perfkit's profilers, and installs nothing."""
    if profiler == "census":
        return {"kind": profiler, "probe": probe}
    if profiler == "native":
        spy = shutil.which("py-spy", path=sysconfig.get_path("scripts")) or shutil.which("py-spy")
        return {"kind": profiler, "spy": spy}
    spec = find_spec("pyinstrument")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("pyinstrument is not installed; install it beside perfkit")
    return {"kind": profiler, "library": str(Path(spec.origin).parent)}


def _sample_python(
    samplers: Sequence[Sampler], number: int, left: float, task: ProfilePair
) -> None:
    end, (shortest, longest) = time.monotonic() + task.seconds, _INTERVAL_SECONDS
    if (sparse := min(task.call_seconds / _SAMPLES_A_LONG_CALL, _LONG_CALL_INTERVAL)) > longest:
        shortest = longest = sparse
    interval, turn = max(longest / 5, shortest), _TURN_SECONDS if math.isinf(left) else 0
    core = shared_core()
    while True:
        spans = _take_turns(samplers, number, turn, interval, core)
        if not (left := left - 1) or time.monotonic() >= end:
            return
        # A fixed interval would keep step with the benchmark's loops.
        interval = min(max(min(spans) / _SAMPLES_A_SPAN, shortest), longest)
        interval *= random.uniform(0.5, 1.5)


def _take_turns(
    samplers: Sequence[Sampler],
    number: int,
    seconds: float,
    interval: float = _INTERVAL_SECONDS[1],
    core: int | None = None,
) -> Sequence[float]:
    turns = [partial(each.profile, number, seconds, interval, core) for each in samplers]
    return next(alternate(turns))


def _allocations(sides: Sequence[Side], timeout: float) -> list[Report]:
    def run(side: Side, peak: int | None) -> Any:
        job = side.harness.profiler("allocations", side.benchmark, side.launch, timeout, peak=peak)
        return job.ready()["result"]

    return [{"stacks": run(side, run(side, None))} for side in sides]


def _installed_sources(
    files: Sequence[str], namers: Sequence[FrameNamer]
) -> Iterator[tuple[str, tuple[str | None, str | None]]]:
    """Read the Python files of the changed packages, on both sides."""

    def read(namer: FrameNamer, file: str) -> str | None:
        with suppress(KeyError, OSError):
            return (namer.folders[file.partition("/")[0]] / file).read_text("utf-8", "replace")
        return None

    room = _MOST_SOURCE_CHARACTERS
    for file in dict.fromkeys(files):
        if file.endswith(".py") and room > 0:
            old, new = (read(namer, file) for namer in namers)
            room -= len(old or "") + len(new or "")
            yield file, (old, new)
