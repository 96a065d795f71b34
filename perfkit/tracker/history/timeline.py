"""Puts the measured commits in order: by git where it is at hand, else by date."""

import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from pathlib import Path

from packaging.version import InvalidVersion, Version

from perfkit.errors import PerfkitError
from perfkit.tracker.formatting import format_commit, format_count
from perfkit.tracker.git import Commit, GitError, Repository, git
from perfkit.tracker.history.branches import MAIN, RELEASES, assign_branches
from perfkit.tracker.history.line import Graph, Line
from perfkit.tracker.project import Project

# A command line has a limit, and a commit's first files tell its revert as well as all do.
_MOST_FILES = 200


@dataclass(frozen=True)
class Timeline:
    commits: list[Commit]
    repository: Repository | None = None
    graph: Graph = field(default_factory=dict)
    branch_of: dict[str, str] = field(default_factory=dict)
    """The branch of each measured commit. The first configured one has no name here."""
    tips: dict[str, str] = field(default_factory=dict)
    """The newest commit of each tracked branch: those configured, and the one checked out."""
    tags: dict[str, str] = field(default_factory=dict)
    """The tag of each commit that has one."""
    ties: list[range] = field(default_factory=list)
    """The positions of commits that share a date, where nothing else tells their order."""
    _lines: dict[str, Line] = field(default_factory=dict)
    _edits: dict[str, dict[str, bool]] = field(default_factory=dict)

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

    def line(self, branch: str = MAIN) -> Line:
        if branch not in self._lines:
            own = [at.hash for at in self.commits if self.branch_of.get(at.hash, MAIN) == branch]
            stops = [*own, self.tips[branch]] if branch in self.tips else own
            self._lines[branch] = Line(self.graph, stops) if self.graph else Line.of(own)
        return self._lines[branch]

    def is_tracked(self, branch: str) -> bool:
        return branch in (MAIN, RELEASES, *self.tips)

    def later_edits(self, commit: str) -> dict[str, bool]:
        """The later commits that touch a commit's files, newest first, and if each reverts it."""
        if commit not in self._edits and self.repository and commit in self.graph:
            self._edits[commit] = _later_edits(self.repository, commit, self.tips.values())
        return self._edits.get(commit, {})

    @cached_property
    def _unmeasured(self) -> dict[str, float]:
        order = Line(self.graph, [*self.position_of, *self.tips.values()]).order
        located, holder, distance = {}, len(self.commits), 0
        for commit in reversed(order):
            distance += 1
            if commit in self.position_of:
                holder, distance = self.position_of[commit], 0
            located[commit] = holder - distance / (len(order) + 1)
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
    listed = git(repository.path, "rev-list", "--all", "--date-order", "--reverse", "--parents")
    graph = {commit: parents for commit, *parents in map(str.split, listed.splitlines())}
    measured = {commit.hash for commit in by_date}
    described = repository.commits(commit for commit in graph if commit in measured)
    lost = [commit for commit in by_date if commit.hash not in described]
    commits = list(described.values())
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
    tags, refs = _refs(repository, "refs/tags"), _refs(repository, "refs/heads", "refs/remotes")
    found = {
        at or "HEAD": tip for at in [*branches, None] if (tip := repository.find(at or "HEAD"))
    }
    tips: dict[str, str] = {}
    for name, tip in found.items():
        if tip not in tips.values():
            tips[(refs.get(tip, name) if name == "HEAD" else name) if tips else MAIN] = tip
    if described.keys() <= tags.keys():
        # A history of releases compares each with the one before, on whichever branch it was made.
        configured = {name: tip for name, tip in tips.items() if name == MAIN or name in branches}
        branch_of = assign_branches(graph, described, configured, ())
        return Timeline(
            _as_releases(commits, tags, graph), repository, graph, branch_of, tips, tags
        )
    branch_of = assign_branches(graph, described, tips, tags)
    if aside := described.keys() - branch_of.keys():
        others = {name: tip for tip, name in [*refs.items(), *tags.items()] if name not in tips}
        aside -= Line(graph, tips.values()).rank.keys()
        branch_of |= assign_branches(graph, aside, others, ())
    return _by_branch(Timeline(commits, repository, graph, branch_of, tips, tags), warnings)


def _by_branch(timeline: Timeline, warnings: list[str]) -> Timeline:
    """Leave out the commits that belong to no branch, and put the releases in their order."""
    branch_of = timeline.branch_of
    if aside := [each.hash for each in timeline.commits if each.hash not in branch_of]:
        warnings.append(
            f"left out {format_count(len(aside), 'commit')} of merged branches, such as "
            f"{format_commit(aside[0])}; they lack commits that were measured before their merge"
        )
    kept = [each for each in timeline.commits if each.hash in branch_of]
    releases = [each for each in kept if branch_of[each.hash] == RELEASES]
    in_order = iter(_as_releases(releases, timeline.tags, timeline.graph))
    commits = [next(in_order) if branch_of[each.hash] == RELEASES else each for each in kept]
    return replace(timeline, commits=commits)


def _refs(repository: Repository, *folders: str) -> dict[str, str]:
    """Of a commit's names, the one that sorts last as a version is kept."""
    options = (
        "--sort=version:refname",
        "--format=%(refname:lstrip=2) %(objectname) %(*objectname)",
    )
    lines = git(repository.path, "for-each-ref", *options, *folders).splitlines()
    return {words[-1]: words[0] for words in map(str.split, lines)}


def _as_releases(commits: list[Commit], tags: dict[str, str], graph: Graph) -> list[Commit]:
    """Releases from several branches go by version, since 1.1.1 may be younger than 1.2."""
    beside = {commit.hash for commit in commits}
    commit = commits[-1].hash if commits else ""
    while commit:
        beside.discard(commit)
        commit = next(iter(graph[commit]), "")
    if beside:
        with suppress(InvalidVersion):
            return sorted(commits, key=lambda each: Version(re.sub(r"^\D*", "", tags[each.hash])))
    return commits


def _later_edits(repository: Repository, commit: str, tips: Iterable[str]) -> dict[str, bool]:
    """A revert says so in its message, or turns each of the commit's files back."""

    def edits(*revisions: str) -> Iterator[tuple[str, str, set[tuple[str, ...]]]]:
        options = ("--format=%x00%H%x00%B%x00", "--raw", "--no-abbrev", "--no-renames")
        parts = git(repository.path, "log", "--no-show-signature", *options, *revisions).split("\0")
        for name, message, raw in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
            yield name, message, set(re.findall(r"(?m)^:\d+ \d+ (\w+) (\w+) \w+\t(.*)", raw))

    files = [f":(literal){name}" for name in repository.changed_files(commit)[:_MOST_FILES]]
    if not files:
        return {}
    [(_, _, own)] = edits("-1", "-m", "--first-parent", commit, "--", *files)
    undone = {(new, old, name) for old, new, name in own}
    return {
        name: undone <= made or f"This reverts commit {commit}" in message
        for name, message, made in edits(
            "--full-history", "--no-merges", *tips, f"^{commit}", "--", *files
        )
    }
