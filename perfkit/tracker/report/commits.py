"""Commits as the pages show them."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Literal
from urllib.parse import quote

from perfkit.tracker.formatting import format_commit, utc
from perfkit.tracker.git import Commit, GitError, git
from perfkit.tracker.history.series import History
from perfkit.tracker.project import Project

MAX_PATCH_LINES = 200
_MAX_LINE_CHARACTERS = 300
_MOST_FILES = 10
_PROSE = re.compile(r"(?i)(^|/)(docs?/|change|news|history)|\.(md|rst|txt|lock)$")
_FULL_HASH = re.compile("[0-9a-f]{40}|[0-9a-f]{64}")


@dataclass(frozen=True)
class ShownCommit:
    hash: str
    short: str
    url: str | None
    author: str
    subject: str
    date: str
    day: str


@dataclass(frozen=True)
class PatchLine:
    kind: Literal["heading", "added", "removed", "context"]
    text: str


def commit_key(commit: str) -> str:
    """What names a commit in data files and URLs."""
    return commit[:12] if _FULL_HASH.fullmatch(commit) else commit


class CommitLookup:
    """Describes any commit, including those that only a bisection has visited."""

    def __init__(self, history: History, project: Project | None) -> None:
        self._known = {commit.hash: commit for commit in history.commits}
        self._tags = history.timeline.tags
        self._repository = project.repository_at_hand() if project else None
        prefix = (project and project.config.show_commit_url) or ""
        self._url_prefix = prefix if re.match(r"https?://", prefix, re.IGNORECASE) else None

    def __getitem__(self, commit_hash: str) -> ShownCommit:
        if commit_hash not in self._known:
            self._known[commit_hash] = self._ask_git(commit_hash)
        commit = self._known[commit_hash]
        date = utc(commit.date).isoformat(timespec="seconds") if commit.date else ""
        return ShownCommit(
            hash=commit.hash,
            short=self._tags.get(commit.hash) or format_commit(commit.hash),
            url=self._url_prefix and self._url_prefix + quote(commit.hash, safe=""),
            author=commit.author,
            subject=_shortened(commit.subject),
            date=date,
            day=date[:10],
        )

    def is_parent(self, parent: str, child: str) -> bool:
        """False also where no repository is at hand to tell."""
        return self._first_parents.get(child) == parent

    def patch(self, commit_hash: str, first: Collection[str] = ()) -> list[PatchLine]:
        """What a commit changed against its first parent: the `first` files, code, then prose.

        The files share the room, so that a long one pushes out no other.
        """
        commit = self._repository and self._repository.find(commit_hash)
        if not self._repository or not commit:
            return []
        ends = [*self._repository.parents(commit)[:1], commit]
        options = ("-p", "--root", "--no-commit-id", "--no-ext-diff", "--no-textconv")
        try:
            text = git(self._repository.path, "diff-tree", *options, *ends, "--")
        except GitError:
            return []  # A partial clone lacks the files' contents.
        files = [
            part.removesuffix("\n").split("\n") for part in re.split(r"(?m)^diff --git ", text)[1:]
        ]

        def rank(lines: list[str]) -> tuple[bool, bool]:
            name = lines[0].rpartition(" b/")[2]
            return name not in first, bool(_PROSE.search(name))

        kept, room = sorted(files, key=rank)[:_MOST_FILES], MAX_PATCH_LINES
        shown: list[PatchLine] = []
        is_cut = len(files) > len(kept)
        for index, (_, *lines) in enumerate(kept):
            lines = [line for line in lines if not line.startswith("index ")]
            others = sum(min(len(at), MAX_PATCH_LINES // len(kept)) for at in kept[index + 1 :])
            share = max(room - others, 0)
            shown += map(patch_line, lines[:share] + ["…"] * (len(lines) > share))
            room, is_cut = room - min(len(lines), share), is_cut or len(lines) > share
        if is_cut:
            shown.append(PatchLine("heading", f"`git show {commit[:12]}` has the rest"))
        return shown

    @cached_property
    def _first_parents(self) -> dict[str, str]:
        if self._repository is None:
            return {}
        options = ("--no-walk=unsorted", "--ignore-missing", "--parents", "--stdin")
        hashes = "".join(f"{each}\n" for each in list(self._known) if _FULL_HASH.fullmatch(each))
        lines = git(self._repository.path, "rev-list", *options, stdin=hashes).splitlines()
        return {commit: parents[0] for commit, *parents in map(str.split, lines) if parents}

    def _ask_git(self, commit_hash: str) -> Commit:
        if self._repository and self._repository.find(commit_hash) == commit_hash:
            return self._repository.commits([commit_hash])[commit_hash]
        return Commit(commit_hash)


def patch_line(line: str) -> PatchLine:
    text = _shortened(line)
    if line.startswith(("--- a/", "+++ b/", "--- /dev/null", "+++ /dev/null")):
        return PatchLine("heading", text)
    if line.startswith(("+", "-")):
        return PatchLine("added" if line[0] == "+" else "removed", text)
    return PatchLine("context" if line.startswith(" ") else "heading", text)


def _shortened(line: str) -> str:
    return line if len(line) <= _MAX_LINE_CHARACTERS else f"{line[:_MAX_LINE_CHARACTERS]}…"
