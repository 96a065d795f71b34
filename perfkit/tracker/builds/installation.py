"""Builds and installs one revision, in a virtual environment on top of asv's."""

import errno
import hashlib
import os
import re
import shlex
import shutil
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from packaging.utils import canonicalize_name

from perfkit.errors import PerfkitError
from perfkit.tracker import processes
from perfkit.tracker.builds.environments import Environment
from perfkit.tracker.builds.guard import Layout, project_distributions
from perfkit.tracker.builds.interpreter import (
    Interpreter,
    distributions,
    inspect_python,
    installed_from,
)
from perfkit.tracker.builds.packages import Installer, site_packages, uninstall, wheel_metadata
from perfkit.tracker.builds.revision import Revision
from perfkit.tracker.processes import ProcessError
from perfkit.tracker.project import AsvConfig

# asv's own defaults fail on a package with any dependency, and reinstall them all per commit.
_BUILD_COMMAND = "python -m pip wheel --no-deps -w {build_cache_dir} {build_dir}"
_INSTALL_COMMAND = "in-dir={env_dir} python -m pip install {wheel_file}"
_PIP_INSTALL = re.compile(r"(?:python[\d.]* -m ?pip|pip3?)((?: -\S+)*) install\b")
_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_NETWORK_ERROR = re.compile("NewConnectionError|ConnectTimeoutError|ReadTimeoutError|ProxyError")


@dataclass
class Installation:
    config: AsvConfig
    layout: Layout
    environment: Environment
    revision: Revision
    directory: Path
    base: Interpreter
    variables: dict[str, str]
    installer: Installer
    install_by_plugin: Callable[..., None]

    def __post_init__(self) -> None:
        self._prefix = self.directory / "env"
        self._python = self._prefix / "bin/python"
        self._checkout = self.directory / "project"
        self._from_index: set[str] = set()
        search = os.pathsep.join([str(self._python.parent), self.variables.get("PATH", "")])
        self.variables = self.variables | {"PATH": search, "PIP_USER": "false"}

    def install(self) -> Interpreter:
        self._create()
        if build := self.config.perfkit.build:
            self.variables["VIRTUAL_ENV"] = str(self._prefix)
            self._run(["/bin/sh", "-c", build], self._checkout / self.layout.subdirectory)
        elif self.environment.installs_itself:
            places = {"prefix": str(self._prefix), "checkout": str(self._checkout)}
            self.install_by_plugin(commit=self.revision.commit, **places)
        elif self.environment.built:
            self._build_and_install()
        self._apply_overrides(only_installed=False)
        python = inspect_python(str(self._python))
        if self.environment.built:
            self._check_origin(python)
        return python

    def releases(self, package: str) -> list[str]:
        self._create_empty()
        try:
            output = self._pip(["index", "versions", "--pre", "--", package])
        except ProcessError as error:
            raise_if_not_the_commit(error)
            output = ""
        if not (listed := re.search(r"^Available versions: (.+)$", output, re.MULTILINE)):
            raise PerfkitError(f"pip finds no release of {package}; check its name and pip's index")
        return listed[1].strip().split(", ")[::-1]

    def _create(self) -> None:
        """Make the environment as asv would have it before the project is built."""
        self._create_empty()
        requirements = self.environment.pip_requirements
        plain = [each[0] for each in requirements if len(each) == 1]
        try:
            for arguments in filter(None, [plain, *(each for each in requirements if each[1:])]):
                self._pip_install(arguments, self.layout.root)
        except ProcessError:
            self._install_one_by_one(requirements)
        # A package that is already here may take part in the build.
        self._apply_overrides(only_installed=True)
        self._uninstall(self.layout.name)

    def _install_one_by_one(self, requirements: list[list[str]]) -> None:
        """asv installs the matrix so, which lets its requirements contradict each other."""
        for arguments in requirements:
            try:
                self._pip_install(arguments, self.layout.root)
            except ProcessError as error:
                raise_if_not_the_commit(error)
                raise PerfkitError(
                    f"{shlex.join(arguments)} cannot be installed in {self.environment.name}: "
                    f'{error}; correct the "matrix", or pass --no-build for a pure-Python project'
                ) from None

    def _create_empty(self) -> None:
        shutil.rmtree(self._prefix, ignore_errors=True)
        self._prefix.mkdir(parents=True)
        self._run([self.base.executable, "-m", "venv", "--without-pip", self._prefix])
        lines = [f"import site; site.addsitedir({each!r})\n" for each in self.base.site_packages]
        # The name sorts last, so that the paths of this environment come before the base's.
        (site_packages(self._prefix) / "~base.pth").write_text("".join(lines))
        for name in ("pip", "pip3"):
            script = self._python.with_name(name)
            script.write_text(f'#!/bin/sh\nexec {shlex.quote(str(self._python))} -m pip "$@"\n')
            script.chmod(0o755)

    def _build_and_install(self) -> None:
        config, builds = self.config, Path(self.environment.directory, "builds")
        before = self._installed()
        inputs = repr([self.revision.commit, before, config.build_command, config.repo_subdir])
        output = builds / hashlib.sha256(inputs.encode()).hexdigest()[:16]
        finished = output.with_suffix(".finished")
        self._run_commands(config.uninstall_command, "", self.directory)
        self.variables["ASV_BUILD_CACHE_DIR"] = str(output)
        if not finished.exists():
            shutil.rmtree(output, ignore_errors=True)
            output.mkdir(parents=True)
            self._run_commands(config.build_command, _BUILD_COMMAND)
            if any(output.iterdir()) and self._installed() != before:
                self._create()  # What the build installed would be absent when it is cached.
        if wheel := self._wheel(output):
            self._uninstall(wheel_metadata(wheel)["Name"])
        self._run_commands(config.install_command, _INSTALL_COMMAND)
        if any(output.iterdir()):
            finished.touch()
        marks = sorted(builds.glob("*.finished"), key=os.path.getmtime, reverse=True)
        kept = {each.stem for each in marks[: config.build_cache_size]}
        for stale in (each for each in marks if each.stem not in kept):
            stale.unlink()
        for stale in (each for each in builds.iterdir() if each.stem not in kept):
            shutil.rmtree(stale)

    def _apply_overrides(self, *, only_installed: bool) -> None:
        installed = dict(self._installed())
        if (release := self.revision.release) and (release[0] in installed or not only_installed):
            self._pip_install(["==".join(release)], self._prefix)
        pins = [
            (name, version)
            for name, version in self.revision.pins
            if installed.get(name) != version and (name in installed or not only_installed)
        ]
        if wanted := [f"{name}=={version}" for name, version in pins if version]:
            self._pip_install(["--no-deps", *wanted], self._prefix)
        for name, version in pins:
            if version is None and not only_installed:
                self._uninstall(name)

    def _check_origin(self, python: Interpreter) -> None:
        """Refuse an installation that cannot be shown to be the commit's."""
        work_dir = self.directory.parent
        remedy = 'make "install_command" install {wheel_file} or {build_dir}'
        if self.config.perfkit.build:
            remedy = "make the build install it, as `pip install .` does"
        for name, found in project_distributions(self.layout, self._checkout, python.path).items():
            origin = installed_from(found)
            is_shared = not Path(str(found.locate_file(""))).is_relative_to(self.directory)
            is_foreign = origin is not None and not origin.is_relative_to(work_dir)
            if is_shared or is_foreign or name in self._from_index:
                raise PerfkitError(
                    f"the installed {name} comes from {origin or 'a package index'}, and not from "
                    f"the commit; {remedy}"
                )

    def _run_commands(
        self, commands: list[str] | str | None, default: str, directory: Path | None = None
    ) -> None:
        from asv import util

        commands = default if commands is None else commands
        for command in filter(None, [commands] if isinstance(commands, str) else commands):
            names = {k[4:].lower(): at for k, at in self.variables.items() if k.startswith("ASV_")}
            if "build_cache_dir" in names and (
                wheel := self._wheel(Path(names["build_cache_dir"]))
            ):
                names["wheel_file"] = str(wheel)
            try:
                words, variables, statuses, given = util.interpolate_command(command, names)
            except (util.UserError, ValueError, IndexError) as error:
                raise ProcessError(str(error).partition(" Available:")[0]) from None
            cwd = self.layout.root / (given or directory or names["build_dir"])
            if (is_pip := _PIP_INSTALL.match(" ".join(words))) and statuses == {0}:
                arguments = [*is_pip[1].split(), *words[words.index("install") + 1 :]]
                self._pip_install(arguments, cwd, variables)
            else:
                self._run(words, cwd, variables, statuses)

    def _wheel(self, output: Path) -> Path | None:
        """Find the project's wheel, among which `pip wheel` may have put its dependencies'."""
        wheels = sorted(output.glob("*.whl"))
        name = canonicalize_name(self.layout.name)
        own = [each for each in wheels if canonicalize_name(each.name.split("-")[0]) == name]
        return (own or wheels)[0] if len(own or wheels) == 1 else None

    def _installed(self) -> list[tuple[str, str]]:
        found = distributions([site_packages(self._prefix), *self.base.site_packages])
        return sorted((name, each.version) for name, each in found.items())

    def _uninstall(self, name: str) -> None:
        if found := distributions([site_packages(self._prefix)]).get(canonicalize_name(name)):
            uninstall(found)
            self._from_index.discard(canonicalize_name(name))

    def _pip_install(
        self, arguments: list[str], directory: Path, variables: dict[str, str] | None = None
    ) -> None:
        pip = partial(self._pip, directory=directory, variables=variables)
        self._from_index |= self.installer.install(pip, arguments, self._prefix, directory)

    def _pip(
        self,
        arguments: Sequence[str | Path],
        directory: Path | None = None,
        variables: dict[str, str] | None = None,
    ) -> str:
        return self._run([self._python, "-m", "pip", *arguments], directory, variables)

    def _run(
        self,
        command: Sequence[str | Path],
        directory: Path | None = None,
        variables: dict[str, str] | None = None,
        statuses: Collection[int] | None = (0,),
    ) -> str:
        return processes.run(
            command,
            self.variables | self.environment.build_variables | (variables or {}),
            directory or self._prefix,
            timeout=self.config.install_timeout,
            activity=f"building {self.revision}",
            statuses=statuses,
        )


def raise_if_not_the_commit(error: Exception) -> None:
    """A full disk or a lost network must not be recorded against a commit."""
    output = f"{error} {getattr(error, 'output', '')}"
    for number in _DISK_ERRORS:
        if os.strerror(number) in output:
            raise OSError(number, os.strerror(number))
    if _NETWORK_ERROR.search(output) and "No matching distribution" in output:
        raise PerfkitError("pip cannot reach its index; check the network, and run again")
