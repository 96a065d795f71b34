"""What another package adds to the tracker: pages, explanations, kernels, a table and advice.

The tracker works without an extension. It loads perfkit's lab by name, if that is installed.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from perfkit.tracker.alerts.review import Review
    from perfkit.tracker.history.series import Series
    from perfkit.tracker.measuring.tasks import Pair
    from perfkit.tracker.storage.records import Details, KernelChange
    from perfkit.tracker.storage.tables import CommitRun, GroupTiming

_PROVIDER = "perfkit.lab.tracking.extension"


@dataclass(frozen=True)
class ExtraPage:
    """A page of the report. Its template has the name of its path, and gets `values` too."""

    path: str
    title: str
    values: Mapping[str, Any]
    figures: Mapping[str, Callable[[], "Figure"]] = field(default_factory=dict)


@dataclass(frozen=True)
class TextTable:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    numeric: Sequence[str]
    """The columns to align right."""


class Extension:
    """The hooks, each with a default that adds nothing."""

    template_folders: Sequence[Path] = ()
    details_template: str | None = None
    """An incident's extra section. It is included with `details` set to what `explain` gave."""
    probe: Path | None = None
    """A script whose class `Probe` watches engines in the benchmark's own Python.

    It is made before the benchmark's imports. `start()` and `stop()` enclose one call, and the
    latter says whether an engine ran. `report()` gives a list for each call, of what ran in it.
    `read(output)` gives one such list from a command's output.
    """

    def groups(self, series: "Sequence[Series]") -> "list[list[Series]]":
        """Choose what a nightly times in alternation. A group is of one benchmark function."""
        return []

    def pages(
        self, review: "Review", runs: "Sequence[CommitRun]", timings: "Sequence[GroupTiming]"
    ) -> list[ExtraPage]:
        return []

    def explain(
        self, before: object, after: object, seconds: "Pair | None" = None
    ) -> "Details | None":
        """Compare two results of `describe_benchmark`. Bad data raises a `ValidationError`.

        `seconds` are the benchmark's own times, where it is timed.
        """
        return None

    def kernels(
        self, before: Sequence[Any], after: Sequence[Any], seconds: "Pair"
    ) -> "tuple[list[KernelChange], list[str]]":
        """Compare what the probe saw in each call. Give the changes, and clauses that tell them."""
        return [], []

    def findings(self, details: "Details", *, is_regression: bool) -> list[str]:
        """The main points of an explanation, as clauses for a one-line summary."""
        return []

    def detail_lines(self, details: "Details") -> list[str]:
        """An explanation for the terminal."""
        return []

    def night_tables(
        self, review: "Review", timings: "Sequence[GroupTiming]", machine: str
    ) -> list[TextTable]:
        return []

    def problems(self, benchmark_dir: Path) -> Iterable[tuple[str, str]]:
        """What `doctor` should add about a project's suite, each problem with its remedy."""
        return []


@cache
def extension() -> Extension:
    try:
        return cast(Extension, import_module(_PROVIDER).EXTENSION)
    except ModuleNotFoundError as error:
        if not _PROVIDER.startswith(f"{error.name}."):
            raise
        return Extension()
