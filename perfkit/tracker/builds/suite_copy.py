"""Gives each build a copy of the suite, since a benchmark may write beside its own file."""

import os
import shutil
from pathlib import Path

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


def copy_suite(project: Project, working_tree: Path | None, destination: Path) -> Path:
    """Copy the suite, link to all that lies around it, and return the copy's path.

    With the links, a relative path from a benchmark's file leads where it does under asv.
    """
    suite = project.benchmark_dir
    inside_tree = [working_tree] if working_tree and suite.is_relative_to(working_tree) else []
    top = Path(os.path.commonpath([suite.parent, project.root, *inside_tree]))
    for folder in reversed(suite.relative_to(top).parents):
        (destination / folder).mkdir(parents=True, exist_ok=True)
        for neighbour in (top / folder).iterdir():
            if not suite.is_relative_to(neighbour):
                (destination / folder / neighbour.name).symlink_to(neighbour)
    outputs = project.outputs

    def left_out(folder: str, names: list[str]) -> list[str]:
        return [name for name in names if name in _NOT_COPIED or Path(folder, name) in outputs]

    def copy(source: str, target: str) -> None:
        if os.path.isfile(source):  # A dangling link or a socket cannot be copied.
            shutil.copy2(source, target)

    copied = destination / suite.relative_to(top)
    return shutil.copytree(suite, copied, ignore=left_out, copy_function=copy)
