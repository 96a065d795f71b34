"""perfkit doctor"""

from perfkit.cli import options
from perfkit.cli.output import print_json, progress, say


def doctor(
    budget: options.Budget = "10s",
    python: options.Python = None,
    config: options.Config = None,
    json: options.Json = False,
) -> None:
    """Measure this machine's noise, and list what would make verdicts better."""
    from perfkit import api
    from perfkit.tracker.doctor.noise import REFERENCE_PAIRS

    progress("comparing a small workload with itself")
    result = api.doctor(config=config, budget=budget, python=python)
    if json:
        print_json(result)
        return
    noise = result.noise
    say(f"CPU:           {result.cpu}")
    say(f"machine name:  {result.machine}")
    say(f"bf16 path:     {result.bf16_path}")
    say(f"noise:         {noise.unpaired:.1%} between runs, {noise.paired:.1%} when paired")
    say(f"smallest drop: {noise.resolution:.1%}, with {REFERENCE_PAIRS} pairs of processes")
    say("" if result.problems else "\nNo problem found.")
    for each in result.problems:
        say(f"- {each.problem}\n  remedy: {each.remedy}")
