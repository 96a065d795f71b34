"""Runs actionlint on the example workflows and on the action, and shellcheck on the scripts.

Run `python -m tools.lint_workflows`, with both programs on PATH.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[1]


def action_as_workflow() -> str:
    """actionlint reads only workflows, so the action's steps become those of a reusable one."""
    action = yaml.safe_load((ROOT / "action.yml").read_text())
    inputs = {name: {"type": "string"} for name in action["inputs"]}
    expressions = {
        **{f"in_{name}": each["default"] for name, each in action["inputs"].items()},
        **{f"out_{name}": each["value"] for name, each in action["outputs"].items()},
    }
    steps = [*action["runs"]["steps"], {"run": "env", "env": expressions}]
    job = {"runs-on": "ubuntu-latest", "steps": steps}
    return yaml.safe_dump({"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"action": job}})


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run(["git", "init", "-q", scratch], check=True)
        shutil.copy(ROOT / "action.yml", scratch)
        (workflows := Path(scratch, ".github/workflows")).mkdir(parents=True)
        (workflows / "action.yml").write_text(action_as_workflow())
        for example in (ROOT / "docs/examples").glob("*.yml"):
            # Only for a local action does actionlint check the inputs that are given to it.
            text = example.read_text().replace("OWNER/perfkit@main", "./")
            (workflows / example.name).write_text(text)
        status = subprocess.call(["actionlint"], cwd=scratch)
    scripts = [*(ROOT / "action").iterdir(), ROOT / ".ci/run", ROOT / "tools/system-packages"]
    return subprocess.call(["shellcheck", *scripts]) or status


if __name__ == "__main__":
    sys.exit(main())
