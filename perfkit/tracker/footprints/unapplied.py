"""Finds a change that could not take effect, so that equal timings say nothing about it."""

import os
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name

from perfkit.tracker.builds.guard import Layout
from perfkit.tracker.builds.interpreter import distributions
from perfkit.tracker.builds.revision import Build
from perfkit.tracker.footprints import file_kinds as kinds
from perfkit.tracker.footprints.footprint import Footprint
from perfkit.tracker.footprints.requirements import REQUIREMENT_FILE, requirements, rules_out
from perfkit.tracker.project import METADATA_FILES, Project

_BUILDS_EXTENSIONS = re.compile(
    rb"ext.modules|Extension\(|[Cc]ython|cffi|maturin|scikit.build|mesonpy|setuptools.rust"
    rb"|pybind11|nanobind"
)
# These run or install the benchmarks, and are no part of what is timed.
_HARNESS = re.compile(r"pytest.*|pluggy|iniconfig|asv.*|pympler|coverage|pip|setuptools|wheel")


class Unapplied(NamedTuple):
    file: str
    """As the repository names it."""
    problem: str
    remedy: str


class Changes:
    """The changed sources and requirements of two builds, and which of them a run needed."""

    def __init__(
        self,
        project: Project,
        layout: Layout,
        builds: Sequence[Build],
        changed: Sequence[str],
        is_built: bool,
    ) -> None:
        self._project = project
        self._layout = layout
        self._checkouts = [each.directory / "project" for each in builds]
        self._changed = changed
        self._is_built = is_built

    def unapplied(self, footprints: Sequence[Footprint]) -> Iterator[Unapplied]:
        if not self._is_built:
            for name in self._uncompiled(footprints):
                yield Unapplied(name, "was not compiled", self._remedy(None))
        for name, package, asked in self._requirements:
            loaded = [_loaded(each, package) for each in footprints]
            versions = {each.version for each in loaded if each}
            is_shared = len(versions) == 1 and all(loaded)
            if is_shared and (not self._is_built or any(rules_out(at, *versions) for at in asked)):
                problem = f"asks for another {package}, but both sides loaded {min(versions)}"
                yield Unapplied(name, problem, self._remedy(name))

    def _uncompiled(self, footprints: Sequence[Footprint]) -> Iterator[str]:
        """A source is the measured package's if it lies in it, or if that builds extensions."""
        read = {
            os.path.relpath(path, checkout)
            for footprint, checkout in zip(footprints, self._checkouts, strict=True)
            for path in footprint.read | footprint.compiled
            if path.startswith(f"{checkout}/")
        }
        packages = tuple(
            at.removesuffix("__init__.py") for at in read if at.endswith("/__init__.py")
        )
        for name in self._sources:
            if name in read and name not in METADATA_FILES:
                continue  # The run itself compiles it.
            if not any(each.endswith(".py") for each in read) or (
                not kinds.OTHER_COMPILED_SOURCE.search(name)
                and (name.startswith(packages) or self._builds_extensions)
            ):
                yield name

    @cached_property
    def _sources(self) -> list[str]:
        def is_source(name: str) -> bool:
            return bool(
                kinds.NATIVE_SOURCE.search(name) or kinds.OTHER_COMPILED_SOURCE.search(name)
            )

        def holds_source(submodule: Path) -> bool:
            return submodule.is_dir() and any(is_source(each.name) for each in submodule.rglob("*"))

        return [
            name
            for name in self._changed
            if not kinds.is_aside(name)
            and (is_source(name) or holds_source(self._checkouts[1] / name))
        ]

    @cached_property
    def _builds_extensions(self) -> bool:
        folders = (checkout / self._layout.subdirectory for checkout in self._checkouts)
        files = (folder / name for folder in folders for name in METADATA_FILES)
        return any(at.is_file() and _BUILDS_EXTENSIONS.search(at.read_bytes()) for at in files)

    @cached_property
    def _requirements(self) -> list[tuple[str, str, list[set[str]]]]:
        """List each changed requirement's file and package, and what each side asks of it."""
        found = []
        own = canonicalize_name(self._layout.name)
        for name in filter(REQUIREMENT_FILE.search, self._changed):
            if kinds.is_aside(name) or re.search(r"\b(docs?|lint)\b", os.path.basename(name)):
                continue
            sides = [requirements(checkout / name) for checkout in self._checkouts]
            for package in sorted({*sides[0], *sides[1]} - {own}):
                asked = [side.get(package, set()) for side in sides]
                if asked[0] != asked[1] and not _HARNESS.fullmatch(package):
                    found.append((name, package, asked))
        return found

    def _remedy(self, requirement_file: str | None) -> str:
        settings, name = self._project.settings, os.path.basename(requirement_file or "")
        if settings.harness == "asv" and not settings.statement:
            if self._is_built:
                return f'make "install_command" install what {name} asks for'
            if self._project.config.environment_type in ("existing", "source-tree"):
                return 'set "environment_type" to "virtualenv", so that each commit is built'
            return "leave out --no-build"
        if name == "uv.lock":
            return "pass --build 'uv sync --locked'"
        if settings.command:
            step = (
                "installs it inside the checkout" if name else "compiles it, such as --build make"
            )
            return f"pass --build with the command that {step}"
        listed = f"-r {requirement_file} " if name.endswith((".txt", ".in")) else ""
        return f"pass --build 'pip install {listed}.'"


def _loaded(footprint: Footprint, package: str) -> metadata.Distribution | None:
    """Find the installed package, if any of its modules was loaded."""
    for site in {found[1] for path in footprint.read if (found := kinds.INSTALLED.fullmatch(path))}:
        if installed := distributions([site]).get(package):
            modules = (each for each in installed.files or () if each.suffix in (".py", ".so"))
            if any(f"{site}/{each}" in footprint.read for each in modules):
                return installed
    return None
