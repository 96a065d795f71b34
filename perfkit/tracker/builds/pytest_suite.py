"""Lays the working tree's pytest suite over a checkout, so that one suite runs at every commit.

Tests import their neighbours and read files by relative paths, so they must lie in the checkout.
"""

import json
import os
import re
import shutil
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from perfkit.tracker.git import GitError, git
from perfkit.tracker.project import Project

# Elsewhere, tests may lie beside the code under test, which must stay the commit's.
_TEST_FOLDER = re.compile(r"((unit|perf|performance)_?)?(tests?|bench(es|marks?|marking)?)", re.I)
_TEST_MODULE = re.compile(r"((test|bench)_.*|.*_(test|bench|benchmark))\.py")
_TEST_CODE = re.compile(rb"def test|def \w+\([^)]*\bbenchmark\b")
_NOT_ENTERED = re.compile(r"\..*|__pycache__|node_modules")
# pytest takes the first of these that has its section.
_CONFIG_FILES = {
    "pytest.toml": b"",
    ".pytest.toml": b"",
    "pytest.ini": b"",
    ".pytest.ini": b"",
    "pyproject.toml": b"tool.pytest",
    "tox.ini": rb"(?m)^\[pytest\]",
    "setup.cfg": rb"(?m)^\[tool:pytest\]",
}
# A project that uses pytest-codspeed says so in one of these.
_TOOLING = (
    "*.toml",
    "*.txt",
    "*.in",
    "*.cfg",
    "*.ini",
    "*.lock",
    "*.y*ml",
    "*setup.py",
    "*conftest.py",
)


@dataclass(frozen=True)
class PytestSuite:
    project: Project
    working_tree: Path | None
    _judged: dict[Path, bool] = field(default_factory=dict)

    def files(self) -> list[Path]:
        """List all that comes from the working tree."""
        path, whole = self._path, self._test_folder
        inside = (each for each in self._walk(whole or path) if whole or self._is_test(each))
        around = (folder / "conftest.py" for folder in self._folders)
        found = {path, *inside, *around, *filter(None, [self._config_file])}
        return sorted(each for each in found if each.is_file())

    def lay_over(self, checkout: Path, directory: Path) -> Path:
        """Return the file that describes the suite to the worker, which runs in `directory`."""

        def place(path: Path) -> Path:
            return checkout / path.relative_to(self._top)

        config = self._config_file
        if self._test_folder:
            _clear(place(self._test_folder), checkout)
        # The commit keeps its own pyproject.toml, which more than pytest may read.
        is_shared = config is None or _CONFIG_FILES[config.name]
        copy = place(config) if config else directory / "pytest.ini"
        if not place(self._path).is_relative_to(copy.parent):
            copy = checkout / copy.name
        copy = copy.with_name(f".perfkit-{copy.name}") if is_shared else copy
        for file in self.files():
            shutil.copy2(file, _clear(copy if file == config else place(file), checkout))
        if config is None:
            _clear(copy, checkout).touch()
        places = {
            "path": place(self._path),
            "config_file": copy,
            "checkout": checkout,
            "directory": directory if directory.is_dir() else checkout,
            "uses_codspeed": self._uses_codspeed,
        }
        description = checkout.with_name("suite") / "pytest.json"
        description.parent.mkdir()
        description.write_text(json.dumps(places, default=str))
        return description

    @property
    def _path(self) -> Path:
        return self.project.benchmark_dir

    @property
    def _top(self) -> Path:
        """The folder whose counterpart is the checkout."""
        tops = filter(None, [self.working_tree, self.project.root, self._path.parent])
        return next(filter(self._path.is_relative_to, tops))

    @property
    def _folders(self) -> list[Path]:
        """The folders that hold the path, innermost first."""
        folders = (self._path, *self._path.parents)
        return [each for each in folders if each.is_dir() and each.is_relative_to(self._top)]

    @property
    def _test_folder(self) -> Path | None:
        """The outermost folder round the path that holds only tests, by its name."""
        return next((at for at in self._folders[-2::-1] if self._holds_tests(at)), None)

    @property
    def _config_file(self) -> Path | None:
        for folder in self._folders:
            for name, section in _CONFIG_FILES.items():
                if (folder / name).is_file() and _has_section(folder / name, section):
                    return folder / name
        return None

    def _is_test(self, file: Path) -> bool:
        folders = (self._path / each for each in file.relative_to(self._path).parents[:-1])
        return (
            file.name == "conftest.py"
            or _is_test_module(file)
            or any(map(self._holds_tests, folders))
        )

    def _holds_tests(self, folder: Path) -> bool:
        """Inside a package, a folder with such a name may be a part of the library."""
        if folder.name == self.project.config.project or not _TEST_FOLDER.fullmatch(folder.name):
            return False
        if folder not in self._judged:
            is_library = (folder.parent / "__init__.py").exists() and not (
                ("test" in folder.name.lower() or self._path.is_relative_to(folder))
                and any(map(_is_test_module, self._walk(folder)))
            )
            self._judged[folder] = not is_library
        return self._judged[folder]

    @property
    def _uses_codspeed(self) -> bool:
        with suppress(GitError):  # git also fails where it finds nothing.
            return bool(git(self._top, "grep", "-il", "--untracked", "codspeed", "--", *_TOOLING))
        return False

    def _walk(self, top: Path) -> Iterator[Path]:
        outputs = self.project.outputs
        for folder, folders, files in os.walk(top, followlinks=True):
            folders[:] = [
                name
                for name in folders
                if not (_NOT_ENTERED.fullmatch(name) or (at := Path(folder, name)) in outputs)
                and not ((at / "pyvenv.cfg").exists() or at.resolve() in at.parents)
            ]
            yield from (Path(folder, name) for name in files)


def _is_test_module(file: Path) -> bool:
    is_named = _TEST_MODULE.fullmatch(file.name) and file.is_file()
    return bool(is_named and _TEST_CODE.search(file.read_bytes()))


def _clear(path: Path, checkout: Path) -> Path:
    """Make room for a file. A commit's link is removed, since it may lead out of the checkout."""
    for part in reversed([path, *path.relative_to(checkout).parents[:-1]]):
        if (checkout / part).is_symlink() or (checkout / part).is_file():
            (checkout / part).unlink()
    shutil.rmtree(path, ignore_errors=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _has_section(file: Path, section: bytes) -> bool:
    if file.name != "pyproject.toml":
        return bool(re.search(section, file.read_bytes()))
    try:
        return "pytest" in tomllib.loads(file.read_text("utf-8-sig")).get("tool", {})
    except ValueError:
        return True  # pytest then says what is wrong with it.
