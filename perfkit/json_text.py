"""Parses JSON that people may have edited."""

import json
from collections import Counter
from typing import Any


def parse_json(content: bytes) -> Any:
    """A repeated key raises ValueError. Plain JSON lets the last one win, after a bad merge say."""
    return json.loads(content, object_pairs_hook=_without_repeats)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        owner = f"the object named {members['name']!r:.60}" if "name" in members else "an object"
        raise ValueError(f"{owner} has the key {key!r} twice")
    return members
