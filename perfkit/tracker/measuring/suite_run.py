"""Runs a suite on one build for the history, in asv's order of rounds."""

import logging
import random
import statistics
import time
from collections.abc import Callable

from perfkit.tracker.builds.revision import Unmeasurable
from perfkit.tracker.measuring.harness import Harness, Launch
from perfkit.tracker.measuring.suite import Benchmark
from perfkit.tracker.measuring.tasks import Measurement
from perfkit.tracker.processes import SECONDS_BETWEEN_REPORTS

log = logging.getLogger(__name__)


def run_suite(
    harness: Harness,
    benchmarks: list[Benchmark],
    first_seed: int,
    check: Callable[[Benchmark], None],
) -> tuple[dict[str, Measurement], dict[str, str]]:
    """Return each benchmark's measurement, and why each that failed did so.

    `check` sees each benchmark once it is prepared, and may refuse it.
    """
    ordered = sorted(benchmarks, key=lambda each: (each.module, each.cache_key or ""))
    rounds = range(max(each.rounds for each in ordered), 0, -1)
    seeds = {number: random.getrandbits(32) for number in rounds} | {rounds[0]: first_seed}
    runs = [(each, seeds[number]) for number in rounds for each in ordered if number <= each.rounds]
    measurements: dict[str, Measurement] = {}
    failures: dict[str, str] = {}
    cache_failures: dict[str | None, Unmeasurable] = {}
    reported_at = time.monotonic()
    for index, (benchmark, seed) in enumerate(runs):
        started, earlier = time.monotonic(), measurements.get(benchmark.name)
        if started - reported_at > 2 * SECONDS_BETWEEN_REPORTS:
            log.info("  running %s (%d of %d)", benchmark.name, index + 1, len(runs))
            reported_at = started
        if earlier and earlier.samples is None:
            continue
        try:
            if benchmark.cache_key and benchmark.cache_key in cache_failures:
                raise cache_failures[benchmark.cache_key]
            try:
                harness.prepare(benchmark, Launch(seed))
            except Unmeasurable as error:
                cache_failures[benchmark.cache_key] = error
                raise
            if not earlier:
                check(benchmark)
            result = harness.record(benchmark, Launch(seed), earlier.number if earlier else None)
        except Unmeasurable as error:
            failures[benchmark.name], result = error.reason, None
        seconds = time.monotonic() - started + (earlier.seconds if earlier else 0)
        if isinstance(result, dict):
            samples = [*((earlier and earlier.samples) or ()), *result["samples"]]
            value, number = statistics.median(samples), result["number"]
            found = Measurement(value=value, samples=samples, number=number, seconds=seconds)
        else:
            found = Measurement(value=result, seconds=seconds)
        measurements[benchmark.name] = found
    return measurements, failures
