"""Finds the commit's own copy of a model, wherever a suite says that the model lies.

A suite comes from the working tree, and runs against every commit. A path beside its file would
give both sides of a comparison the same model.
"""

import os
import subprocess
import sys
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path

from perfkit.errors import PerfkitError
from perfkit.shipped.sources import is_callable

# The name under which the commit's copy of the suite's package is imported.
SUITE_IN_COMMIT = "perfkit_suite_in_commit"


class NotInCommit(PerfkitError):
    """The project has the file, but not at this commit."""


def model_in_commit(spec: str, suite_module: str) -> str:
    """Return the MODEL argument that means the same in the commit's checkout."""
    package = suite_module.partition(".")[0]
    folders = list(getattr(sys.modules.get(package), "__path__", ()))
    suite = Path(folders[0]) if folders else None
    if not is_callable(spec):
        is_file = Path(spec).suffix or os.sep in spec
        return str(file_in_commit(Path(spec), suite)) if is_file else spec
    module, _, function = spec.rpartition(":")
    if module.endswith(".py") or os.sep in module:
        return f"{file_in_commit(Path(module.removesuffix('.py') + '.py'), suite)}:{function}"
    top, *inner = module.split(".")
    if suite is None or top != package:
        return spec  # The project's own modules already come from the commit.
    base = suite.joinpath(*inner)
    source = base / "__init__.py" if base.is_dir() else base.with_suffix(".py")
    if (found := file_in_commit(source, suite)) == source:
        return spec
    if SUITE_IN_COMMIT not in sys.modules:
        alias = ModuleSpec(SUITE_IN_COMMIT, None, is_package=True)
        alias.submodule_search_locations = [str(found.parents[len(inner) - (not base.is_dir())])]
        sys.modules[SUITE_IN_COMMIT] = module_from_spec(alias)
    return f"{'.'.join([SUITE_IN_COMMIT, *inner])}:{function}" if inner else f"{found}:{function}"


def file_in_commit(given: Path, suite: Path | None) -> Path:
    """A relative path starts at the project's folder. A file that git ignores stays where it is."""
    build, configuration = os.environ.get("ASV_BUILD_DIR"), os.environ.get("ASV_CONF_DIR")
    given = given.expanduser()
    if not (build and configuration and os.path.isdir(build)):
        return given
    checkout, tree = (_top(Path(each).resolve()) for each in (build, configuration))
    path = Path(os.path.normpath(Path(build).resolve() / given))
    tops = [checkout, *_copy_of(tree, checkout, suite), tree]
    inside = (
        each.relative_to(top)
        for each in (path, _folder_resolved(path))
        for top in tops
        if each.is_relative_to(top)
    )
    if (relative := next(inside, None)) is None:
        return given
    if os.path.lexists(found := checkout / relative):
        return found
    if found.with_name(f"{found.name}.dvc").exists():
        raise PerfkitError(f"DVC keeps {relative}; add `dvc pull` to the project's build_command")
    # A suite in a repository of its own has files that no commit of the project should have.
    head = _git(tree, "rev-parse", "HEAD")
    if _git(tree, "ls-files", "--", str(relative)) and _git(checkout, "cat-file", "-t", head):
        raise NotInCommit(f"this commit has no {relative}")
    return given if given.is_absolute() else tree / relative


def _top(folder: Path) -> Path:
    return next((each for each in (folder, *folder.parents) if (each / ".git").exists()), folder)


def _copy_of(tree: Path, checkout: Path, suite: Path | None) -> list[Path]:
    """The tracker runs a copy of the suite, at the same place under a copy of the tree's top."""
    for top in reversed(suite.parents if suite else ()):
        assert suite
        if any((each / suite.relative_to(top)).is_dir() for each in (checkout, tree)):
            return [top, top.resolve()]
    return []


def _folder_resolved(path: Path) -> Path:
    """The file itself may be a link that each commit points at another model."""
    return path.parent.resolve() / path.name


def _git(folder: Path, *arguments: str) -> str:
    command = ["git", "--literal-pathspecs", "-C", str(folder), *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()
