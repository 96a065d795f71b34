"""Which commits a night has to measure, and which of them next."""

import shlex
from collections.abc import Collection
from itertools import groupby

from perfkit.errors import PerfkitError
from perfkit.tracker.git import DEEPEN, GitError, Repository, git

FIRST_NIGHT_COMMITS = 3
_RANGE_OPTIONS = ("-n", "--max-count", "--since", "--until", "--after", "--before")


def line_of_commits(
    repository: Repository, branch: str, git_range: str | None, *, tags: bool
) -> list[str]:
    """List a night's commits, oldest first: the tagged ones, a range, or else the branch."""
    if tags:
        within = _rev_list(repository, git_range, "--date-order") if git_range else None
        tagged = git(repository.path, "rev-list", "--tags", "--no-walk", "--").split()
        # A range leaves out its older end, which is the release to compare with.
        ends = [word for word in shlex.split(git_range or "") if ".." in word]
        older = [repository.find(word.partition("..")[0]) or "" for word in ends]
        kept = set(tagged).intersection([*older, *within] if within else tagged)
        if not kept:
            where = f"in {git_range!r}" if git_range else "in this repository"
            raise PerfkitError(f"there is no tag {where}; run `git fetch --tags`, or drop --tags")
        ordered = [commit for commit in repository.topological_order() if commit in kept]
        return sorted(ordered, key=lambda commit: commit not in older)
    if git_range:
        return commits_in_range(repository, git_range)
    if not (tip := repository.find(branch)):
        raise PerfkitError(
            f"{repository.path} has no commit on {branch!r}, which is the first of "
            'the configuration\'s "branches"; correct that, or give a RANGE'
        )
    return repository.first_parents(tip)


def commits_in_range(repository: Repository, git_range: str) -> list[str]:
    """List them oldest first, along first parents as asv does."""
    return _rev_list(repository, git_range, "--first-parent")


def _rev_list(repository: Repository, git_range: str, order: str) -> list[str]:
    try:
        words = shlex.split(git_range)
        if any(word.startswith("-") and not word.startswith(_RANGE_OPTIONS) for word in words):
            raise ValueError(git_range)
        commits = git(repository.path, "rev-list", order, "--reverse", *words, "--")
    except (GitError, ValueError):
        remedy = DEEPEN if repository.is_shallow() else "write it as OLD..NEW, or COMMIT^! for one"
        raise PerfkitError(f"{git_range!r} is no range of this repository; {remedy}") from None
    if not commits:
        raise PerfkitError(f"{git_range!r} holds no commit; the older end comes first: OLD..NEW")
    return commits.split()


def since_last_night(line: list[str], done: Collection[str], backlog: Collection[str]) -> list[str]:
    """List the commits of the branch's line after the newest one done, and those left over."""
    newest_done = max((index for index, commit in enumerate(line) if commit in done), default=None)
    start = len(line) - FIRST_NIGHT_COMMITS if newest_done is None else newest_done + 1
    return [commit for index, commit in enumerate(line) if index >= start or commit in backlog]


def next_commit(
    line: list[str], due: Collection[str], has_baseline: bool, suspects: Collection[str]
) -> str:
    """Take the newest; then the oldest, if nothing precedes it; then the middle of a gap.

    Halving a gap that holds a suspected step narrows that step, so such gaps come first.
    """
    if line[-1] in due:
        return line[-1]
    gaps = [list(run) for is_due, run in groupby(line, lambda each: each in due) if is_due]
    if not has_baseline:
        return gaps[0][0]
    gap = max(reversed(gaps), key=lambda run: (any(each in suspects for each in run), len(run)))
    return gap[len(gap) // 2]
