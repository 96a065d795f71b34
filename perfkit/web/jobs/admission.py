"""A job runs the code of its commits, so it is given only the project's own."""

from perfkit.errors import PerfkitError
from perfkit.tracker.git import Repository, git
from perfkit.tracker.report.contents import Contents
from perfkit.web.jobs.queue import Task


def admit(task: Task, contents: Contents) -> Task:
    """The task with its ends as full hashes, if it can be run."""
    repository = contents.project.repository_at_hand() if contents.project else None
    if repository is None:
        raise PerfkitError(
            "a job needs the project's git repository; start perfkit serve beside asv.conf.json"
        )
    good, bad = _own_commit(repository, task.good), _own_commit(repository, task.bad)
    if good == bad or not repository.is_ancestor(good, bad):
        raise PerfkitError(f"{task.good} does not come before {task.bad}; give the older as good")
    known = (key.benchmark for key in contents.review.series)
    if task.benchmark is not None and task.benchmark not in known:
        raise PerfkitError("no series has this benchmark; /api/v1/series lists them")
    return task.model_copy(update={"good": good, "bad": bad})


def _own_commit(repository: Repository, ref: str) -> str:
    """A stash, or a stranger's pull request that was once fetched, is on no branch."""
    commit = repository.find(ref)
    own = ("--branches", "--tags", "--remotes", "HEAD")
    if commit is None or git(repository.path, "rev-list", "-n1", commit, "--not", *own, "--"):
        raise PerfkitError(f"{ref} is on no branch or tag of the repository; fetch it there first")
    return commit
