"""The verdict that some pairs allow under a rule. Every verdict in perfkit comes from here."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean

from perfkit.stats.sequential import effect_interval, mean_interval
from perfkit.tracker.measuring.tasks import Pair
from perfkit.tracker.storage.records import Interval, Rule, Verdict

# Builds of one source differ a little, so a change is real only past this share of the threshold.
_REAL_SHARE = 1 / 3
# Counts repeat almost exactly, unless the benchmark is random. This many must agree on a change.
_AGREEING_COUNTS = 3


@dataclass(frozen=True)
class Judgement:
    """Changes are log ratios or, where values reach zero, differences from `base`."""

    verdict: Verdict = "inconclusive"
    is_settled: bool = False
    """Whether further pairs would be wasted."""
    change: float = 0.0
    bounds: Interval = (-math.inf, math.inf)
    least: float = 0.0
    """The size that the change surely has, allowing for all that are judged with it.

    It leaves out the builds' bias, for which `is_real` and a search have allowances of their own.
    """
    worst: float = math.inf
    """The most by which the benchmark can be worse."""
    band: float = math.inf
    """The threshold."""
    base: float | None = None
    doubt: str = ""

    @property
    def has_moved(self) -> bool:
        return self.verdict in ("regression", "improvement")

    @property
    def is_real(self) -> bool:
        return self.has_moved or self.least > _REAL_SHARE * self.band

    @property
    def differs(self) -> bool:
        """Whether the change is worth a search: it is real, and seems past the threshold."""
        return self.has_moved or (self.is_real and abs(self.change) > self.band)

    @property
    def is_near_threshold(self) -> bool:
        """Whether the change is real, but too near the threshold to say on which side it lies."""
        is_open = self.verdict == "inconclusive" or (self.verdict == "same" and self.differs)
        return is_open and self.is_real and abs(self.change) < 2 * self.band

    def as_ratio(self, change: float) -> float | None:
        if self.base is None:
            return math.exp(change) if abs(change) < 700 else None
        if self.base == 0:
            return 1.0 if change == 0 else None
        return 1 + change / self.base if math.isfinite(change) else None


def judge(pairs: Sequence[Pair], rule: Rule) -> Judgement:
    """A change counts only if its whole interval lies beyond the threshold."""
    if not pairs:
        return Judgement()
    relative = is_relative(pairs)
    changes = [change_of(pair, relative=relative) for pair in pairs]
    change, base = fmean(changes), None if relative else fmean(pair.before for pair in pairs)
    band = math.log1p(rule.threshold) if base is None else rule.threshold * abs(base)
    alpha, sampled = rule.alpha, _interval(changes, band, rule, rule.alpha)
    low, high = bounds = _with_bias(sampled, change, band, rule, alpha)
    if rule.claims > 1 and sampled[0] * sampled[1] > 0:
        sampled = _interval(changes, band, rule, alpha := rule.alpha / rule.claims)
    least, worst = max(sampled[0], -sampled[1], 0.0), worsening(bounds, rule)
    claimed = _with_bias(sampled, change, band, rule, alpha)
    is_beyond = max(claimed[0], -claimed[1]) > band
    has_moved = rule.moved(pairs[0].before, pairs[0].after) if rule.exact else is_beyond
    is_within = rule.exact or (-band <= low and high <= band)
    verdict: Verdict = "inconclusive"
    if has_moved:
        verdict = rule.kind(rose=change > 0)
    elif is_within or (rule.patience is not None and worst <= band):
        verdict = "same"
    is_settled = (
        has_moved or is_within or (verdict == "same" and len(pairs) >= (rule.patience or 0))
    )
    if verdict in ("same", "improvement") and len(pairs) < rule.least_pairs:
        verdict, is_settled, least = "inconclusive", False, 0.0
    if doubt := next((pair.doubt for pair in pairs if pair.doubt), ""):
        worst = math.inf
        if verdict != "regression":
            verdict, least = "inconclusive", 0.0
    return Judgement(verdict, is_settled, change, bounds, least, worst, band, base, doubt)


def worsening(bounds: Interval, rule: Rule) -> float:
    low, high = bounds
    return {"lower": high, "higher": -low, "neither": max(high, -low)}[rule.better]


def is_relative(pairs: Sequence[Pair]) -> bool:
    """Whether changes are log ratios. Values that reach zero have only differences."""
    return all(pair.before > 0 and pair.after > 0 for pair in pairs)


def change_of(pair: Pair, *, relative: bool) -> float:
    if not relative:
        return pair.after - pair.before
    tiny = math.ulp(0.0)
    return math.log(max(pair.after, tiny)) - math.log(max(pair.before, tiny))


def _interval(changes: list[float], band: float, rule: Rule, alpha: float) -> Interval:
    if rule.exact or (rule.counted and _counts_agree(changes, band)):
        return min(changes), max(changes)
    # One unlucky process must not hide a change. It does stand in the way of `same`.
    return (effect_interval if abs(fmean(changes)) > band else mean_interval)(changes, alpha)


def _with_bias(sampled: Interval, mean: float, band: float, rule: Rule, alpha: float) -> Interval:
    """No number of pairs averages away a bias that all of them share."""
    if not rule.bias:
        return sampled
    lasting = NormalDist().inv_cdf(1 - alpha / 2) * rule.bias * band / math.log1p(rule.threshold)
    low, high = sampled
    return mean - math.hypot(mean - low, lasting), mean + math.hypot(high - mean, lasting)


def _counts_agree(changes: list[float], band: float) -> bool:
    if len(changes) < _AGREEING_COUNTS:
        return all(abs(each) < band / 3 for each in changes)
    return max(changes) - min(changes) < max(band, abs(fmean(changes))) / 2
