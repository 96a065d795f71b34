"""The orders in which revisions can be searched: git's history, or a plain sequence."""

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


def merged_branches(lineage: Lineage, merge: Revision) -> Iterator[list[Revision]]:
    """Give the line of each branch that a commit merged, from the commit it forked at."""
    first_parent, *tips = lineage.parents(merge)
    for tip in tips:
        branch = lineage.first_parents(tip, first_parent)
        if branch and (fork := lineage.parents(branch[0])[:1]):
            yield fork + branch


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
