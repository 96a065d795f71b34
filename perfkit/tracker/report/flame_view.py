"""A profile as the pages show it."""

from dataclasses import dataclass

from perfkit.tracker.formatting import format_ratio, format_value
from perfkit.tracker.report.commits import PatchLine, patch_line
from perfkit.tracker.storage.records import FlameNode, Profile


@dataclass(frozen=True)
class FlameView:
    profile: Profile

    @property
    def hunk(self) -> list[PatchLine]:
        return [patch_line(line) for line in self.profile.hunk]

    @property
    def nodes(self) -> list[dict[str, object]]:
        """The frames for flame.js, each with its costs in words."""
        return [node._asdict() | {"costs": self._costs(node)} for node in self.profile.flame]

    def _costs(self, node: FlameNode) -> str:
        before, after = (format_value(at, self.profile.unit) for at in (node.before, node.after))
        if not (node.before and node.after):
            return f"{after}, only after" if node.after else f"{before}, only before"
        return f"{before} → {after} ({format_ratio(node.after / node.before)})"
