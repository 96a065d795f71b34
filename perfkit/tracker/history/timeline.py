"""Puts the measured commits in order: by git where it is at hand, else by date."""

import re
import shlex
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from pathlib import Path

from packaging.version import InvalidVersion, Version

from perfkit.errors import PerfkitError
from perfkit.tracker.formatting import format_commit
from perfkit.tracker.git import Commit, GitError, Repository, git
from perfkit.tracker.project import Project


@dataclass(frozen=True)
class Timeline:
    commits: list[Commit]
    repository: Repository | None = None
    side_branches: dict[str, str] = field(default_factory=dict)
    """The branch of each commit that only a second or later configured branch holds."""
    tips: tuple[str, ...] = ()
    """The newest commit of each configured branch."""
    tags: dict[str, str] = field(default_factory=dict)
    """The tag of each commit that has one."""
    ties: list[range] = field(default_factory=list)
    """The positions of commits that share a date, where nothing else tells their order."""

    @cached_property
    def position_of(self) -> dict[str, int]:
        return {commit.hash: position for position, commit in enumerate(self.commits)}

    def locate(self, commit: str) -> float | None:
        """A commit's position, or None if no tracked branch holds it.

        One that was not measured lies a fraction before the first measured commit that holds it.
        """
        if commit in self.position_of or not commit:
            return self.position_of.get(commit)
        return self._unmeasured.get(commit)

    def lacks(self, tip: str, commit: str) -> bool:
        """A merged branch is placed just before its merge, so after commits that it may lack."""
        if self.repository is None or tip in self.position_of or self.is_rewritten(commit):
            return False
        return not self.repository.is_ancestor(commit, tip)

    def is_rewritten(self, commit: str) -> bool:
        """Whether an amend or a rebase has taken a commit off the tracked branches."""
        return self.repository is not None and self.locate(commit) is None

    @cached_property
    def _unmeasured(self) -> dict[str, float]:
        if self.repository is None:
            return {}
        first_holder = dict.fromkeys(self.tips, len(self.commits)) | self.position_of
        options = ("--topo-order", "--parents", "--stdin")
        starts = "".join(f"{commit}\n" for commit in first_holder)
        lines = git(self.repository.path, "rev-list", *options, stdin=starts).splitlines()
        located = {}
        for index, (commit, *parents) in enumerate(map(str.split, lines), start=1):
            located[commit] = first_holder[commit] - index / (len(lines) + 1)
            for parent in parents:
                known = first_holder.get(parent, len(self.commits))
                first_holder[parent] = min(known, first_holder[commit])
        return located

    def span(self, git_range: str) -> list[float]:
        """The sorted positions of a range's commits. Without a repository, it is `OLD..NEW`."""
        if self.repository:
            try:
                words = shlex.split(git_range)
                commits = git(self.repository.path, "rev-list", "--end-of-options", *words, "--")
            except (GitError, ValueError):
                commits = ""
            found = sorted(at for at in map(self.locate, commits.split()) if at is not None)
        else:
            old, _, new = git_range.rpartition("..")
            first, last = (
                self.find(ref) if ref else at for ref, at in ((old, -1), (new, len(self.commits)))
            )
            found = [at for at in range(len(self.commits)) if first < at <= last]
        if not found:
            raise PerfkitError(
                f"{git_range!r} is no range of this history; write it as OLD..NEW, the older first"
            )
        return found

    def find(self, ref: str) -> float:
        """The position of the commit that a user named."""
        if self.repository:
            found = [self.locate(self.repository.resolve(ref))]
        else:
            starts = [at for name, at in self.position_of.items() if name.startswith(ref.lower())]
            found = [self.position_of[ref]] if ref in self.position_of else [*starts]
        if len(found) != 1 or found[0] is None:
            raise PerfkitError(f"{ref!r} is not one commit of this history; give its hash")
        return found[0]

    def position_at(self, ref: str) -> int | None:
        """The position of a commit or, if it was not measured, of the next one that was."""
        if self.repository and (commit := self.repository.find(ref)):
            earlier = set(git(self.repository.path, "rev-list", commit, "--").split()) - {commit}
            return sum(each.hash in earlier for each in self.commits)
        matches = (at for at, each in enumerate(self.commits) if each.hash.startswith(ref.lower()))
        return next(matches, None)


def arrange(
    dates: Mapping[str, tuple[float, float]],
    project: Project | None,
    results: Path,
    warnings: list[str],
) -> Timeline:
    """Order commits, given each one's date and, to break ties, when it was measured."""
    ordered = sorted(dates, key=lambda commit: (dates[commit], commit))
    by_date = [Commit(commit, dates[commit][0] or None) for commit in ordered]
    repository = project.repository_at_hand() if project else None
    try:
        if project and repository and dates:
            return _by_ancestry(by_date, repository, project.config.branches, warnings)
    except GitError as error:
        warnings.append(f"{error}; commits are ordered by date")
    same_date = groupby(range(len(by_date)), lambda position: by_date[position].date)
    runs = [list(positions) for date, positions in same_date if date]
    ties = [range(run[0], run[-1] + 1) for run in runs if len(run) > 1]
    if ties:
        # Results often lie inside the repository that they are about.
        with suppress(GitError):
            order = Repository(results).topological_order()
            if len(known := [commit for commit in order if commit in dates]) == len(dates):
                return Timeline([Commit(commit, dates[commit][0] or None) for commit in known])
        warnings.append(
            f"{sum(map(len, ties))} commits share their date with another, so their order is "
            "unknown and no step among them is judged; pass --config, to order them by git"
        )
    return Timeline(by_date, ties=ties)


def _by_ancestry(
    by_date: list[Commit], repository: Repository, branches: list[str | None], warnings: list[str]
) -> Timeline:
    measured = {commit.hash for commit in by_date}
    reachable = [commit for commit in repository.topological_order() if commit in measured]
    described = repository.commits(reachable)
    lost = [commit for commit in by_date if commit.hash not in described]
    commits = [described[commit] for commit in reachable]
    if repository.is_shallow():
        # What a shallow clone lacks is old, not gone.
        return Timeline(lost + commits)
    if not commits:
        raise GitError(f"{repository.path} holds none of the measured commits")
    warnings += [
        f"commit {format_commit(commit.hash)} is on no branch or tag (rebased away, or not "
        "fetched); its results are left out"
        for commit in lost
    ]
    names = [branch or "HEAD" for branch in branches]
    tips = {name: tip for name in names if (tip := repository.find(name))}
    main = next(iter(tips.values()), None)
    side_branches = {
        commit: name
        for name, tip in reversed([*tips.items()][1:])
        for commit in git(repository.path, "rev-list", tip, f"^{main}", "--").split()
    }
    tags = _tags(repository)
    if all(commit.hash in tags for commit in commits):
        commits = _as_releases(commits, tags, repository)
    return Timeline(commits, repository, side_branches, tuple(tips.values()), tags)


def _tags(repository: Repository) -> dict[str, str]:
    """Of a commit's tags, the one that sorts last as a version is kept."""
    options = (
        "--sort=version:refname",
        "--format=%(refname:lstrip=2) %(objectname) %(*objectname)",
    )
    lines = git(repository.path, "for-each-ref", *options, "refs/tags").splitlines()
    return {words[-1]: words[0] for words in map(str.split, lines)}


def _as_releases(
    commits: list[Commit], tags: dict[str, str], repository: Repository
) -> list[Commit]:
    """Releases from several branches go by version, since 1.1.1 may be younger than 1.2."""
    newest = git(repository.path, "rev-list", "--first-parent", commits[-1].hash, "--").split()
    if not {commit.hash for commit in commits} <= set(newest):
        with suppress(InvalidVersion):
            return sorted(commits, key=lambda each: Version(re.sub(r"^\D*", "", tags[each.hash])))
    return commits
