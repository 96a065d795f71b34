"""The lab's side of the tracker's extension interface."""

from collections.abc import Iterator, Sequence
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

from perfkit.cpu import this_cpu
from perfkit.lab.tracking import text
from perfkit.lab.tracking.description import Description
from perfkit.lab.tracking.graph_difference import GraphDifference, graph_difference
from perfkit.lab.tracking.kernels import kernel_changes, kernel_clauses
from perfkit.lab.tracking.tradeoffs import Tradeoff, tradeoffs
from perfkit.lab.tracking.variants import variant_groups
from perfkit.tracker.alerts.review import Review
from perfkit.tracker.extension import Extension, ExtraPage, TextTable
from perfkit.tracker.history.series import Series
from perfkit.tracker.measuring.tasks import Pair
from perfkit.tracker.storage.records import Details, KernelChange
from perfkit.tracker.storage.tables import CommitRun, GroupTiming

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class LabExtension(Extension):
    template_folders = (Path(__file__).parent / "templates",)
    details_template = "graph_difference.html"
    probe = Path(__file__).parent / "kernel_probe.py"

    def groups(self, series: Sequence[Series]) -> list[list[Series]]:
        return variant_groups(series)

    def pages(
        self, review: Review, runs: Sequence[CommitRun], timings: Sequence[GroupTiming]
    ) -> list[ExtraPage]:
        if not (found := tradeoffs(review, runs, timings)):
            return []
        drawable = [each for each in found if each.points]
        figures = {"variants": partial(_draw, drawable)} if drawable else {}
        return [ExtraPage("variants.html", "Variants", {"tradeoffs": found}, figures)]

    def explain(self, before: object, after: object, seconds: Pair | None = None) -> Details:
        old, new = map(Description.model_validate, (before, after))
        return Details.model_validate(graph_difference(old, new, seconds).model_dump())

    def kernels(
        self, before: Sequence[Any], after: Sequence[Any], seconds: Pair
    ) -> tuple[list[KernelChange], list[str]]:
        changes = kernel_changes(before, after, seconds)
        return changes, kernel_clauses(changes)

    def findings(self, details: Details, *, is_regression: bool) -> list[str]:
        return text.findings(_typed(details), is_regression=is_regression)

    def detail_lines(self, details: Details) -> list[str]:
        return list(text.difference_lines(_typed(details)))

    def night_tables(
        self, review: Review, timings: Sequence[GroupTiming], machine: str
    ) -> list[TextTable]:
        return text.variant_tables(tradeoffs(review, [], timings), machine)

    def problems(self, benchmark_dir: Path) -> Iterator[tuple[str, str]]:
        if not any(b"perfkit.bench" in file.read_bytes() for file in benchmark_dir.rglob("*.py")):
            return
        if not (cpu := this_cpu()).has_fast_bf16:
            how = "slower to multiply than fp32" if cpu.bf16_path == "native" else cpu.bf16_path
            yield (
                f"bf16 is {how} on this CPU, and not expected to be faster",
                "errors and counters still hold; for bf16 speed use a CPU with AMX, or AMD's Zen 4",
            )
        if any((each.name or "").startswith("nvidia-cudnn") for each in metadata.distributions()):
            yield (
                "torch is a CUDA build, which starts more slowly and is not needed",
                "install PyTorch's CPU build, as the README shows",
            )


def _typed(details: Details) -> GraphDifference:
    return GraphDifference.model_validate(details.model_dump())


def _draw(drawable: list[Tradeoff]) -> "Figure":
    from perfkit.lab.tracking.figure import variants_figure

    return variants_figure(drawable)


EXTENSION = LabExtension()
