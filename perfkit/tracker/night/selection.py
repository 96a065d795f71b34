"""Which commits a night has to measure, and which of them next."""

import shlex
from collections.abc import Collection
from itertools import groupby

from perfkit.errors import PerfkitError
from perfkit.tracker.git import DEEPEN, GitError, Repository, git

FIRST_NIGHT_COMMITS = 3
_RANGE_OPTIONS = ("-n", "--max-count", "--since", "--until", "--after", "--before")


def commits_in_range(repository: Repository, git_range: str) -> list[str]:
    """Oldest first, along first parents as in asv: a merged branch counts as its merge."""
    try:
        words = shlex.split(git_range)
        if any(word.startswith("-") and not word.startswith(_RANGE_OPTIONS) for word in words):
            raise ValueError(git_range)
        commits = git(repository.path, "rev-list", "--first-parent", "--reverse", *words, "--")
    except (GitError, ValueError):
        remedy = DEEPEN if repository.is_shallow() else "write it as OLD..NEW, or COMMIT^! for one"
        raise PerfkitError(f"{git_range!r} is no range of this repository; {remedy}") from None
    if not commits:
        raise PerfkitError(f"{git_range!r} holds no commit; the older end comes first: OLD..NEW")
    return commits.split()


def since_last_night(line: list[str], done: Collection[str], backlog: Collection[str]) -> list[str]:
    """The commits of the branch's line after the newest one done, and those left over."""
    newest_done = max((index for index, commit in enumerate(line) if commit in done), default=None)
    start = len(line) - FIRST_NIGHT_COMMITS if newest_done is None else newest_done + 1
    return [commit for index, commit in enumerate(line) if index >= start or commit in backlog]


def next_commit(
    line: list[str], due: Collection[str], has_baseline: bool, suspects: Collection[str]
) -> str:
    """The newest; then the oldest, if nothing precedes it; then the middle of a gap.

    Halving a gap that holds a suspected step narrows that step, so such gaps come first.
    """
    if line[-1] in due:
        return line[-1]
    gaps = [list(run) for is_due, run in groupby(line, lambda each: each in due) if is_due]
    if not has_baseline:
        return gaps[0][0]
    gap = max(reversed(gaps), key=lambda run: (any(each in suspects for each in run), len(run)))
    return gap[len(gap) // 2]
