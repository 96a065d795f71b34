"""Which two commits stand for a pull request, and whether their comparison lets it pass."""

from pathlib import Path

from perfkit.errors import PerfkitError
from perfkit.tracker.gate.run import CompareResult
from perfkit.tracker.git import DEEPEN, GitError, Repository, git
from perfkit.tracker.verdicts.scheduling import LEAST_PAIRS


def ends_of(folder: Path, target: str) -> tuple[str, str]:
    """HEAD and the newest commit that it shares with the target, so that only its own edits count.

    That is right both for the branch itself and for the trial merge that a forge checks out.
    """
    checkout = Repository(folder)
    head, tip = checkout.resolve("HEAD"), checkout.resolve(target)
    try:
        base = git(folder, "merge-base", tip, head).strip()
    except GitError:
        remedy = DEEPEN if checkout.is_shallow() else "name the branch that it is to be merged into"
        raise PerfkitError(f"HEAD shares no commit with {target}; {remedy}") from None
    if base == head:
        raise PerfkitError(f"{target} already holds HEAD; check out the pull request first")
    return base, head


def decide(result: CompareResult, max_bound: float) -> tuple[bool, str]:
    """Say whether it passes, and why. `max_bound` is a fraction."""
    if result.verdict != "inconclusive":
        passes = result.verdict != "regression"
        return passes, "nothing is worse than its threshold" if passes else "there is a regression"
    unsettled = [at for at in result.benchmarks if at.verdict == "inconclusive" and not at.muted]
    # A note says that the measurement itself is in doubt, which no bound makes up for.
    if result.bound is None or any(each.note for each in unsettled):
        return False, "some benchmarks could not be judged"
    # Fewer pairs often miss a change that slows only some processes.
    if any(each.pairs < LEAST_PAIRS for each in unsettled):
        return False, f"some benchmarks got fewer than {LEAST_PAIRS} pairs; raise `--budget`"
    if result.bound > 1 + max_bound:
        return False, f"a slowdown of over {100 * max_bound:g}% is not ruled out; raise `--budget`"
    return True, f"what is inconclusive cannot be more than {100 * max_bound:g}% worse"
