"""Configures the import guard, which makes a benchmark import the commit under test."""

import json
import os
import re
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name

from perfkit.tracker import in_benchmark
from perfkit.tracker.builds.interpreter import distributions, installed_from
from perfkit.tracker.project import METADATA_FILES, Project

_DECLARED_NAME = re.compile(r"""^\s*(?:setup\()?name\s*=\s*["']?([\w.-]+)""", re.MULTILINE)


class Layout(NamedTuple):
    """Where a project's parts lie on the user's disk."""

    name: str
    subdirectory: str
    working_tree: Path | None
    root: Path
    """The folder of the configuration."""
    suite: Path | None
    """asv's suite, which is imported from outside the commit."""

    @staticmethod
    def of(project: Project, tree: Path | None) -> "Layout":
        suite = project.benchmark_dir if project.settings.harness == "asv" else None
        subdirectory = project.config.repo_subdir or ""
        return Layout(project.config.project, subdirectory, tree, project.root, suite)

    @property
    def shared_folders(self) -> list[Path]:
        """What both sides take from outside their commits: asv's suite, and perfkit's worker."""
        folders = [*filter(None, [self.suite]), in_benchmark.DIRECTORY]
        tree = self.working_tree
        code = [tree / self.subdirectory, *self.roots(tree)] if tree and self.suite else []
        if code and not any(each.is_relative_to(self.root) for each in code):
            folders.append(self.root)  # A folder of its own holds the suite and its helpers.
        return folders

    def roots(self, checkout: Path) -> list[Path]:
        """The folders from which the project's modules are imported."""
        return _import_roots(checkout / self.subdirectory, re.sub(r"\W", "_", self.name))

    def modules(self, checkout: Path) -> dict[str, Path]:
        """The project's top-level modules, each with its root."""
        return {name: at for at in self.roots(checkout)[::-1] for name in _module_names([at])}


def guard_variables(
    layout: Layout, checkout: Path, path: list[str], *, built: bool
) -> dict[str, str]:
    """Return the variables that start the guard in a Python whose `sys.path` is `path`."""
    module = re.sub(r"\W", "_", layout.name)
    roots = layout.roots(checkout)
    names = {*layout.modules(checkout), module, module.lower()}
    if tree := layout.working_tree:
        # A module that only the working tree has must not leak into an older commit either.
        names |= layout.modules(tree).keys()
    for copy in project_distributions(layout, checkout, path).values():
        for name in _provided_modules(copy):
            names.add(name)
            roots += [] if built else _roots_of(name, checkout, roots)
    guard = {
        "built": built,
        "roots": path if built else [str(root) for root in roots],
        "names": sorted(names - {layout.suite.name if layout.suite else "conftest"}),
        "working_tree": str(tree or ""),
        "checkout": str(checkout),
        "exempt": [str(each) for each in (*layout.shared_folders, checkout.parent)],
    }
    search = filter(None, [str(in_benchmark.DIRECTORY), os.environ.get("ASV_PYTHONPATH")])
    return {"PERFKIT_GUARD": json.dumps(guard), "PYTHONPATH": os.pathsep.join(search)}


def command_guard_variables(layout: Layout, checkout: Path, search: str | None) -> dict[str, str]:
    """Guard any Python that a command starts, whose path is the command's own business.

    Only a module from the working tree, or from a shared installation, is replaced.
    """
    guard = {
        "built": True,
        "roots": [],
        "names": [],
        "own": {name: str(root) for name, root in layout.modules(checkout).items()},
        "working_tree": str(layout.working_tree or ""),
        "checkout": str(checkout),
        "exempt": [str(in_benchmark.DIRECTORY), str(checkout.parent)],
    }
    search = os.pathsep.join(filter(None, [str(in_benchmark.DIRECTORY), search]))
    return {"PERFKIT_GUARD": json.dumps(guard), "PYTHONPATH": search}


def project_distributions(
    layout: Layout, checkout: Path, path: list[str]
) -> dict[str, metadata.Distribution]:
    """Find the installed copies of the project, by their name or by where they came from."""
    files = (checkout / layout.subdirectory / name for name in METADATA_FILES)
    texts = (file.read_text(errors="replace") for file in files if file.is_file())
    declared = (match[1] for text in texts if (match := _DECLARED_NAME.search(text)))
    names = {canonicalize_name(name) for name in (layout.name, *declared)}
    trees = [checkout, *filter(None, [layout.working_tree])]

    def is_from_a_tree(distribution: metadata.Distribution) -> bool:
        origin = installed_from(distribution)
        return bool(origin and not origin.is_file() and any(map(origin.is_relative_to, trees)))

    installed = distributions(path).items()
    return {name: each for name, each in installed if name in names or is_from_a_tree(each)}


def _provided_modules(distribution: metadata.Distribution) -> Iterator[str]:
    """Name the outermost regular packages and modules, which may lie in a namespace package."""
    sources = {file.with_suffix("") for file in distribution.files or () if file.suffix == ".py"}
    packages = {file.parent for file in sources if file.name == "__init__"}
    for each in packages | {file for file in sources if file.name != "__init__"}:
        is_importable = all(part.isidentifier() and part[0] != "_" for part in each.parts)
        if is_importable and packages.isdisjoint(each.parents):
            yield ".".join(each.parts)


def _roots_of(name: str, checkout: Path, known: list[Path]) -> list[Path]:
    """Search the whole checkout for a module that the known roots lack."""
    parts = name.split(".")
    forms = [Path(*parts, "__init__.py"), Path(*parts).with_suffix(".py")]
    if any((root / form).exists() for root in known for form in forms):
        return []
    found = [at.parents[len(form.parts) - 1] for form in forms for at in checkout.rglob(str(form))]
    return sorted(found, key=lambda root: len(root.parts))[:1]


def _import_roots(base: Path, module: str) -> list[Path]:
    if (base / module / "__init__.py").exists():
        return [base]
    # The package may lie one folder down, as in `lib/` or `python/`.
    nested = [found.parents[1] for found in sorted(base.glob(f"*/{module}/__init__.py"))]
    candidates = [root for root in (base / "src", *nested) if not (root / "__init__.py").exists()]
    return [root for root in dict.fromkeys([*candidates, base]) if root.is_dir()]


def _module_names(roots: list[Path]) -> set[str]:
    modules = {found.stem for root in roots for found in root.glob("*.py")}
    return modules | {found.parent.name for root in roots for found in root.glob("*/__init__.py")}
