"""What each slowdown of a series still costs at its newest commit.

The changes are taken in order. A slowdown opens a debt, and a speed-up pays debts. What is too
small for a debt of its own is kept as loose change, which becomes one once it adds up. So no
slowdown leaves the books.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import IntEnum

from perfkit.tracker.history.line import Span


class Affinity(IntEnum):
    """How a speed-up's commits relate to a debt's."""

    UNRELATED = 0
    UNKNOWN = 1
    TOUCHES = 2
    REVERTS = 3


@dataclass(eq=False)
class Move:
    """A change of a series, as a log ratio or a difference. A larger size is worse."""

    span: Span
    size: float
    error: float
    threshold: float
    is_sure: bool = True
    """False if only recorded values show it, and a paired run is yet to say."""


@dataclass(eq=False)
class Debt:
    move: Move
    left: float
    level: float
    """The series' level before it, from that of its first commit."""
    payments: list[Move] = field(default_factory=list)
    is_paid: bool = False


def account(
    moves: Iterable[Move],
    affinity: Callable[[Move, Move], Affinity] = lambda debt, payment: Affinity.UNKNOWN,
    *,
    is_relative: bool = True,
) -> list[Debt]:
    """Give every debt, oldest first. One whose move is none of `moves` is creep."""
    books = _Books(affinity, is_relative)
    for move in moves:
        if move.size > move.threshold:
            books.open(move)
        elif move.size < -min(move.threshold, move.error):
            books.pay(move)
        else:
            books.keep(move, move.size, move.error)
        books.level += move.size
    return books.debts


def account_departures(moves: Iterable[Move]) -> list[Debt]:
    """Where neither direction is better, only a return pays: it ends every departure since."""
    debts: list[Debt] = []
    unpaid: list[Debt] = []
    level = 0.0
    for move in moves:
        before, level = level, level + move.size
        left = [abs(level - debt.level) <= _tolerance(debt, move) for debt in unpaid]
        if any(left):
            for debt in unpaid[left.index(True) :]:
                debt.left, debt.is_paid, debt.payments = 0.0, True, [move]
            del unpaid[left.index(True) :]
        elif abs(move.size) > move.threshold:
            debts.append(Debt(move, move.size, before))
            unpaid.append(debts[-1])
    return debts


def _tolerance(debt: Debt, payment: Move) -> float:
    """How little counts as nothing left. Rough sizes get some slack, until more pairs are taken."""
    slack = min(math.hypot(debt.move.error, payment.error) / 3, 2 * debt.move.threshold)
    return max(debt.move.threshold, min(max(payment.threshold, slack), abs(debt.move.size) / 2))


class _Books:
    def __init__(self, affinity: Callable[[Move, Move], Affinity], is_relative: bool) -> None:
        self._affinity = affinity
        self._is_relative = is_relative
        self._unpaid: list[Debt] = []
        self._loose: Move | None = None
        self.debts: list[Debt] = []
        self.level = 0.0

    def open(self, move: Move) -> None:
        self.debts.append(Debt(move, move.size, self.level))
        self._unpaid.append(self.debts[-1])

    def keep(self, move: Move, size: float, error: float) -> None:
        """Add to the loose change. A speed-up may cancel it, and earns no credit beyond that."""
        low = move.span.low
        if old := self._loose:
            low, size, error = old.span.low, old.size + size, math.hypot(old.error, error)
        loose = Move(Span(low, move.span.high), size, error, move.threshold, move.is_sure)
        self._loose = loose if size > 0 else None
        if size > max(move.threshold, error):
            self.open(loose)
            self._loose = None

    def pay(self, payment: Move) -> None:
        """Pay the debt that it reverts, else one whose files it touches, else the nearest."""
        gain, noise = -payment.size, 0.0
        able = [debt for debt in self._unpaid if payment.is_sure or not debt.move.is_sure]
        ties = {at: self._affinity(at.move, payment) for at in able} if len(able) > 1 else {}
        # What the first debt leaves over pays others, unless it is only noise.
        while able and gain > noise:
            debt = min(reversed(able), key=lambda at: self._claim(at, ties.get(at), gain))
            able.remove(debt)
            gain -= self._settle(debt, payment, gain, ties.get(debt))
            noise = math.hypot(noise or payment.error, debt.move.error)
        if gain > noise:
            self.keep(payment, -gain, 0.0)

    def _claim(self, debt: Debt, tie: Affinity | None, gain: float) -> tuple[int, float]:
        distance = min(abs(gain - size) for size in (debt.left, self._in_units(debt, tie)))
        return -max(tie or 0, Affinity.UNKNOWN), round(distance, 9)

    def _in_units(self, debt: Debt, tie: Affinity | None) -> float:
        """The gain of taking off the debt's seconds, which is a smaller ratio after later debts."""
        if not (self._is_relative and tie) or debt is self._unpaid[-1]:
            return debt.left
        cost = math.exp(min(debt.level + debt.left - self.level, 0)) * -math.expm1(-debt.left)
        return min(-math.log1p(-cost), debt.left) if cost < 1 else debt.left

    def _settle(self, debt: Debt, payment: Move, gain: float, tie: Affinity | None) -> float:
        """Return how much of the gain the debt took."""
        paid, tolerance = min(gain, debt.left), _tolerance(debt, payment)
        miss = self._in_units(debt, tie) - gain
        noise = math.hypot(debt.move.error, payment.error)
        is_undone = (miss if tie == Affinity.REVERTS else abs(miss)) <= max(noise, tolerance) / 3
        debt.payments.append(payment)
        debt.left -= paid
        later = self._unpaid[self._unpaid.index(debt) + 1 :]
        if debt.left > tolerance and is_undone and later:
            # The later debts were ratios of a slower level, and weigh more on the one that is left.
            growth = 1 + debt.left / sum(each.left for each in later)
            for each in later:
                each.left *= growth
            debt.left = 0.0
        if debt.left <= tolerance:
            debt.is_paid = True
            self._unpaid.remove(debt)
            self.keep(payment, debt.left, noise)
        return paid
