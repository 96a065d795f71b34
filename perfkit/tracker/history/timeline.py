"""Puts the measured commits in order: by git where it is at hand, else by date."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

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

    def position_at(self, ref: str) -> int | None:
        """The position of a commit or, if it was not measured, of the next one that was."""
        if self.repository and (commit := self.repository.find(ref)):
            earlier = set(git(self.repository.path, "rev-list", commit, "--").split()) - {commit}
            return sum(each.hash in earlier for each in self.commits)
        matches = (at for at, each in enumerate(self.commits) if each.hash.startswith(ref.lower()))
        return next(matches, None)


def arrange(
    dates: Mapping[str, tuple[float, float]], project: Project | None, warnings: list[str]
) -> Timeline:
    """Order commits, given each one's date and, to break ties, when it was measured."""
    ordered = sorted(dates, key=lambda commit: (dates[commit], commit))
    by_date = [Commit(commit, dates[commit][0] or None) for commit in ordered]
    repository = project.repository_at_hand() if project else None
    if project is None or repository is None or not dates:
        return Timeline(by_date)
    try:
        return _by_ancestry(by_date, repository, project.config.branches, warnings)
    except GitError as error:
        warnings.append(f"{error}; commits are ordered by date")
        return Timeline(by_date)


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
    return Timeline(commits, repository, side_branches, tuple(tips.values()))
