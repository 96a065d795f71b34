"""Questions to a git repository. Nothing here changes its tree, index or branches."""

import os
import signal
import subprocess
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from perfkit.errors import PerfkitError
from perfkit.tracker.secrets import masked

# A git hook exports these, and they would point every command at the user's own index.
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX")
DEEPEN = "run `git fetch --unshallow` (in GitHub Actions, check out with `fetch-depth: 0`)"


class GitError(PerfkitError):
    pass


@dataclass(frozen=True)
class Commit:
    hash: str
    date: float | None = None
    """The author date, in seconds since the epoch."""
    author: str = ""
    message: str = ""

    @property
    def subject(self) -> str:
        return self.message.partition("\n")[0]


def environment_outside_git() -> dict[str, str]:
    return {name: text for name, text in os.environ.items() if name not in _REPOSITORY_VARIABLES}


def git(
    directory: Path, *args: str, stdin: str = "", variables: Mapping[str, str] | None = None
) -> str:
    """Run git and return its output as text. Use `git_bytes` for file names that go back to git."""
    output = git_bytes(directory, *args, stdin=os.fsencode(stdin), variables=variables)
    return output.decode(errors="replace")


def git_bytes(
    directory: Path, *args: str, stdin: bytes = b"", variables: Mapping[str, str] | None = None
) -> bytes:
    quiet = {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0"}
    done = subprocess.run(
        # The directory is always named on purpose, which is all that this safeguard asks.
        ["git", "-c", "safe.bareRepository=all", "-C", str(directory), *args],
        input=stdin,
        capture_output=True,
        env={**environment_outside_git(), **quiet, **(variables or {})},
    )
    if done.returncode != 0:
        reason = done.stderr.decode(errors="replace").strip()
        if done.returncode < 0:
            reason = str(signal.strsignal(-done.returncode))
        raise GitError(f"git failed in {directory}: {masked(reason)}")
    return done.stdout


@dataclass(frozen=True)
class Repository:
    path: Path

    @staticmethod
    def at(path: Path) -> "Repository | None":
        is_repository = (path / ".git").exists() or (path / "objects").is_dir()
        return Repository(path.resolve()) if is_repository else None

    @property
    def has_working_tree(self) -> bool:
        return (self.path / ".git").exists()

    def is_shallow(self) -> bool:
        return git(self.path, "rev-parse", "--is-shallow-repository").strip() == "true"

    def find(self, ref: str) -> str | None:
        """The full hash of a commit, if the ref names one."""
        if "\n" in ref:
            return None
        answer = git(self.path, "cat-file", "--batch-check", stdin=f"{ref}^{{commit}}\n").split()
        return answer[0] if len(answer) == 3 and answer[1] == "commit" else None

    def resolve(self, ref: str) -> str:
        if commit := self.find(ref):
            return commit
        if self.is_shallow():
            raise GitError(f"{ref!r} is not in this shallow clone; {DEEPEN}")
        raise GitError(
            f"{ref!r} is no commit, branch or tag of {self.path}; check its spelling or `git fetch`"
        )

    def parents(self, commit: str) -> list[str]:
        return git(self.path, "rev-list", "--parents", "-n1", commit, "--").split()[1:]

    def is_ancestor(self, older: str, newer: str) -> bool:
        return not git(self.path, "rev-list", "-n1", older, f"^{newer}", "--")

    def first_parents(self, tip: str, *, after: str | None = None) -> list[str]:
        """The first-parent line that leads to `tip`, oldest first, less what `after` contains."""
        ends = [tip, f"^{after}"] if after else [tip]
        return git(self.path, "rev-list", "--first-parent", "--reverse", *ends, "--").split()

    def topological_order(self) -> list[str]:
        """Every commit that a ref reaches, parents before children."""
        return git(self.path, "rev-list", "--all", "--date-order", "--reverse", "--").split()

    def commits(self, hashes: Iterable[str]) -> dict[str, Commit]:
        """Describe those of the full hashes that the repository holds."""
        listed = "".join(f"{commit}\n" for commit in hashes)
        if not listed:
            return {}
        options = ("--no-walk=unsorted", "--ignore-missing", "--stdin")
        text = git(self.path, "rev-list", *options, "--format=%H%n%at%n%an%n%B%x00", stdin=listed)
        # Each entry starts with a header line, which only git 2.33 and later can leave out.
        entries = (entry.lstrip("\n").split("\n", 4)[1:] for entry in text.split("\0")[:-1])
        return {
            commit: Commit(commit, float(date or 0), author, message.strip())
            for commit, date, author, message in entries
        }

    def changed_files(self, commit: str, since: str | None = None) -> list[str]:
        """The files that differ from those of `since`, which is the first parent by default."""
        ends = [*([since] if since else self.parents(commit)[:1]), commit]
        options = ("-r", "-z", "--root", "--name-only", "--no-commit-id")
        return git(self.path, "diff-tree", *options, *ends, "--").split("\0")[:-1]

    def git_path(self, name: str) -> Path:
        """Where a file of the git directory lies, which differs for a linked working tree."""
        found = git_bytes(self.path, "rev-parse", "--git-path", name).removesuffix(b"\n")
        return (self.path / os.fsdecode(found)).resolve()
