"""What a measurement depends on, other than the commit."""

import os
from typing import Any

from packaging.utils import canonicalize_name

from perfkit.cpu import this_cpu
from perfkit.tracker.measuring.side import Side
from perfkit.tracker.measuring.suite import Listing
from perfkit.tracker.storage.records import Fingerprint

_TIMING_ATTRIBUTES = ("number", "repeat", "rounds", "sample_time", "warmup_time", "min_run_count")
# Installed beside the project, but never at work in a benchmark.
_BUILD_TOOLS = {"pip", "setuptools", "wheel", "build"}


def take_fingerprint(side: Side, listing: Listing, project_name: str) -> Fingerprint:
    inventory = side.ask("inventory", timeout=120)
    left_out = _BUILD_TOOLS | {canonicalize_name(project_name)}
    packages = {
        str(canonicalize_name(name)): version for name, version in inventory["packages"].items()
    }
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    counts = {name: text for name, text in side.variables.items() if name.endswith("_THREADS")}
    return Fingerprint(
        cpu=this_cpu().kind,
        python=inventory["python"],
        packages={name: packages[name] for name in sorted(packages.keys() - left_out)},
        threads={"cores": str(cores)} | counts,
        timing={entry["name"]: _timing(entry) for entry in listing if "number" in entry},
    )


def _timing(entry: dict[str, Any]) -> str:
    return " ".join(f"{name}={entry[name]}" for name in _TIMING_ATTRIBUTES if name in entry)
