"""The orders in which revisions can be searched: git's history, or a plain sequence."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

from perfkit.tracker.builds.revision import Revision
from perfkit.tracker.git import Repository


class Lineage(Protocol):
    def name(self, revision: Revision) -> str:
        """Say what a revision is called in a result: a commit's hash, or a version."""

    def parents(self, revision: Revision) -> list[Revision]: ...

    def first_parents(self, tip: Revision, after: Revision) -> list[Revision]:
        """List the line that leads to `tip`, oldest first, less what `after` contains."""


def merged_lines(lineage: Lineage, merge: Revision) -> Iterator[list[Revision]]:
    """Give the lines of commits that a merge brought, each with the commit before it.

    A branch is cut where it caught up with the main line, whose steps are not its own.
    """
    first_parent, *tips = lineage.parents(merge)
    for tip in tips:
        branch = lineage.first_parents(tip, first_parent)
        if branch and (fork := lineage.parents(branch[0])[:1]):
            lines = [fork]
            for commit in branch:
                merged = lineage.parents(commit)[1:]
                if not all(lineage.first_parents(each, first_parent) for each in merged):
                    lines.append([])
                lines[-1].append(commit)
            yield from (line for line in lines if len(line) > 1)


@dataclass(frozen=True)
class CommitLineage:
    repository: Repository

    def name(self, revision: Revision) -> str:
        return revision.commit

    def parents(self, revision: Revision) -> list[Revision]:
        return [revision._replace(commit=each) for each in self.repository.parents(revision.commit)]

    def first_parents(self, tip: Revision, after: Revision) -> list[Revision]:
        commits = self.repository.first_parents(tip.commit, after=after.commit)
        return [tip._replace(commit=each) for each in commits]

    def arrival(self, commit: str, line: list[Revision]) -> int:
        """Find where a commit reaches a line, by itself or with a merge; past the end if never."""
        is_ancestor = self.repository.is_ancestor
        return bisect_left(line, True, key=lambda each: is_ancestor(commit, each.commit))


@dataclass(frozen=True)
class SequenceLineage:
    names: dict[Revision, str]
    """In order."""

    def name(self, revision: Revision) -> str:
        return self.names[revision]

    def parents(self, revision: Revision) -> list[Revision]:
        line = list(self.names)
        return line[: line.index(revision)][-1:]

    def first_parents(self, tip: Revision, after: Revision) -> list[Revision]:
        line = list(self.names)
        return line[line.index(after) + 1 : line.index(tip) + 1]
