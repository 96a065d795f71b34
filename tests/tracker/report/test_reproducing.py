"""The commands under "Reproduce it" run as they stand, and their results reach the page."""

import re
import shlex
from html import unescape

import pytest

from tests.support.commands import perfkit, perfkit_json
from tests.support.projects import Project, counting
from tests.support.wheels import Index, built_project, download_tools, requiring

pytestmark = pytest.mark.slow


def open_page(root):
    """The page of the one open incident, after running each of its commands that measures."""
    [incident] = perfkit_json("alerts", cwd=root)["incidents"]
    index = perfkit_json("report", cwd=root)["index"]
    path = root / index.replace("index.html", f"incidents/{incident['id']}.html")
    lines = re.findall(r"<pre>perfkit ((?:compare|bisect) .*?)</pre>", path.read_text())
    assert lines
    for line in lines:
        done = perfkit(*shlex.split(unescape(line)), cwd=root)
        assert done.returncode == 1, line + done.stdout + done.stderr
    return path.read_text()


def test_on_a_project_that_is_not_built(tmp_path):
    project = Project(tmp_path)
    commits = [project.commit(counting(n), f"Count to {n}") for n in (1, 1, 5, 5)]
    perfkit("nightly", f"{commits[0]}^!", "--no-build", cwd=tmp_path)
    [first] = project.results.glob("*/*-source-tree*.json")
    # Only the ends are in the history, and nothing has been bisected.
    text = first.read_text().replace(commits[0], commits[3]).replace("[[1.0]", "[[5.0]")
    first.with_name(first.name.replace(commits[0][:8], commits[3][:8])).write_text(text)
    assert "Count to 5</h1>" in open_page(tmp_path)


def test_on_a_command_without_a_configuration(tmp_path):
    project = Project(tmp_path)
    project.config.unlink()
    for count in (1, 1, 5):
        project.commit({"count": f"{count}\n"}, f"Count to {count}")
    perfkit("nightly", "--command", "cat count", "--value", r"(\d+)", cwd=tmp_path)
    assert "Count to 5</h1>" in open_page(tmp_path)


def test_on_an_upgrade_across_several_releases(tmp_path, monkeypatch):
    index = Index(tmp_path / "index", download_tools(tmp_path / "tools"), monkeypatch)
    project = built_project(tmp_path / "project")
    project.commit(requiring("dep"))
    index.release("dep", "1.0")
    perfkit_json("nightly", cwd=project.path)
    for version, cost in {"2.0": 1, "3.0": 3, "4.0": 3}.items():
        index.release("dep", version, cost)
    [alert] = perfkit_json("nightly", cwd=project.path, status=1)["alerts"]
    assert alert["packages"] == [{"name": "dep", "before": "1.0", "after": "4.0"}]
    assert "dep 2.0 → 3.0</h1>" in open_page(project.path)
    assert perfkit_json("alerts", cwd=project.path)["alerts"] == [alert]
