"""Says which branch each measured commit belongs to, since a series holds only its own."""

from collections.abc import Collection, Mapping

from perfkit.tracker.history.line import Graph, Line

MAIN = ""
RELEASES = "releases"


def assign_branches(
    graph: Graph, measured: Collection[str], tips: Mapping[str, str], tagged: Collection[str]
) -> dict[str, str]:
    """Give each commit to the first of the branches that holds it; `tips` begins with `MAIN`.

    Along a series, each commit must hold the one before it. One from a merged branch may not, and
    its value would then seem to undo all that it lacks. Such a commit gets no branch, unless it
    is tagged: releases that were made aside are a series of their own.
    """
    branch_of: dict[str, str] = {}
    held: set[str] = set()
    for name, tip in tips.items():
        if held.issuperset(measured):
            break
        newest: dict[str, int] = {}
        """How many of the branch's measured commits each commit holds."""
        kept = 0
        for commit in Line(graph, [tip]).order:
            newest[commit] = max((newest[parent] for parent in graph[commit]), default=0)
            if commit in measured and commit not in held and newest[commit] == kept:
                branch_of[commit] = name
                newest[commit] = kept = kept + 1
        held.update(newest)
    return {commit: RELEASES for commit in measured if commit in tagged} | branch_of
