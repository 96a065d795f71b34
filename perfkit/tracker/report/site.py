"""The report's files by path. `perfkit report` writes them all; the service makes one at a time."""

import json
import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from perfkit.plotting import render
from perfkit.tracker.alerts.review import Review
from perfkit.tracker.formatting import printable
from perfkit.tracker.history.source import Source
from perfkit.tracker.report.chart_data import benchmark_data
from perfkit.tracker.report.commits import commit_key
from perfkit.tracker.report.contents import ReportData
from perfkit.tracker.report.directory import OUTDATED, read_manifest, replace_report
from perfkit.tracker.report.links import IncidentLink, successor
from perfkit.tracker.report.summary import summary
from perfkit.tracker.report.table_data import table_entries
from perfkit.tracker.report.templating import templates
from perfkit.tracker.storage.store import Store

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Maker = Callable[[], bytes]


def write_report(source: Source, review: Review, store: Store, out: Path) -> Path:
    """Write the whole site into `out`, and return the path of its front page."""
    contents = ReportData(source, review, store, read_manifest(out))
    files = ((path, make()) for path, make in ReportFiles(contents).files.items())
    return replace_report(out, files, contents.manifest)


class ReportFiles:
    def __init__(self, contents: ReportData, *, live: bool = False) -> None:
        self.contents = contents
        self._live = live
        # A browser may keep a static report's files, and must not mix those of two builds.
        self._build = "" if live else f"{time.time_ns():x}"
        self._navigation = {"index.html": "Overview", "incidents.html": "Incidents"}
        self._navigation.update({page.path: page.title for page in contents.extra_pages})
        self._navigation["runs.html"] = "Runs"
        self._figures: dict[str, Callable[[], Figure]] = (
            {"history": self._history_figure} if contents.history.series else {}
        )
        for page in contents.extra_pages:
            self._figures.update(page.figures)
        self.files: dict[str, Maker] = {**_assets(), **dict(self._files())}

    def _files(self) -> Iterator[tuple[str, Maker]]:
        contents = self.contents
        values = {page.path: page.values for page in contents.extra_pages}
        for path in (*self._navigation, "series.html"):
            yield path, partial(self._page, path, path, **values.get(path, {}))
        for view in contents.incidents.values():
            yield view.path, partial(self._page, "incident.html", view.path, view=view)
        for name in contents.links.keys() - contents.incidents.keys():
            path = f"incidents/{name}.html"
            yield path, partial(self.moved_page, path, contents.links[name])
        yield OUTDATED, partial(self._script, "outdated", [])
        yield "data/moved.js", lambda: self._script("moved", contents.catalog.moved)
        yield "data/catalog.js", self._table
        yield "data/commits.js", self._commits
        for file in contents.catalog.files:
            yield f"data/{file}.js", partial(self._benchmark, file)
        yield "summary.md", lambda: _encoded(summary(contents))
        for name, draw in self._figures.items():
            for kind in ("svg", "png"):
                yield f"figures/{name}.{kind}", partial(render, draw, kind)

    def moved_page(self, path: str, link: IncidentLink | None = None) -> bytes:
        """The page that stands in for an incident that is gone, or for any that is unknown."""
        review = self.contents.review
        return self._page(
            "moved.html",
            path,
            link=link,
            successor=link and self.contents.pages.get(successor(review, link) or ""),
            series=link and review.history.find_series(link.series),
        )

    def _page(self, template: str, path: str, **values: object) -> bytes:
        page = templates().get_template(template)
        return _encoded(
            page.render(
                report=self.contents,
                live=self._live,
                build=self._build,
                navigation=self._navigation,
                figures=self._figures,
                path=path,
                root="../" * path.count("/"),
                now=time.time(),
                **values,
            )
        )

    def _history_figure(self) -> "Figure":
        # matplotlib is slow to import, so only drawing imports it.
        from perfkit.tracker.report import panels

        return panels.history(self.contents)

    def _table(self) -> bytes:
        return self._script("catalog", table_entries(self.contents.review, self.contents.catalog))

    def _commits(self) -> bytes:
        contents = self.contents
        culprits = (each.culprit for each in contents.review.alerts if each.culprit)
        shown = map(
            contents.commits.__getitem__, dict.fromkeys([*contents.history.position_of, *culprits])
        )
        return self._script(
            "commits", [{"key": commit_key(each.hash), **vars(each)} for each in shown]
        )

    def _benchmark(self, file: str) -> bytes:
        contents = self.contents
        return self._script(
            file, benchmark_data(file, contents.review, contents.catalog, contents.marks)
        )

    def _script(self, name: str, data: object) -> bytes:
        text = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
        return f'perfkitData["{name}"]={text};\nperfkitData.build="{self._build}";\n'.encode()


@cache
def _assets() -> dict[str, Maker]:
    here = Path(__file__).parent
    paths = (path for path in (here / "assets").rglob("*") if path.is_file())
    return {path.relative_to(here).as_posix(): path.read_bytes for path in paths}


def _encoded(text: str) -> bytes:
    return printable(text).encode(errors="replace")
