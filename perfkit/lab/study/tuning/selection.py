"""Times the search's proposals beside fp32 and bf16, and confirms the fastest in a new run."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

from perfkit.errors import PerfkitError
from perfkit.lab.study.tuning.costs import ALL_FP32, Choice, Measurer
from perfkit.lab.study.tuning.search import PlacementSearch
from perfkit.stats.paired import Estimate, ratio_estimate

# Memory layout alone moves a program's time by a percent or two.
CLEAR_GAIN = 0.98
_ATTEMPTS, _ATTEMPTS_FOR_THE_PLOT = 8, 3
_MOST_TIGHTENINGS = 3
_MARGIN = 0.95

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TimedChoice:
    """This is a placement with its time against fp32 and its worst error on any sample."""

    choice: Choice
    time: Estimate
    error: float


@dataclass(frozen=True)
class SelectedPlacement:
    """The chosen placement's time is from the fresh run, as is that of a bf16 within the budget."""

    chosen: TimedChoice
    candidates: tuple[TimedChoice, ...]
    held_out: Sequence[int]
    held_out_error: float | None


def select_placement(
    measurer: Measurer, samples: int, budget: float, bf16: Choice
) -> SelectedPlacement:
    """The last third of the samples, if there are several, is kept from the search."""
    split = samples - math.ceil(samples / 3) if samples > 1 else 1
    searched, held_out = range(split), range(split, samples)
    if (floor := measurer.errors(ALL_FP32, range(samples)).max(initial=0)) > budget:
        raise PerfkitError(
            f"even fp32 has an error of {floor:.2e} against the reference; raise --max-error"
        )
    search = PlacementSearch(measurer, searched)

    @cache
    def unseen_error(choice: Choice) -> float:
        return float(measurer.errors(choice, held_out).max(initial=0)) if held_out else 0.0

    proposals = _proposals(search, budget, unseen_error)
    choices = list(dict.fromkeys([ALL_FP32, bf16, search.fastest, *proposals]))
    errors = {choice: max(search.error(choice), unseen_error(choice)) for choice in choices}
    logger.info(f"Timing {len(choices)} placements side by side")
    times = _against_fp32(
        dict(zip(choices, measurer.time_side_by_side(choices, searched[0]), strict=True))
    )
    eligible = [choice for choice in choices if errors[choice] <= budget]
    leader = min(eligible, key=lambda choice: times[choice].ratio)
    finalists = [choice for choice in eligible if choice in (ALL_FP32, bf16, leader)]
    chosen = ALL_FP32
    if len(finalists) > 1:
        logger.info("Confirming the fastest in a fresh paired run")
        seconds = dict(
            zip(finalists, measurer.time_side_by_side(finalists, samples - 1), strict=True)
        )
        times |= _against_fp32(seconds)
        chosen = _confirmed(leader, bf16, seconds)
    candidates = {choice: TimedChoice(choice, times[choice], errors[choice]) for choice in choices}
    return SelectedPlacement(
        candidates[chosen],
        tuple(candidates.values()),
        held_out,
        unseen_error(chosen) if held_out else None,
    )


def _proposals(
    search: PlacementSearch,
    budget: float,
    unseen_error: Callable[[Choice], float],
) -> list[Choice]:
    limit = budget
    found = search.within(limit, _ATTEMPTS)
    for _ in range(_MOST_TIGHTENINGS):
        if found and unseen_error(found[0]) <= budget:
            break
        if found:
            logger.info(
                f"An input held out had an error of {unseen_error(found[0]):.2e}; aiming lower"
            )
        # A broken output, or no choice at all, does not tell how far off it was.
        excess = unseen_error(found[0]) / budget if found else math.inf
        reached = (search.error(found[0]) if found else 0) or limit
        limit = reached * _MARGIN / (excess if math.isfinite(excess) else 2)
        found = search.within(limit, _ATTEMPTS)
    # These show what a tighter and a looser budget would give, and the tighter may yet win.
    others = [] if found == [search.fastest] else [limit * share for share in (0.4, 0.7, 1.5)]
    return found[:2] + [
        choice for other in others for choice in search.within(other, _ATTEMPTS_FOR_THE_PLOT)[:1]
    ]


def _against_fp32(seconds: dict[Choice, list[float]]) -> dict[Choice, Estimate]:
    return {choice: ratio_estimate(seconds[ALL_FP32], own) for choice, own in seconds.items()}


def _confirmed(leader: Choice, bf16: Choice, seconds: dict[Choice, list[float]]) -> Choice:
    """Choose the better of fp32 and bf16, unless the fastest proposal clearly beats it."""
    plain = ALL_FP32
    if bf16 in seconds and ratio_estimate(seconds[ALL_FP32], seconds[bf16]).ratio < CLEAR_GAIN:
        plain = bf16
    gain = ratio_estimate(seconds[plain], seconds[leader])
    return leader if gain.ratio < CLEAR_GAIN and gain.interval[1] < 1 else plain
