import re
import shlex
import subprocess
import sys
import tarfile
import time
from html import unescape
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from PIL import Image

import perfkit
from perfkit.tracker.git import Commit
from perfkit.tracker.history.series import History
from perfkit.tracker.history.timeline import Timeline
from perfkit.tracker.project import load_project
from perfkit.tracker.report.commits import CommitLookup
from perfkit.tracker.storage.tables import NIGHTS, Night
from tests.support.commands import perfkit_json, refusal
from tests.support.evidence import Tracked
from tests.support.outside_data import outside_data
from tests.support.results import Results, noisy
from tests.support.tracked_project import AWKWARD, CULPRIT, ERROR


def test_an_empty_history_gives_a_page_that_says_what_to_run(tmp_path):
    (tmp_path / "asv.conf.json").write_text('{"repo": "."}')
    index = tmp_path / "reports/index.html"
    assert perfkit_json("report", cwd=tmp_path)["index"] == str(index)
    assert "perfkit nightly" in index.read_text()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["asv.conf.json", "reports"]


def test_a_missing_results_directory_is_refused(tmp_path):
    assert "is not a directory" in refusal("report", "--results", tmp_path / "none")


def test_awkward_names_reach_no_file_name_and_stay_text_in_figures(tmp_path, monkeypatch):
    results = Results(tmp_path / "results")
    results.extend({AWKWARD: noisy((1, 10), (2, 10)), "漢\x1b$x^$": [0.0] * 20})
    monkeypatch.chdir(tmp_path)
    out = perfkit.report(results=results.path).index.parent

    assert out == tmp_path / "reports"
    assert all(re.fullmatch(r"[\w.-]+", path.name, re.ASCII) for path in out.rglob("*"))
    assert not (out / "variants.html").exists()
    texts = "".join(ElementTree.parse(out / "figures/history.svg").getroot().itertext())
    assert "<img src=x" in texts and "$x^$" in texts


def test_extreme_values_and_a_single_point_are_drawn(tmp_path):
    series = {"a": [1.7e308, -1.7e308, 5e-324], "b": [5e-324] * 3, "c": [None, None, -3.0]}
    results = Results(tmp_path / "results").extend(series)
    index = perfkit.report(results=results.path, out=tmp_path / "out").index
    assert "3 series over 3 commits" in index.read_text()


def test_the_summary_keeps_a_commit_message_as_text(index):
    page = (
        MarkdownIt("commonmark").enable("table").render((index.parent / "summary.md").read_text())
    )
    cells = re.findall(r"<td.*?>(.*?)</td>", page)
    assert len(cells) == 5
    assert "<" not in cells[2]
    assert unescape(cells[2]).endswith(AWKWARD.replace("@", "@\u200b"))
    assert (index.parent / re.search(r'href="(.*?)"', cells[0])[1]).exists()


@pytest.mark.parametrize("name", ["history", "variants"])
def test_each_figure_comes_as_svg_and_png(index, name):
    assert "bf16" in (index.parent / f"figures/{name}.svg").read_text()
    assert Image.open(index.parent / f"figures/{name}.png").width == 960


def test_the_reproducing_command_selects_the_benchmark_and_the_culprit(index, project):
    [page] = (index.parent / "incidents").iterdir()
    command = unescape(re.search(r"<pre>(perfkit compare.*?)</pre>", page.read_text())[1])
    _, _, base, head, _, pattern = shlex.split(command)
    assert (base, head) == (f"{head}~1", project.commits[CULPRIT][:8])
    selected = set(perfkit.history(config=project.config, bench=pattern).benchmark)
    assert selected == {f"{ERROR}('net', 'bf16')"}


@pytest.mark.parametrize(
    ("prefix", "url"),
    [
        ("https://example.org/c/", "https://example.org/c/a%2Fb"),
        ("javascript:alert(1)//", None),
        ("#", None),
    ],
)
def test_only_a_web_address_links_to_a_commit(tmp_path, prefix, url):
    (tmp_path / "asv.conf.json").write_text(f'{{"repo": ".", "show_commit_url": "{prefix}"}}')
    book = CommitLookup(
        History(Timeline([Commit("a/b")]), []), load_project(tmp_path / "asv.conf.json")
    )
    assert book["a/b"].url == url


def test_only_drawing_imports_matplotlib():
    program = "import sys, perfkit.web.app; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_every_link_in_the_report_of_a_real_history_resolves(tmp_path):
    with tarfile.open(outside_data("asv-results/pybamm.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    out = perfkit.report(results=tmp_path / "pybamm/results", out=tmp_path / "out").index.parent
    pages = list(out.rglob("*.html"))
    assert len(pages) > 5
    for page in pages:
        for target in set(re.findall(r'(?:href|src)="([^"#?]+)', page.read_text())):
            assert (page.parent / target).is_file(), (page, target)


def test_control_characters_in_a_commit_message_reach_no_page(tmp_path):
    tracked = Tracked(tmp_path)
    tracked.rewrite(0, label="\x1b[31mRed \u202e")
    out = perfkit.report(config=tracked.measure(noisy((1, 10), (2, 10))).config).index.parent
    for path in (out / "summary.md", out / "index.html", *out.glob("incidents/*")):
        assert "31mRed" in path.read_text() and not re.search("[\x1b\u202e]", path.read_text())


def test_the_runs_page_and_the_command_name_what_the_budget_did_not_reach(tmp_path):
    tracked, now = Tracked(tmp_path).measure(noisy((1, 10))), time.time()
    with tracked.results.store() as store:
        store.put(NIGHTS, Night(machine="box", started_at=now, ended_at=now, unreached=["time_x"]))
    out = perfkit.report(config=tracked.config).index.parent
    [notice] = perfkit.alerts(config=tracked.config).health
    assert "1 benchmark not reached" in (out / "runs.html").read_text()
    assert notice.headline in (out / "summary.md").read_text() and "time_x" in notice.advice


@pytest.mark.parametrize("points", [1, 5])
def test_a_suspicion_that_rests_on_one_value_says_so(tmp_path, points):
    tracked = Tracked(tmp_path).measure(noisy((1, 20), (3, points)))
    summary = perfkit.report(config=tracked.config).index.with_name("summary.md").read_text()
    assert "1 open regression" in summary
    assert ("Only the newest value shows it" in summary) == (points == 1)
