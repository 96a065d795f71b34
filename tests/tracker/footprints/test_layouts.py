"""However a project is laid out and measured, a slowdown never passes, and a README does."""

import json
import os
import shutil
import site
import subprocess
import sys
import textwrap
import venv

import pytest

import perfkit
from tests.support.c_project import PlainProject

LIBRARY = "def cost(): return {cost}\nif __name__ == '__main__': print(cost())\n"
IMPORT = "from subject import cost"
# Each `{top}` is the working tree, and each `{outside}` a folder beside it.
CHILD = """
    import subprocess, sys
    def cost():
        words = [*{launcher}, "-c", "import subject; print(subject.cost())"]
        return int(subprocess.check_output(words, cwd="/"))
"""
LAYOUTS = {
    "flat": {"file": "subject/__init__.py"},
    "editable, in a venv inside the tree": {"editable": True},
    "installed": {"installed": True},
    "script beside the suite": {
        "file": "scripts/convert.py",
        "load": """
            import pathlib, runpy
            cost = runpy.run_path(pathlib.Path(__file__).parents[1] / "scripts/convert.py")["cost"]
        """,
    },
    "ignored data, git and a compiler": {
        "file": "subject/__init__.py",
        "load": """
            import pathlib, subprocess, subject
            assert all(at.read_text() for at in pathlib.Path("{top}/data").glob("*.csv"))
            subprocess.run(["git", "log", "-1"], cwd=subject.__path__[0], check=True)
            subprocess.run(["git", "rev-parse", "HEAD"], cwd="{top}", check=True)
            subprocess.run(["cc", "-E", "-"], input=b"#include <stdio.h>", stdout=-3, check=True)
            cost = subject.cost
        """,
    },
    "script by its path in the tree": {
        "file": "scripts/convert.py",
        "load": 'import runpy; cost = runpy.run_path("{top}/scripts/convert.py")["cost"]',
        "refused": "the working tree's scripts/convert.py",
    },
    "editable, in a child without variables": {
        "editable": True,
        "load": CHILD.replace("{launcher}", '["env", "-i", sys.executable, "-B"]'),
        "refused": "the working tree's src/subject/__init__.py",
    },
    "installed, in an isolated child": {
        "installed": True,
        "load": CHILD.replace("{launcher}", '[sys.executable, "-I"]'),
        "refused": "site-packages/subject/__init__.py, a copy of the project",
    },
    "another clone, in a child": {
        "load": CHILD.replace("{launcher}", '["env", "PYTHONPATH={outside}/src", sys.executable]'),
        "refused": "src/subject/__init__.py, a copy of the project",
    },
    "program on PATH": {
        "file": "bin/tool",
        "load": 'import subprocess\ndef cost(): return int(subprocess.check_output(["tool"]))',
        "refused": "bin/tool, a copy of the project",
    },
}
SUITES = {
    "asv": "def track_cost(): return cost()\ntrack_cost.perfkit = dict(exact=True)",
    "pytest": "import time\ndef test_cost(benchmark): benchmark(time.sleep, cost() / 1000)",
    "command": "print('cost:', cost())",
}
QUICK = {("flat", "command"), ("editable, in a child without variables", "asv")}
CASES = [
    pytest.param(layout, harness, marks=() if (layout, harness) in QUICK else pytest.mark.slow)
    for layout in LAYOUTS
    for harness in SUITES
]


@pytest.mark.parametrize(("name", "harness"), CASES)
def test_a_slowdown_never_passes_and_a_readme_does(tmp_path, monkeypatch, name, harness):
    layout, project = LAYOUTS[name], PlainProject(tmp_path / "subject")
    if "compiler" in name and not shutil.which("cc"):
        pytest.skip("there is no C compiler")
    top, outside = project.path, tmp_path / "outside"
    file = layout.get("file", "src/subject/__init__.py")
    load = textwrap.dedent(layout.get("load", IMPORT)).format(top=top, outside=outside)
    config = {"repo": ".", "project": "subject", "environment_type": "existing"}
    project.write(
        {
            ".gitignore": ".venv\ndata/*.csv\n__pycache__\nenv\nresults*\n",
            "asv.conf.json": json.dumps(config),
            "benchmarks/__init__.py": "",
            "benchmarks/test_suite.py": f"{load}\n{SUITES[harness]}\n",
            "data/README": "Fetch the data.",
            **{f"data/{number}.csv": "1" for number in range(300)},
        }
    )
    commits = []
    for cost in (1, 3):
        project.write({file: f"#!{sys.executable}\n{LIBRARY.format(cost=cost)}"})
        (top / file).chmod(0o755)
        commits.append(project.commit())
    commits.append(project.commit({"README": "Words"}))
    shutil.copytree(top, outside)
    venv.create(top / ".venv", symlinks=True)
    (packages,) = top.glob(".venv/lib/*/site-packages")
    paths = [*site.getsitepackages(), *([top / "src"] if layout.get("editable") else [])]
    (packages / "paths.pth").write_text("".join(f"{each}\n" for each in paths))
    if layout.get("installed"):
        shutil.copytree(top / "src/subject", packages / "subject")
    monkeypatch.chdir(top)
    monkeypatch.setenv("PATH", f"{top}/.venv/bin:{outside}/bin:{os.environ['PATH']}")
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    options = {
        "asv": {"python": ".venv/bin/python"},
        "pytest": {"python": ".venv/bin/python", "pytest": "benchmarks"},
        "command": {"command": "python -m benchmarks.test_suite", "value": r"cost: (\d+)"},
    }[harness]

    if "refused" in layout:
        with pytest.raises(perfkit.PerfkitError, match=f"refused: .*{layout['refused']}.*; "):
            perfkit.compare(*commits[:2], **options)
        return
    assert perfkit.compare(*commits[:2], **options).verdict == "regression"
    assert perfkit.compare(*commits[1:], threshold=20, **options).verdict == "same"
    left = subprocess.check_output(["git", "status", "--porcelain", "--ignored"], text=True)
    assert "__pycache__" not in left
