"""Time budgets, as people type them."""

import math
import re
import time
from dataclasses import dataclass

from perfkit.errors import PerfkitError

_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600}
_PART = r"(\d{1,9}(?:\.\d{1,9})?)\s*(h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?|$)\s*"


def parse_budget(budget: str | float) -> float:
    """Seconds, from a number of them or from text such as `90s`, `5m` or `1h30m`."""
    seconds = _parse_text(budget.strip().lower()) if isinstance(budget, str) else budget
    if not 0 < seconds < math.inf:
        raise PerfkitError(f"{budget!r} is no time budget; write it as 90s, 5m or 1h30m")
    return seconds


def _parse_text(text: str) -> float:
    parts = re.findall(_PART, text) if re.fullmatch(f"(?:{_PART})+", text) else []
    if len(parts) > 1 and not parts[-1][1]:
        return math.nan  # "1h30" could mean minutes or seconds
    return sum(float(amount) * _UNIT_SECONDS[unit[:1] or "s"] for amount, unit in parts)


@dataclass(frozen=True)
class Deadline:
    end: float

    @staticmethod
    def after(seconds: float) -> "Deadline":
        return Deadline(time.monotonic() + seconds)

    @property
    def remaining(self) -> float:
        return self.end - time.monotonic()

    @property
    def passed(self) -> bool:
        return self.remaining <= 0

    def share(self, fraction: float) -> "Deadline":
        """An earlier deadline, which leaves the rest of the time to other work."""
        return Deadline.after(self.remaining * fraction)
