"""Describes the project's folder for workers, which cannot see it."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from perfkit.fleet.messages import Site
from perfkit.tracker.git import GitError, git
from perfkit.tracker.measuring.rig import Rig
from perfkit.tracker.measuring.staging import SNAPSHOT_IDENTITY
from perfkit.tracker.project import Project
from perfkit.tracker.storage.store import store_path


def describe_site(rig: Rig, *, no_build: bool) -> Site:
    project, checkout = rig.project, rig.repository.path
    base = Path(os.path.commonpath([project.root, project.benchmark_dir]))
    is_checkout = base.is_relative_to(checkout) and (checkout / ".git").exists()
    base = checkout if is_checkout else base
    files = {*_tracked(checkout if is_checkout else project.root, project), *_suite(project)}
    # Either may hold a secret, and a worker needs neither.
    config = project.raw_config | {"repo": ".", "perfkit": _without_notify(project)}
    shallow = rig.staging.path / "shallow"
    return Site(
        config=config | {"benchmark_dir": os.path.relpath(project.benchmark_dir, project.root)},
        files=_commit(rig, base, files),
        root=str(project.root.relative_to(base)),
        is_checkout=is_checkout,
        shallow=sorted(shallow.read_text().split()) if shallow.exists() else [],
        no_build=no_build,
    )


def _without_notify(project: Project) -> dict[str, object]:
    return {key: at for key, at in project.raw_config.get("perfkit", {}).items() if key != "notify"}


def _tracked(directory: Path, project: Project) -> Iterator[Path]:
    """A configuration may name such files: a plugin, a list of requirements."""
    outputs = tuple(f"{each}{os.sep}" for each in _outputs(project))
    with suppress(GitError):  # A suite that is kept apart need not be in git.
        for name in git(directory, "ls-files", "-z").split("\0")[:-1]:
            path = directory / name
            if not str(path).startswith(outputs) and (path.is_symlink() or path.is_file()):
                yield path


def _suite(project: Project) -> Iterator[Path]:
    outputs = _outputs(project)
    for folder, folders, files in os.walk(project.benchmark_dir):
        folders[:] = [
            name
            for name in folders
            if not name.startswith((".", "__pycache__")) and Path(folder, name) not in outputs
        ]
        yield from (Path(folder, name) for name in files if not name.startswith("."))


def _outputs(project: Project) -> set[Path]:
    store = store_path(project.results_dir).parent
    return {project.work_dir.parent, project.results_dir, store, project.reports_dir}


def _commit(rig: Rig, base: Path, files: set[Path]) -> str:
    """In the private repository. The same files and tags make the same commit."""
    staging = rig.staging.path
    private = SNAPSHOT_IDENTITY | {
        "GIT_DIR": str(staging),
        "GIT_WORK_TREE": str(base),
        "GIT_INDEX_FILE": str(rig.tether.new_directory() / "index"),
    }
    names = "".join(f"{path.relative_to(base)}\0" for path in sorted(files))
    git(base, "update-index", "--add", "--remove", "-z", "--stdin", stdin=names, variables=private)
    tree = git(base, "write-tree", variables=private).strip()
    tags = git(staging, "for-each-ref", "--format=%(objectname) %(refname)", "refs/tags")
    # With HEAD as its parent, only what differs from HEAD travels to a worker that has that.
    parent = ["-p", head] if (head := rig.repository.find("HEAD")) else []
    command = ["commit-tree", "--no-gpg-sign", *parent, tree]
    return git(base, *command, stdin=tags, variables=private).strip()


def tags_of(repository: Path, site: Site) -> dict[str, str]:
    """Each tag's object, by its full name. Builds often take their version from tags."""
    listed = git(repository, "cat-file", "commit", site.files).partition("\n\n")[2]
    return {name: target for target, name in (line.split(" ") for line in listed.split("\n")[:-1])}
