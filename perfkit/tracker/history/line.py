"""A branch's commits in one row, so that a range of them is a pair of numbers."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

Graph = Mapping[str, Sequence[str]]
"""Each commit's parents."""


class Span(NamedTuple):
    """The commits of a line after rank `low`, up to rank `high`."""

    low: int
    high: int


class Line:
    """A merged branch lies just before its merge. A commit's place in the row is its rank."""

    def __init__(self, graph: Graph, stops: Iterable[str]) -> None:
        """`stops` are the measured commits and then the tip: each holds all that lies before it."""
        self._graph = graph
        self.order: list[str] = []
        self.rank: dict[str, int] = {}
        self._first: dict[str, int] = {}
        """The rank of the oldest commit that each brings, which is its own unless it merges."""
        self._trunk: set[str] = set()
        for stop in stops:
            self._add(stop)
            while stop and stop not in self._trunk:
                self._trunk.add(stop)
                stop = self.parent(stop)

    @staticmethod
    def of(commits: Sequence[str]) -> "Line":
        """The line of commits of which only the order is known."""
        return Line({new: [old] for old, new in pairwise(commits)}, commits)

    def parent(self, commit: str) -> str:
        return next(iter(self._graph.get(commit, ())), "")

    def own(self, commit: str) -> Span:
        """What a commit adds to its first parent."""
        return Span(self._first[commit] - 1, self.rank[commit])

    def span(self, good: str, bad: str) -> Span | None:
        """What `bad` adds to `good`; None unless those commits lie side by side on this line."""
        if not self.rank.get(good, len(self.order)) < self.rank.get(bad, -1):
            return None
        if self.parent(bad) == good:
            return self.own(bad)
        if good in self._trunk and bad in self._trunk:
            return Span(self.rank[good], self.rank[bad])
        low, parent = self.own(bad).low, self.parent(bad)
        while parent != good and self.rank.get(parent) == low:
            low, parent = self.own(parent).low, self.parent(parent)
        return Span(low, self.rank[bad]) if parent == good else None

    def ends(self, span: Span) -> tuple[str, str]:
        """The commits on either side of a span. In a merged branch, the older may be its fork."""
        good, bad = self.order[max(span.low, 0)], self.order[span.high]
        return good if bad in self._trunk else self.parent(self.order[span.low + 1]) or good, bad

    def pieces(self, span: Span) -> Iterator[tuple[str, str]]:
        """Cut a span into ranges whose ends can be paired, newest first.

        A merge that brings commits from outside the span belongs to none.
        """
        low, high = span
        while high > low:
            bad = good = self.order[high]
            if bad in self._trunk and self.order[low] in self._trunk:
                yield self.order[low], bad
                return
            while self.rank[good] == high and self._lies_after(good, low):
                high, good = self.own(good).low, self.parent(good)
            if good == bad:
                high -= 1
            else:
                yield good, bad

    def _lies_after(self, commit: str, low: int) -> bool:
        parents, first = self._graph.get(commit, ()), self._first[commit]
        catches_up = commit not in self._trunk and any(self.rank[at] < first for at in parents[1:])
        return bool(parents) and first > low and not catches_up

    def _add(self, tip: str) -> None:
        """Rank a commit's ancestors, first parents first. A history is too deep for recursion."""
        waiting = [tip]
        while waiting:
            commit = waiting[-1]
            parents = self._graph.get(commit, ())
            if not parents or parents[0] in self.rank:
                self._first.setdefault(commit, len(self.order))
            if unranked := next((at for at in parents if at not in self.rank), None):
                waiting.append(unranked)
            elif waiting.pop() not in self.rank:
                self.rank[commit] = len(self.order)
                self.order.append(commit)
