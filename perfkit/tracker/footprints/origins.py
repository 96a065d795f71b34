"""Refuses a run that took the project's code from anywhere but its own build."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from filecmp import cmp
from functools import cached_property
from pathlib import Path

import perfkit
from perfkit.tracker.builds.guard import Layout
from perfkit.tracker.builds.revision import Build
from perfkit.tracker.builds.suite_copy import suite_files
from perfkit.tracker.footprints import file_kinds as kinds
from perfkit.tracker.footprints.footprint import Footprint
from perfkit.tracker.project import Project

_NOT_FILES = ("/proc/", "/sys/", "/dev/")


class Origins:
    """Judges each file that one side read. `builds` are that side's, and then the other's."""

    def __init__(
        self, project: Project, layout: Layout, builds: Sequence[Build], changed: Sequence[str]
    ) -> None:
        self._project = project
        self._layout = layout
        self._builds = builds
        self._checkouts = [each.directory / "project" for each in builds]
        self._changed = changed
        self._innocent: set[str] = set()

    def refusal(self, footprint: Footprint) -> str | None:
        """Say which file shows that the wrong code ran, and how to mend that."""
        build = self._builds[0]
        own = tuple(f"{each}/" for each in (build.directory, build.scratch))
        inside = {each for each in footprint.read if each.startswith(own)}
        own_names = {_program_name(each) for each in inside}
        for path in sorted(footprint.read - inside - self._innocent):
            if (
                not path.startswith(_NOT_FILES)
                and os.path.isfile(path)
                and not self.is_exempt(path)
            ):
                if problem := self._of_other_side(path) or self._of_tree(path):
                    return problem
                if path in footprint.written:
                    continue  # The run made it.
                if self._is_installed_copy(path):
                    return self._refuse_copy(path)
                if self._has_namesake(path, is_run=path in footprint.executed):
                    if _program_name(path) not in own_names:
                        return self._refuse_copy(path)
                    continue  # A wrapper may call its namesake, but another benchmark may not.
            self._innocent.add(path)
        return None

    def refusal_of_whole_run(self, footprint: Footprint) -> str | None:
        """A command that ends without reading its checkout measures the same at every commit."""
        is_unread = not any(each.startswith(f"{self._checkouts[0]}/") for each in footprint.read)
        if self._project.settings.command and is_unread and not footprint.blind:
            return f"the command reads no file of the commit's checkout; {self._remedy}"
        return None

    def is_exempt(self, path: str) -> bool:
        return f"{path}/".startswith(self._exempt)

    def _of_other_side(self, path: str) -> str | None:
        folders = (at for each in self._builds[1:] for at in (each.directory, each.scratch))
        if any(path.startswith(f"{each}/") for each in folders):
            return f"it reads {path}, which the other side built; build inside the checkout alone"
        return None

    def _of_tree(self, path: str) -> str | None:
        tree = self._layout.working_tree
        if not (tree and path.startswith(f"{tree}/")):
            return None
        name = os.path.relpath(path, tree)
        if self._is_third_party(name) or re.search(r"(^|/)\.git/|\.(egg|dist)-info/", name):
            return None
        twins = [each / name for each in self._checkouts]
        if not any(at.is_file() and not at.samefile(path) for at in twins):
            if not self._is_built_from_source(path):
                return None
        elif not kinds.is_code(path) and not kinds.is_compiled(path):
            if all(at.is_file() and cmp(at, path, shallow=False) for at in twins):
                return None  # It is the very data that each commit has.
            remedy = "name it by a relative path"
            if not self._project.settings.command:
                remedy = "find it from the project's package, or move it into the suite's folder"
            return f"it reads the working tree's {name}, and not the commit's; {remedy}"
        return f"it runs the working tree's {name}, and not the commit's; {self._remedy}"

    def _is_third_party(self, name: str) -> bool:
        tree, folders = self._layout.working_tree, Path(name).parents[:-1]
        return any(
            each.name in kinds.THIRD_PARTY_FOLDERS or kinds.is_environment(f"{tree}/{each}")
            for each in folders
        )

    def _is_built_from_source(self, path: str) -> bool:
        """An untracked program may be the project's, or a script made from one of its name."""
        sources = (kinds.NATIVE_SOURCE, kinds.OTHER_COMPILED_SOURCE)
        if kinds.is_compiled(path):
            names = (at for at in self._files if not kinds.is_aside(at))
            return any(source.search(at) for at in names for source in sources)
        stem = Path(path).stem
        return bool(kinds.SCRIPT.search(path)) and any(
            Path(at).stem == stem and any(kind.search(at) for kind in (*sources, kinds.SCRIPT))
            for at in self._files
        )

    def _is_installed_copy(self, path: str) -> bool:
        """Whether it is one of the project's Python modules, wherever it was installed from."""
        if not path.endswith((".py", ".so")):
            return False
        if installed := kinds.INSTALLED.fullmatch(path):
            names = [installed[2]]
        elif kinds.STANDARD_LIBRARY.match(path):
            return False
        else:
            tops = (at for at in Path(path).parents if at.name in self._modules)
            names = [
                os.path.relpath(path, top.parent)
                for top in tops
                if not (top.parent / "__init__.py").exists() and (top / "__init__.py").exists()
            ]
        for name in names:
            top, is_package, _ = name.partition("/")
            if root := self._modules.get(top.partition(".")[0]):
                # An extension has no file in an unbuilt checkout, but its package has.
                is_extension = is_package and name.endswith(".so") and (root / name).parent.is_dir()
                if is_extension or (root / name).is_file():
                    return True
        return False

    def _has_namesake(self, path: str, *, is_run: bool) -> bool:
        """Whether the checkout has a program of that name, or a commit has this very file."""
        if (is_run or ".so" in path) and (program := self._programs.get(_program_name(path))):
            return kinds.is_compiled(program) == kinds.is_compiled(path)
        names = (at for at in self._changed if os.path.basename(at) == os.path.basename(path))
        versions = (checkout / name for name in names for checkout in self._checkouts)
        is_code = kinds.is_code(path) and os.path.getsize(path) > 0
        return is_code and any(at.is_file() and cmp(at, path, shallow=False) for at in versions)

    def _refuse_copy(self, path: str) -> str:
        return f"it runs {path}, a copy of the project that is not the commit's; {self._remedy}"

    @property
    def _remedy(self) -> str:
        if self._project.settings.command:
            return (
                "build inside the checkout with --build, and name what it makes by a relative "
                "path (for Python, put the checkout on PYTHONPATH)"
            )
        if self._project.settings.pytest or self._project.settings.statement:
            return "uninstall that copy, or pass --build 'pip install .'"
        return "uninstall that copy, or let asv.conf.json build each commit in a virtualenv"

    @cached_property
    def _exempt(self) -> tuple[str, ...]:
        """The suite, perfkit itself, and any script that the command names."""
        folders = [*self._layout.shared_folders]
        if self._project.settings.pytest:
            folders += suite_files(self._project, self._layout.working_tree)
        if perfkit.__name__ not in self._modules:
            folders.append(Path(perfkit.__file__).resolve().parent)
        return tuple(f"{each}/" for each in (*folders, *self._drivers()))

    def _drivers(self) -> Iterator[str]:
        settings, tree = self._project.settings, self._layout.working_tree
        for line in filter(None, [settings.command, settings.prepare]):
            with suppress(ValueError):
                for word in shlex.split(line):
                    path = os.path.expanduser(os.path.expandvars(word.rpartition("=")[2]))
                    real = os.path.realpath(path.strip("<>;"))
                    is_named = path.strip("<>").startswith("/") and real.startswith(f"{tree}/")
                    if is_named and os.path.isfile(real) and not kinds.is_compiled(real):
                        yield real

    @cached_property
    def _modules(self) -> dict[str, Path]:
        """The project's own top-level modules, each with the folder that it is imported from."""
        found = self._layout.modules(self._checkouts[0])
        return {name: root for name, root in found.items() if not kinds.is_aside(f"{name}/")}

    @cached_property
    def _files(self) -> list[str]:
        """The checkout's files, less any packages that its build installed there."""
        checkout, names = self._checkouts[0], list[str]()
        for folder, folders, files in os.walk(checkout):
            folders[:] = [
                name
                for name in folders
                if name not in (".git", *kinds.THIRD_PARTY_FOLDERS)
                and not kinds.is_environment(f"{folder}/{name}")
            ]
            names += [f"{folder}/{name}".removeprefix(f"{checkout}/") for name in files]
        return names

    @cached_property
    def _programs(self) -> dict[str, str]:
        paths = (f"{self._checkouts[0]}/{name}" for name in self._files if not kinds.is_aside(name))
        runnable = (at for at in paths if ".so" in os.path.basename(at) or os.access(at, os.X_OK))
        return {_program_name(at): at for at in runnable if not os.path.islink(at)}


def _program_name(path: str) -> str:
    """A library's version is no part of its name."""
    return re.sub(r"\.so(\.[\d.]+)?$", ".so", os.path.basename(path))
