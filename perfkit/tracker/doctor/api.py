"""The public `doctor`."""

from dataclasses import dataclass
from pathlib import Path

from perfkit.cpu import Bf16Path, this_cpu
from perfkit.tracker.budget import Deadline, parse_budget
from perfkit.tracker.doctor.noise import Noise, measure_noise
from perfkit.tracker.doctor.problems import (
    Problem,
    machine_problems,
    noise_problems,
    project_problems,
)


@dataclass(frozen=True)
class Diagnosis:
    cpu: str
    machine: str
    """The name under which results are kept."""
    bf16_path: Bf16Path
    noise: Noise
    problems: list[Problem]


def doctor(*, config: Path | str | None = None, budget: float | str = "10s") -> Diagnosis:
    """Check this machine, and the project if there is one."""
    seconds, cpu = parse_budget(budget), this_cpu()
    problems = [*project_problems(config), *machine_problems()]
    noise = measure_noise(Deadline.after(seconds))
    return Diagnosis(cpu.model, cpu.kind, cpu.bf16_path, noise, [*problems, *noise_problems(noise)])
