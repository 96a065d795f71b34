import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import perfkit
from perfkit.cli.main import COMMANDS
from tests.support.commands import perfkit as run_perfkit
from tests.support.commands import refusal
from tests.support.results import Results, noisy

DOCS = Path(__file__).parents[2] / "docs"


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "perfkit", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = set(re.findall(r"\| +(\w+)$", done.stderr, re.MULTILINE))
    assert "typer" in imported
    assert not imported & {"torch", "numpy", "pandas", "pydantic", "asv", "matplotlib"}
    assert all(name in done.stdout for name in COMMANDS)


def test_the_version_is_the_packaged_one():
    packaged = tomllib.loads((DOCS.parent / "pyproject.toml").read_text())["project"]["version"]
    done = run_perfkit("--version")
    assert (done.returncode, done.stdout) == (0, f"perfkit {packaged}\n")


def test_every_public_name_loads_and_is_documented():
    manual = (DOCS / "api.md").read_text()
    for name in perfkit.__all__:
        assert getattr(perfkit, name).__name__ == name
        assert f"`{name}" in manual


@pytest.mark.parametrize("command", [["nightly"], ["compare", "a"], ["bisect", "a", "b"]])
def test_outside_a_project_the_remedy_is_given(tmp_path, command):
    assert "no asv.conf.json here" in refusal(*command, cwd=tmp_path)


def test_a_terminal_that_knows_only_ascii_gets_its_table(tmp_path):
    results = Results(tmp_path).extend({"time_x": noisy((1, 20), (1.3, 4))})
    done = run_perfkit("alerts", "--results", results.path, env={"PYTHONIOENCODING": "ascii"})
    assert (done.returncode, done.stderr) == (0, "")
    assert "time_x" in done.stdout
