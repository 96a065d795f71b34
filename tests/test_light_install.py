"""The light distribution, installed from the package index into environments of its own."""

import email
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.support.commands import perfkit, perfkit_json, refusal
from tests.support.fleet import RedisServer, workers
from tests.support.projects import Project, counting
from tests.support.server import serving

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
MAX_BYTES = 430e6


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Install into a new environment, whose perfkit the test's helpers then run."""

    def into_new_environment(*requirements):
        run(sys.executable, "-m", "venv", tmp_path / "tool")
        run(tmp_path / "tool/bin/python", "-m", "pip", "install", *requirements)
        monkeypatch.setattr(sys, "executable", str(tmp_path / "tool/bin/python"))
        monkeypatch.chdir(tmp_path)
        return tmp_path / "tool"

    return into_new_environment


def follow_the_tutorial(folder):
    """Run its commands, each of which must end with status 0 or with the one in its comment."""
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)
    script = re.sub(
        r"(.*)  # exit (\d)", r"status=0; \1 || status=$?; [ $status = \2 ]", "".join(blocks)
    )
    (folder / "gitconfig").write_text("[user]\nname = Ada\nemail = ada@example.com\n")
    variables = {
        "GIT_CONFIG_GLOBAL": str(folder / "gitconfig"),
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
    }
    output = run("bash", "-ec", script, cwd=folder, env=os.environ | variables)
    assert "message: Update the notes (5)" in output
    assert re.search(r"normalize, which was edited, now calls \S*sub", output)
    assert (folder / "words/reports/index.html").exists()


def track(folder):
    """Find, bisect, triage and report a regression, and return the project and its commits."""
    project = Project(folder)
    commits = [project.commit(counting(value)) for value in (5, 5, 9)]
    config = ("--config", project.config)
    (alert,) = perfkit_json("nightly", "main", "--no-build", *config, status=1)["alerts"]
    assert alert["culprit"] == commits[2]
    assert perfkit("bisect", commits[0], commits[2], "--no-build", *config).returncode == 1
    assert "accepted" in perfkit("triage", "Accept", alert["id"], *config).stdout
    assert "track_count" in Path(perfkit_json("report", *config)["index"]).read_text()
    return project, commits


def test_from_a_git_url_it_is_small_and_tracks_and_says_how_to_get_the_lab(tmp_path, install):
    clone = Project(tmp_path / "clone")
    for name in ("perfkit", "light"):
        shutil.copytree(ROOT / name, clone.path / name, symlinks=True)
    for name in ("pyproject.toml", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, clone.path)
    clone.git("add", "--all")
    clone.git("commit", "-qm", "Copy the working tree")
    tool = install(f"git+{clone.path.as_uri()}#subdirectory=light")

    size = sum(each.lstat().st_blocks * 512 for each in tool.rglob("*"))
    print(f"{size / 1e6:.0f} MB")
    assert size < MAX_BYTES
    assert "without the lab" in run(tool / "bin/perfkit", "--version")
    follow_the_tutorial(tmp_path)
    assert perfkit_json("doctor", "--budget", "1s")["noise"]

    tune = ("tune", "picodet", "--max-error=1", "--out=x")
    for command in [("demo",), tune, *((name, "picodet") for name in ("run", "explain", "ablate"))]:
        assert "`pip install .` in a clone" in refusal(*command)
    run(sys.executable, "-c", "from perfkit import *; import perfkit; help(perfkit); compare")
    for code in ("from perfkit import run", "import perfkit; perfkit.tune"):
        done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
        assert "`pip install .` in a clone" in done.stderr.splitlines()[-1]


def test_from_a_wheel_it_works_with_the_lowest_version_of_each_dependency(tmp_path, install):
    run(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT / "light")
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        (name,) = (each for each in archive.namelist() if each.endswith("/METADATA"))
        metadata = email.message_from_bytes(archive.read(name))
    floors = []
    for requirement in map(Requirement, metadata.get_all("Requires-Dist")):
        (floor,) = (each.version for each in requirement.specifier if each.operator == ">=")
        floors.append(f"{requirement.name}=={floor}")
    install(f"{wheel}[{','.join(metadata.get_all('Provides-Extra'))}]", *floors)

    project, commits = track(tmp_path / "project")
    follow_the_tutorial(tmp_path)
    rows = (f"x;c{at};2024-01-{at + 1:02};{1 + (at > 19) + at % 3 / 99}" for at in range(30))
    (tmp_path / "history.csv").write_text("\n".join(["benchmark;commit;date;value", *rows]))
    assert [each["bad"] for each in perfkit_json("alerts", "--csv=history.csv")["alerts"]] == [
        "c20"
    ]

    with serving("--config", project.config) as server:
        (alert,) = server.get("alerts")["alerts"]
        assert server.post("triage", action="reopen", id=alert["id"]).status_code == 200
        assert server.client.get("/openapi.json").status_code == 200
    with RedisServer(tmp_path) as queue, workers(queue, tmp_path / "workers", 1):
        options = ("--no-build", "--queue", queue.url, "--config", project.config)
        assert perfkit_json("compare", *commits[1:], *options, status=1)["verdict"] == "regression"
