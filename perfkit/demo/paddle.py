"""Measures PicoDet on Paddle's own releases, and bisects wherever its error moved."""

import logging
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from perfkit import api
from perfkit.cpu import this_cpu
from perfkit.demo.project import write_project
from perfkit.errors import PerfkitError
from perfkit.tracker.gate.run import CompareResult
from perfkit.tracker.storage.records import Bisection

log = logging.getLogger(__name__)

PACKAGE = "paddlepaddle"
RELEASES = ("2.6.2", "3.0.0b2", "3.3.1")
_ERROR = "track_error"
_SHOWN = f"time_inference|{_ERROR}|track_nms_candidates"
# A bisection's budget includes its downloads, so a slow network must fit in it.
_BISECTING = "2h"


@dataclass(frozen=True)
class PaddleDemoResult:
    directory: Path
    comparisons: list[CompareResult]
    """Each of the releases against the one before it."""
    bisections: list[Bisection]
    """One for each comparison in which the error moved."""


def run_paddle_demo(directory: Path | None) -> PaddleDemoResult:
    if not (cpu := this_cpu()).instruction_set.startswith(("avx512", "amx")):
        raise PerfkitError(
            f"Paddle has no bf16 on this CPU ({cpu.instruction_set}), since it needs AVX-512; "
            "use another machine, or leave out --paddle"
        )
    directory, _ = write_project(directory, "paddle", {"Track PicoDet in bf16 on Paddle": []})
    log.info(
        "This downloads %s %s with pip, and about four more releases while it bisects.\n"
        "Each is up to 200 MB, and takes up to 800 MB in %s; nothing else is changed.",
        PACKAGE,
        ", ".join(RELEASES),
        directory,
    )
    config = directory / "asv.conf.json"
    comparisons, bisections = [], []
    for old, new in pairwise(RELEASES):
        log.info("\n$ perfkit compare %s %s --package %s -b '%s'", old, new, PACKAGE, _SHOWN)
        compared = api.compare(old, new, config=config, package=PACKAGE, bench=_SHOWN, queue="")
        comparisons.append(compared)
        error = next(each for each in compared.benchmarks if _ERROR in each.benchmark)
        if not error.pairs:
            raise PerfkitError(
                f"Paddle cannot be measured {error.note}; the project is {directory}"
            )
        if error.verdict != "same":
            log.info("\n$ perfkit bisect %s %s --package %s -b %s", old, new, PACKAGE, _ERROR)
            bisections.append(
                api.bisect(
                    old,
                    new,
                    config=config,
                    package=PACKAGE,
                    bench=_ERROR,
                    budget=_BISECTING,
                    queue="",
                )
            )
    return PaddleDemoResult(directory, comparisons, bisections)
