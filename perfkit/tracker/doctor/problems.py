"""What stands in the way of good measurements, each with its remedy."""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile

import psutil

from perfkit.cpu import Bf16Path
from perfkit.errors import PerfkitError
from perfkit.tracker.doctor.noise import REFERENCE_PAIRS, Noise
from perfkit.tracker.extension import extension
from perfkit.tracker.footprints.footprint import TraceLog
from perfkit.tracker.footprints.rules import ALLOW_TRACING
from perfkit.tracker.git import DEEPEN
from perfkit.tracker.in_benchmark import TRACER
from perfkit.tracker.project import find_config, load_project
from perfkit.tracker.settings import PAIRED_THRESHOLD

_BUSY_PERCENT = 25
_LEAST_FREE_BYTES = 2**30
_CPU_SETTINGS = Path("/sys/devices/system/cpu")


@dataclass(frozen=True)
class Problem:
    problem: str
    remedy: str


@dataclass(frozen=True)
class Diagnosis:
    cpu: str
    machine: str
    """The name under which results are kept."""
    bf16_path: Bf16Path
    noise: Noise
    problems: list[Problem]


def machine_problems(settings: Path = _CPU_SETTINGS) -> Iterator[Problem]:
    def reads(name: str) -> str:
        return (settings / name).read_text().strip() if (settings / name).exists() else ""

    if (busy := psutil.cpu_percent(interval=0.5)) > _BUSY_PERCENT:
        yield Problem(
            f"other processes use {busy:.0f}% of the CPU",
            "stop them, or allow for slower verdicts with a larger --budget",
        )
    if (governor := reads("cpu0/cpufreq/scaling_governor")) not in ("", "performance"):
        yield Problem(
            f"the {governor} governor varies the clock speed",
            "run `sudo cpupower frequency-set -g performance`",
        )
    for name, off in [("intel_pstate/no_turbo", "1"), ("cpufreq/boost", "0")]:
        if reads(name) not in ("", off):
            yield Problem(
                "turbo boost varies the clock speed with heat and load",
                f"write {off} to {settings / name}",
            )
    if (battery := psutil.sensors_battery()) and battery.power_plugged is False:
        yield Problem("the machine runs on its battery, and may throttle", "plug it in")
    with NamedTemporaryFile() as log:
        subprocess.run([sys.executable, "-I", "-S", TRACER, log.name, "true"])
        for cause in TraceLog(Path(log.name)).footprint().blind:
            yield Problem(f"{cause}, so nothing is skipped and no command can pass", ALLOW_TRACING)


def noise_problems(noise: Noise) -> Iterator[Problem]:
    if noise.resolution > PAIRED_THRESHOLD:
        yield Problem(
            f"{REFERENCE_PAIRS} pairs cannot resolve the default {PAIRED_THRESHOLD:.0%} here",
            "use a quieter machine, a larger --budget, "
            f"or --threshold {noise.resolution * 100 + 1:.0f}",
        )


def project_problems(config: Path | str | None) -> Iterator[Problem]:
    if shutil.which("git") is None:
        raise PerfkitError("git is not on the PATH; install it")
    if find_config(config) is None:
        return
    try:
        project = load_project(config)
    except PerfkitError as error:
        problem, _, remedy = str(error).rpartition("; ")
        yield Problem(problem, remedy)
        return
    if about_suite := project.suite_problem():
        yield Problem(*about_suite)
    if project.settings.harness == "asv":
        yield from (Problem(*each) for each in extension().problems(project.benchmark_dir))
    repository = project.repository_at_hand()
    if repository is None and ":" not in project.config.repo:
        yield Problem(f"{project.config.repo} is not a git repository", 'correct "repo"')
    if repository and repository.is_shallow():
        yield Problem("the clone is shallow, so a bisection cannot reach far back", DEEPEN)
    if (free := shutil.disk_usage(project.root).free) < _LEAST_FREE_BYTES:
        yield Problem(f"only {free / 1e6:.0f} MB of disk are free", "free some for the builds")
