"""Plays a world's nights, and sets what perfkit says against the truth."""

import math
from dataclasses import dataclass
from unittest.mock import patch

from tests.support.oracle.world import THRESHOLD, World

DAYS, QUIET_NIGHTS = 6, 2
AMPLE_SECONDS, SHORT_SECONDS = 5000, (15, 60, 150)


@dataclass
class Outcome:
    seed: int
    keeps_the_invariant: bool
    """What the newest commit has lost is covered by regressions that are open or decided."""
    is_exact: bool
    """The open alerts are the standing slowdowns of twice the threshold or more."""
    blames_the_innocent: bool
    """On some night, a confirmed alert named a commit, or a range, that slowed nothing."""
    story: str


def play(seed, open_tracker):
    """`open_tracker(world, seed)` gives what runs the nights: real ones, or those in memory."""
    world, decided, blames_the_innocent = World(seed), set(), False
    with (
        open_tracker(world, seed) as tracker,
        patch("perfkit.tracker.budget.time", tracker.machine),
    ):
        name_of = tracker.machine.name_of
        for night in range(1 + DAYS + QUIET_NIGHTS):
            is_busy = 0 < night <= DAYS
            has_hotfix = is_busy and world.add_a_day()
            is_short = is_busy and world.rng.random() < 0.25
            world.start_a_night()
            alerts = tracker.night(world.rng.choice(SHORT_SECONDS) if is_short else AMPLE_SECONDS)
            if has_hotfix:
                alerts = tracker.night(AMPLE_SECONDS, tags=True)
            confirmed = [each for each in alerts if each.is_open and each.status == "confirmed"]
            blames_the_innocent |= any(_is_innocent(each, world, name_of) for each in confirmed)
            # The draws do not depend on the alerts, so that every tracker meets the same world.
            wants, pick = world.rng.random() < 0.15, world.rng.random()
            if is_busy and wants and (named := [each for each in confirmed if each.culprit]):
                tracker.accept(chosen := named[int(pick * len(named))])
                decided.add(chosen.id)
    standing = [at for at in alerts if at.is_open or (at.id in decided and at.status == "accepted")]
    # Before alerts had `remaining`, one cost its whole ratio until it was fixed.
    costs = [math.log(getattr(each, "remaining", None) or each.ratio) for each in standing]
    causes = [_cause(each, name_of) for each in standing]
    debts = world.debts()
    story = (
        f"noise {world.noise}, lost {world.loss():.3f}; "
        f"debts {[(each.cause, round(each.left, 3)) for each in debts]}; "
        f"alerts {[(at, round(cost, 3)) for at, cost in zip(causes, costs, strict=True)]}"
    )
    # The noise is three standard errors, if each alert and the rest had the fewest pairs, three.
    noise = 3 * world.noise * math.sqrt((len(costs) + 1) / 3)
    is_covered = world.loss() - sum(costs) <= THRESHOLD + noise
    opened = [cause for cause, each in zip(causes, standing, strict=True) if each.is_open]
    is_exact = _match(opened, [at for at in causes if at not in opened], debts, world)
    return Outcome(seed, is_covered, is_exact, blames_the_innocent, story)


def _cause(alert, name_of):
    if alert.cause == "environment":
        return alert.packages[0].after
    return name_of(alert.culprit) if alert.culprit else None


def _match(opened, accepted, debts, world):
    """Steps between one and two thresholds, and creep, count neither way."""
    left = sorted(debts, key=lambda debt: -debt.left)
    sizes = {cause: size for cause, _, size in world.changes()}
    for cause in (*opened, *accepted):
        own = [each for each in left if each.cause == cause]
        if own := own or [each for each in left if cause in each.twins]:
            left.remove(own[0])
        elif cause in opened:
            is_small = cause is None and any(each.left < 2 * THRESHOLD for each in left)
            is_small |= 0 < sizes.get(cause, 0) < 2 * THRESHOLD
            is_creep = cause is None and world.creeps
            if not (is_small or is_creep):
                return False
    return all(each.left < 2 * THRESHOLD for each in left)


def _is_innocent(alert, world, name_of):
    if alert.cause == "environment":
        old, new = (
            world.release_factors[at] for at in (alert.packages[0].before, alert.packages[0].after)
        )
        return new <= old
    if alert.culprit:
        return world.commits[name_of(alert.culprit)].factor <= 1
    good, bad = (set(world.ancestors(name_of(at))) for at in (alert.good, alert.bad))
    return all(world.commits[each].factor <= 1 for each in bad - good)
