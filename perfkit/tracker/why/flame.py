"""The differential flame graph, as a bounded tree and as a file for speedscope."""

import heapq
import json
from collections import defaultdict

from perfkit.tracker.storage.records import FlameNode, Frame, Profile
from perfkit.tracker.why.attribution import Attribution
from perfkit.tracker.why.costs import Stack

MOST_NODES = 300
_MOST_DEPTH = 60
_LEAST_SHARE = 0.001


def flame_graph(found: Attribution, benchmark: str) -> list[FlameNode]:
    """Keep the widest frames. The cost of the others stays with their callers."""
    groups = found.calibrated.grouped(
        lambda stack: (stack[:depth] for depth in range(min(len(stack), _MOST_DEPTH) + 1))
    )
    means = {stack: values.mean(axis=0) for stack, values in groups.items()}
    if not means:
        return []
    least = _LEAST_SHARE * means[()].max()
    # A caller is at least as wide as its callee and wins a tie, so the kept frames form a tree.
    kept = heapq.nlargest(MOST_NODES, means, key=lambda stack: (means[stack].max(), -len(stack)))

    def node(stack: Stack) -> FlameNode:
        before, after = (float(f"{each:.4g}") for each in means[stack])
        if not stack:
            return FlameNode(0, benchmark[:200], "", before, after, False)
        frame = stack[-1]
        is_edited = found.edits.is_edited(frame)
        return FlameNode(len(stack), frame.function, _place(frame), before, after, is_edited)

    return [node(stack) for stack in sorted(kept) if means[stack].max() >= least]


def _place(frame: Frame) -> str:
    return f"{frame.file}:{frame.line}" if frame.line else frame.file


def speedscope(profile: Profile, labels: tuple[str, str]) -> str:
    """Write each side as one of speedscope's sampled profiles."""
    frames: dict[tuple[str, str], int] = {}
    own: dict[tuple[int, ...], list[float]] = defaultdict(lambda: [0.0, 0.0])
    stack: tuple[int, ...] = ()
    for node in profile.flame:
        stack = (*stack[: node.depth], frames.setdefault((node.function, node.place), len(frames)))
        for side, cost in enumerate((node.before, node.after)):
            own[stack][side] += cost
            own[stack[:-1]][side] -= cost

    def side_profile(side: int) -> dict[str, object]:
        weights = {stack: costs[side] for stack, costs in own.items() if costs[side] > 0}
        return {
            "type": "sampled",
            "name": f"{('before', 'after')[side]}: {labels[side]}",
            "unit": profile.unit,
            "startValue": 0,
            "endValue": sum(weights.values()),
            "samples": list(weights),
            "weights": list(weights.values()),
        }

    def frame(name: str, place: str) -> dict[str, object]:
        file, _, line = place.rpartition(":")
        if line.isdecimal():
            return {"name": name, "file": file, "line": int(line)}
        return {"name": name} | ({"file": place} if place else {})

    return json.dumps(
        {
            "$schema": "https://www.speedscope.app/file-format-schema.json",
            "exporter": "perfkit",
            "name": profile.flame[0].function,
            "activeProfileIndex": 1,
            "shared": {"frames": [frame(*each) for each in frames]},
            "profiles": [side_profile(0), side_profile(1)],
        }
    )
