"""Installs packages with pip, and keeps each one so that later builds only link to it."""

import email
import hashlib
import json
import os
import re
import shutil
import zipfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from perfkit.tracker.builds.interpreter import distributions, local_path
from perfkit.tracker.builds.resolution import Package, Resolution
from perfkit.tracker.processes import ProcessError

Pip = Callable[[Sequence[str | Path]], str]
"""Runs pip in a build's environment, with the given arguments."""

_WHEEL = re.compile(r"(.+\.whl)(\[.*\])?")
_FILE_ARGUMENTS = (".", "-r", "-c", "-e", "--requirement", "--constraint", "--editable", "--group")
_REINSTALLING = ("--force-reinstall", "--ignore-installed", "-I")


class PackageCache:
    """The installed files of each package, for one environment of the matrix."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def link(self, package: Package, prefix: Path) -> bool:
        """Install a package that is cached, by hard links. Return whether it was."""
        if not (entry := self._entry(package)).exists():
            return False
        if installed := distributions([site_packages(prefix)]).get(package.name):
            uninstall(installed)
        shutil.copytree(entry, prefix, copy_function=_link, dirs_exist_ok=True)
        for script in (prefix / "bin" / each.name for each in entry.glob("bin/*")):
            # A script names the Python of the build that first installed it.
            if script.is_file() and (text := script.read_bytes()).startswith(b"#!"):
                script.unlink()
                first = re.escape(bytes(prefix.parent.parent)) + rb"/\w/"
                script.write_bytes(re.sub(first, lambda _: bytes(prefix.parent) + b"/", text))
                script.chmod(0o755)
        return True

    def keep(self, package: Package, installed: metadata.Distribution, prefix: Path) -> None:
        partial = self._directory / "partial"
        shutil.rmtree(partial, ignore_errors=True)
        for file in _files(installed):
            if not file.is_relative_to(prefix):
                return
            (partial / file.relative_to(prefix)).parent.mkdir(parents=True, exist_ok=True)
            _link(file, partial / file.relative_to(prefix))
        partial.rename(self._entry(package))

    def _entry(self, package: Package) -> Path:
        digest = hashlib.sha256(package.digest.encode()).hexdigest()[:12]
        return self._directory / f"{package.name}-{package.version}-{digest}"


class Installer:
    """Runs `pip install` for one environment, resolving each set of requirements once a command."""

    def __init__(self, cache: PackageCache, scratch: Path, work_dir: Path) -> None:
        """What pip takes from under `work_dir` is the project itself, and is never cached."""
        self._cache = cache
        self._scratch = scratch
        self._work_dir = work_dir
        self._resolution = Resolution()
        self._resolved: dict[str, list[Package]] = {}

    def install(self, pip: Pip, arguments: list[str], prefix: Path, directory: Path) -> set[str]:
        """Do what `pip install` does in `directory`. Name what came from outside the project."""
        chosen = self._resolve(pip, arguments, prefix, directory)
        shared = [each for each in chosen if each.digest and not self._is_project(each)]
        lacking = [each for each in shared if not self._cache.link(each, prefix)]
        if lacking or len(shared) < len(chosen):
            # The environment is new, and reinstalling would copy what was just linked.
            kept = [each for each in arguments if each not in _REINSTALLING]
            pins = [f"{each.name}=={each.version}" for each in shared]
            pip(["install", *kept, "--constraint", self._constraints(pins)])
        installed = distributions([site_packages(prefix)]) if lacking else {}
        for package in lacking:
            if package.name in installed:
                self._cache.keep(package, installed[package.name], prefix)
        return {each.name for each in shared}

    def _resolve(self, pip: Pip, arguments: list[str], prefix: Path, cwd: Path) -> list[Package]:
        key = _inputs(arguments, prefix, cwd)
        if key in self._resolved:
            return self._resolved[key]
        report = self._scratch / "report.json"

        def solve(constraints: list[str]) -> list[Package] | None:
            options = ["--dry-run", "--report", report, "-c", self._constraints(constraints)]
            try:
                pip(["install", *arguments, *map(str, options)])
            except ProcessError:
                if constraints:
                    return None
                raise
            items = json.loads(report.read_bytes())["install"]
            return [Package.from_report(item) for item in items]

        chosen = self._resolution.resolve(solve) or []
        if key:
            self._resolved[key] = chosen
        return chosen

    def _is_project(self, package: Package) -> bool:
        path = local_path(package.url)
        return bool(path and path.is_relative_to(self._work_dir))

    def _constraints(self, lines: list[str]) -> Path:
        path = self._scratch / "constraints.txt"
        path.write_text("".join(f"{each}\n" for each in lines))
        return path


def site_packages(prefix: Path) -> Path:
    return next(prefix.glob("lib/*/site-packages"))


def uninstall(installed: metadata.Distribution) -> None:
    """Remove a distribution's files. pip would take most of a second to do the same."""
    files = _files(installed)
    for file in files:
        file.unlink()
    site = Path(str(installed.locate_file("")))
    folders = {folder for file in files for folder in file.parents if site in folder.parents}
    for folder in sorted(folders, reverse=True):
        shutil.rmtree(folder / "__pycache__", ignore_errors=True)
        with suppress(OSError):
            folder.rmdir()


def wheel_metadata(wheel: Path) -> email.message.Message:
    with zipfile.ZipFile(wheel) as archive:
        name = min((each for each in archive.namelist() if each.endswith("/METADATA")), key=len)
        return email.message_from_bytes(archive.read(name))


def _inputs(arguments: list[str], prefix: Path, directory: Path) -> str | None:
    """Spell out all that pip's choice depends on, or give None if that includes other files."""
    parts: list[object] = [sorted(each.name for each in site_packages(prefix).glob("*-info"))]
    for argument in arguments:
        if (wheel := _WHEEL.fullmatch(argument)) and (directory / wheel[1]).is_file():
            about = wheel_metadata(directory / wheel[1])
            if not (directory / wheel[1]).resolve().is_relative_to(prefix.parents[1]):
                return None
            parts += [about["Name"], about.get_all("Requires-Dist"), wheel[2]]
        elif os.sep in argument or argument.startswith(_FILE_ARGUMENTS):
            return None
        else:
            parts.append(argument)
    return repr(parts)


def _files(installed: metadata.Distribution) -> list[Path]:
    paths = {Path(os.path.normpath(file.locate())) for file in installed.files or ()}
    return [path for path in paths if path.is_file()]


def _link(source: str | Path, target: str | Path) -> None:
    with suppress(FileNotFoundError):
        os.unlink(target)  # Two packages may both hold a namespace's `__init__.py`.
    try:
        os.link(source, target)
    except OSError:  # Some file systems have no hard links.
        shutil.copy2(source, target)
