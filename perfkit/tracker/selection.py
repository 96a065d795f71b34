"""Selecting benchmarks by name, as `--bench` does in every command."""

import re
from dataclasses import dataclass

from perfkit.errors import PerfkitError


@dataclass(frozen=True)
class Selection:
    """A regular expression that is searched in a name, or a whole name pasted with its brackets."""

    pattern: str | None = None

    def __post_init__(self) -> None:
        if (problem := self._problem()) and not re.fullmatch(r"[\w.]+\(.*\)", self.pattern or ""):
            raise PerfkitError(
                f"--bench {self.pattern!r} is not a regular expression: {problem}; "
                "put a backslash before a bracket that is part of the name"
            )

    @staticmethod
    def exactly(*names: str) -> "Selection":
        return Selection(f"^(?:{'|'.join(map(re.escape, names))})$")

    def matches(self, name: str) -> bool:
        if self.pattern is None or self.pattern == name:
            return True
        return not self._problem() and re.search(self.pattern, name) is not None

    def _problem(self) -> str | None:
        try:
            re.compile(self.pattern or "")
        except (re.error, OverflowError, RecursionError) as error:
            return str(error)
        return None
