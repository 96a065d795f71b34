"""Gives each build a copy of the suite, since a benchmark may write beside its own file."""

import os
import shutil
from pathlib import Path

from perfkit.tracker.builds.guard import Layout
from perfkit.tracker.builds.pytest_suite import PytestSuite
from perfkit.tracker.project import Project

_NOT_COPIED = ("__pycache__", ".git", ".venv")


def suite_files(project: Project, working_tree: Path | None) -> list[Path]:
    """List the files that run at every commit, and come from none of them."""
    if project.settings.pytest:
        return PytestSuite(project, working_tree).files()
    outputs, found = project.outputs, list[Path]()
    for folder, folders, files in os.walk(project.benchmark_dir):
        folders[:] = [
            name
            for name in folders
            if not name.startswith((".", "__pycache__")) and Path(folder, name) not in outputs
        ]
        found += [Path(folder, name) for name in files if not name.startswith(".")]
    return sorted(found)


def copy_suite(project: Project, tree: Path | None, destination: Path) -> Path:
    """Copy the suite, link to all that lies around it, and return the copy's path.

    A relative path from a benchmark's file leads to the commit's file there, or else to the
    working tree's, such as a data set that git ignores.
    """
    suite, outputs = project.benchmark_dir, project.outputs
    checkout, shared = destination.with_name("project"), Layout.of(project, tree).shared_folders
    inside_tree = [tree] if tree and suite.is_relative_to(tree) else []
    top = Path(os.path.commonpath([suite.parent, project.root, *inside_tree]))

    def counterpart(path: Path) -> Path | None:
        if tree and path.is_relative_to(tree) and not any(map(path.is_relative_to, shared)):
            return checkout / path.relative_to(tree)
        return None

    for folder in reversed(suite.relative_to(top).parents):
        (destination / folder).mkdir(parents=True, exist_ok=True)
        for name in _names(top / folder, counterpart(top / folder)):
            if not suite.is_relative_to(neighbour := top / folder / name):
                _link(destination / folder / name, neighbour, counterpart(neighbour))
    links: dict[Path, Path] = {}

    def left_out(folder: str, names: list[str]) -> list[str]:
        paths = [Path(folder, name) for name in names]
        # A link to one of the project's files leads to the commit's, and is not followed here.
        links.update(
            {at: at.resolve() for at in paths if at.is_symlink() and counterpart(at.resolve())}
        )
        return [at.name for at in paths if at.name in _NOT_COPIED or at in outputs or at in links]

    def copy(source: str, target: str) -> None:
        if os.path.isfile(source):  # A dangling link or a socket cannot be copied.
            shutil.copy2(source, target)

    copied = destination / suite.relative_to(top)
    shutil.copytree(suite, copied, ignore=left_out, copy_function=copy)
    for link, target in links.items():
        _link(copied / link.relative_to(suite), target, counterpart(target))
    return copied


def _link(link: Path, in_tree: Path, in_commit: Path | None) -> None:
    """Lay the commit's file or folder over the working tree's."""
    if in_commit is None or not os.path.lexists(in_commit):
        link.symlink_to(in_tree)
    elif _holds_more(in_tree, in_commit):
        link.mkdir()
        for name in _names(in_tree, in_commit):
            _link(link / name, in_tree / name, in_commit / name)
    else:
        link.symlink_to(in_commit)


def _holds_more(in_tree: Path, in_commit: Path) -> bool:
    if in_tree.name == ".git" or in_commit.is_symlink():
        return False
    return (in_tree.is_dir() and in_commit.is_dir()) and any(
        not os.path.lexists(in_commit / name) or _holds_more(in_tree / name, in_commit / name)
        for name in _names(in_tree)
    )


def _names(*folders: Path | None) -> set[str]:
    listed = (os.listdir(each) for each in folders if each and each.is_dir())
    return set().union(*listed) - {"__pycache__"}
