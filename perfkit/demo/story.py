"""The demo project's commits."""

from dataclasses import dataclass
from pathlib import Path

from perfkit.errors import PerfkitError
from perfkit.files import write_atomically
from perfkit.tracker.git import git

_TEMPLATE = Path(__file__).parent / "template"
_PLACEMENT = "detector/placement.py"
# The demo plants Paddle's bug: a scale that is placed in bf16 has any bias but 0 turned into 1.0.
_FAULTY_REWRITE = """\
    if node.op == "scale" and node.precision == "bf16":
        has_bias = node.attrs["bias"] != 0
        return node.with_attrs(bias=float(has_bias))
    return node
"""
# Whatever the user's git is set to do, these commits need no hook, key or identity of theirs.
_GIT_VARIABLES = {"GIT_CONFIG_GLOBAL": "/dev/null", "GIT_CONFIG_NOSYSTEM": "1"} | {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in [("NAME", "Demo Developer"), ("EMAIL", "demo@example.com")]
}


@dataclass(frozen=True)
class Edit:
    file: str
    old: str
    new: str


CORRUPTS_THE_BIAS = "Run scale ops in bf16"
ADDS_THE_SCALE_SKIP = "Skip scale ops that add their bias last"

STORY: dict[str, list[Edit]] = {
    "Track PicoDet in fp32 and bf16": [],
    "Say how to run the benchmarks": [
        Edit("README.md", "bf16.\n", "bf16.\n\nMeasure it with `perfkit nightly`.\n")
    ],
    "Describe the placement module": [
        Edit(_PLACEMENT, "RULES_OFF = ", '"""Which ops run in bf16."""\n\nRULES_OFF = ')
    ],
    "Release 1.1": [Edit("detector/__init__.py", "1.0", "1.1")],
    CORRUPTS_THE_BIAS: [
        Edit(_PLACEMENT, "= []", '= ["scale-skip"]'),
        Edit(_PLACEMENT, "    return node\n", _FAULTY_REWRITE),
    ],
    "Name the model's size": [Edit("README.md", "PicoDet", "PicoDet-S")],
    "Sort the rules in the variant's name": [
        Edit(_PLACEMENT, "join(RULES_OFF)", "join(sorted(RULES_OFF))")
    ],
    ADDS_THE_SCALE_SKIP: [Edit(_PLACEMENT, '= ["scale-skip"]', "= []")],
    "Release 1.2": [Edit("detector/__init__.py", "1.1", "1.2")],
    "Drop the squash pass": [Edit(_PLACEMENT, "= []", '= ["squash"]')],
    "Mention the report": [Edit("README.md", "nightly`.", "nightly`, then open `reports/`.")],
    "Release 1.3": [Edit("detector/__init__.py", "1.2", "1.3")],
}


def write_story(directory: Path) -> dict[str, str]:
    """Make `directory` the project's repository. Gives each commit's hash by its message."""
    if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise PerfkitError(f"{directory} is in use; give the demo a new or empty directory")
    for template in _TEMPLATE.rglob("*.in"):
        target = directory / template.relative_to(_TEMPLATE).with_suffix("")
        write_atomically(target, template.read_bytes())

    def run(*args: str) -> str:
        return git(directory, *args, variables=_GIT_VARIABLES).strip()

    run("init", "--initial-branch=main")
    commits = {}
    for message, edits in STORY.items():
        for edit in edits:
            path = directory / edit.file
            write_atomically(path, path.read_text().replace(edit.old, edit.new))
        run("add", "--all")
        run("commit", "--message", message)
        commits[message] = run("rev-parse", "HEAD")
    return commits
