"""Makes a demo's scratch project, as a git repository."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from perfkit.errors import PerfkitError
from perfkit.files import write_atomically
from perfkit.tracker.git import git

_TEMPLATES = Path(__file__).parent / "templates"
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


def write_project(
    directory: Path | None, template: str, history: Mapping[str, Sequence[Edit]]
) -> tuple[Path, dict[str, str]]:
    """Make a commit for each message. Return the directory, and each hash by its message."""
    directory = (directory or Path(tempfile.mkdtemp(prefix="perfkit-demo-"))).resolve()
    if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise PerfkitError(f"{directory} is in use; give the demo a new or empty directory")
    for folder in (_TEMPLATES / "common", _TEMPLATES / template):
        for file in folder.rglob("*.in"):
            target = directory / file.relative_to(folder).with_suffix("")
            write_atomically(target, file.read_bytes())

    def run(*args: str) -> str:
        return git(directory, *args, variables=_GIT_VARIABLES).strip()

    run("init", "--initial-branch=main")
    commits = {}
    for message, edits in history.items():
        for edit in edits:
            path = directory / edit.file
            write_atomically(path, path.read_text().replace(edit.old, edit.new))
        run("add", "--all")
        run("commit", "--message", message)
        commits[message] = run("rev-parse", "HEAD")
    return directory, commits
