"""Commits the project's folder to the staging repository, for workers that cannot see it."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from perfkit.fleet.messages import ProjectSnapshot
from perfkit.tracker.builds.staging import SNAPSHOT_IDENTITY, StagingRepository
from perfkit.tracker.builds.suite_copy import suite_files
from perfkit.tracker.git import GitError, git, git_bytes
from perfkit.tracker.project import Project


def take_snapshot(project: Project, staging: StagingRepository) -> ProjectSnapshot:
    tree, base = (
        staging.working_tree,
        Path(os.path.commonpath([project.root, project.benchmark_dir])),
    )
    checkout = tree.path if tree and base.is_relative_to(tree.path) else None
    files = {*_tracked_files(checkout or project.root, project), *suite_files(project, checkout)}
    settings = project.raw_config.get("perfkit", {})
    suite = os.path.relpath(project.benchmark_dir, project.root)
    if project.settings.pytest:
        settings = settings | {"pytest": suite}
    # The repository's URL and the notifications may hold secrets, and a worker needs neither.
    config = project.raw_config | {
        "repo": ".",
        "perfkit": {key: value for key, value in settings.items() if key != "notify"},
        "benchmark_dir": suite,
    }
    shallow = staging.path / "shallow"
    return ProjectSnapshot(
        config=config,
        commit=_commit(staging, checkout or base, files),
        root=str(project.root.relative_to(checkout or base)),
        is_checkout=checkout is not None,
        shallow=sorted(shallow.read_text().split()) if shallow.exists() else [],
    )


def tags_of(repository: Path, project: ProjectSnapshot) -> dict[str, str]:
    """Map each tag's full name to its object. Builds often take their version from the tags."""
    listed = git(repository, "cat-file", "commit", project.commit).partition("\n\n")[2]
    return {name: target for target, name in (line.split(" ") for line in listed.split("\n")[:-1])}


def _tracked_files(directory: Path, project: Project) -> Iterator[Path]:
    """A configuration may name any of these files, as a plugin or a list of requirements."""
    outputs = tuple(f"{each}{os.sep}" for each in project.outputs)
    with suppress(GitError):  # A suite that is kept apart need not be in git.
        for name in git_bytes(directory, "ls-files", "-z").split(b"\0")[:-1]:
            path = directory / os.fsdecode(name)
            if not str(path).startswith(outputs) and (path.is_symlink() or path.is_file()):
                yield path


def _commit(staging: StagingRepository, base: Path, files: set[Path]) -> str:
    """The same files and tags make the same commit."""
    names = "".join(f"{path.relative_to(base)}\0" for path in sorted(files))
    with tempfile.TemporaryDirectory(dir=staging.path) as scratch:
        places = {"DIR": staging.path, "WORK_TREE": base, "INDEX_FILE": f"{scratch}/index"}
        private = {f"GIT_{name}": str(path) for name, path in places.items()}
        git(
            base,
            "update-index",
            "--add",
            "--remove",
            "-z",
            "--stdin",
            stdin=names,
            variables=private,
        )
        tree = git(base, "write-tree", variables=private).strip()
    tags = git(staging.path, "for-each-ref", "--format=%(objectname) %(refname)", "refs/tags")
    # With HEAD as its parent, only what differs from HEAD travels to a worker that has HEAD.
    head = (staging.working_tree or staging.source).find("HEAD")
    command = ["commit-tree", "--no-gpg-sign", *(["-p", head] if head else []), tree]
    return git(staging.path, *command, stdin=tags, variables=SNAPSHOT_IDENTITY).strip()
