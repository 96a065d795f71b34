"""Has asv measure a commit in a scratch directory, and gives what it wrote as data."""

import shutil
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from perfkit.cpu import this_cpu
from perfkit.errors import PerfkitError
from perfkit.files import write_atomically
from perfkit.tracker.measuring.channel import ChildError, check_for_full_disk, last_words
from perfkit.tracker.measuring.fingerprint import take_fingerprint
from perfkit.tracker.measuring.side import Unmeasurable
from perfkit.tracker.measuring.suite import (
    Listing,
    expand,
    import_errors,
    importable,
    is_in_module,
    select,
)
from perfkit.tracker.storage.records import Fingerprint, Record

if TYPE_CHECKING:
    from perfkit.tracker.measuring.workbench import Workbench

LISTING_FILE = "benchmarks.json"
MACHINE_FILE = "machine.json"


class SuiteOrder(Record):
    commit: str
    environment: str
    machine: str
    bench: str | None
    earlier: str | None
    """The commit's result file, if it has one, whose other benchmarks are kept."""
    known: Listing
    """The suite as last listed, so that asv records those of an unimportable module as failed."""


class AsvFiles(Record):
    listing: str
    machine: str
    result: str


class SuiteOutcome(Record):
    seconds: float
    files: AsvFiles | None = None
    fingerprint: Fingerprint | None = None
    problem: str | None = None
    failures: dict[str, str] = {}


def run_suite(workbench: "Workbench", order: SuiteOrder) -> SuiteOutcome:
    workbench.use_environment(order.environment)
    scratch, started = workbench.tether.new_directory(), time.monotonic()
    try:
        found = _run(workbench, order, scratch)
    except (Unmeasurable, ChildError) as error:
        found = {"problem": str(error)}
    finally:
        shutil.rmtree(scratch)
    return SuiteOutcome(seconds=time.monotonic() - started, **found)


def _run(workbench: "Workbench", order: SuiteOrder, scratch: Path) -> dict[str, Any]:
    commit, project = order.commit, workbench.project
    discovered = workbench.listing(commit)
    errors = import_errors(discovered)
    listing = importable(discovered) + [
        entry for entry in order.known if any(is_in_module(entry["name"], each) for each in errors)
    ]
    benchmarks = expand(listing, project.settings, project.config.default_benchmark_timeout)
    try:
        chosen = select(benchmarks, order.bench, errors)
    except PerfkitError as error:
        if errors:
            raise Unmeasurable(commit, "build", str(error)) from None
        raise
    fingerprint = take_fingerprint(workbench.side(commit), discovered, project.config.project)
    # Our idle worker would hold a second copy of the project in memory.
    workbench.side(commit).close()
    result = scratch / workbench.result_files(order.machine, [commit])[commit]
    if order.earlier is not None:
        write_atomically(result, order.earlier)
    reply = workbench.ask_asv(
        "run",
        commit,
        listing=listing,
        names=[benchmark.name for benchmark in chosen],
        machine={"machine": order.machine, "cpu": this_cpu().model},
        out=str(scratch),
    )
    check_for_full_disk("".join(reply["failures"].values()))
    failures = {name: last_words(output) for name, output in reply["failures"].items()}
    problem = None
    if reply["values"] == 0:
        cause = next(iter(failures.values()), "each one skipped itself")
        problem = f"no benchmark gave a value: {cause}"
    files = AsvFiles(
        listing=(scratch / LISTING_FILE).read_text("utf-8"),
        machine=result.with_name(MACHINE_FILE).read_text("utf-8"),
        result=result.read_text("utf-8"),
    )
    return {
        "files": files,
        "fingerprint": fingerprint,
        "failures": failures | errors,
        "problem": problem,
    }
