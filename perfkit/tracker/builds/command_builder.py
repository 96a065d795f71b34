"""Builds revisions with a shell command, for a benchmark that is itself a command."""

import hashlib
import json
import logging
import os
import shutil
import sys
from pathlib import Path

from perfkit.errors import PerfkitError
from perfkit.files import write_atomically
from perfkit.tracker import processes
from perfkit.tracker.builds.builder import Builder
from perfkit.tracker.builds.environments import Environment, Matrix
from perfkit.tracker.builds.guard import command_guard_variables
from perfkit.tracker.builds.revision import Build, Revision
from perfkit.tracker.processes import ProcessError

log = logging.getLogger(__name__)

_BUILD_SECONDS = 3600.0
_SEARCH_PATHS = ("PATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "PYTHONPATH")
_STATE_FILE = "state"


class CommandBuilder(Builder):
    """A build is cached where it was made, since it may hold its own path, as an RPATH does.

    Incremental builds take turns in two folders, which keep what git does not track.
    """

    def list_releases(self, revision: Revision, package: str) -> list[str]:
        raise PerfkitError("a command has no packages that perfkit installs; leave out --package")

    def _list_environments(self) -> Matrix:
        if self._options.pythons:
            raise PerfkitError("a command names its own Python; leave out --python")
        if self._options.no_build and self._project.settings.build:
            raise PerfkitError("the command has a build; leave out --no-build, or the build")
        environment = Environment(
            name="command",
            kind="command",
            python="",
            asked_for=None,
            executable=None,
            built=self._project.settings.build is not None,
            installs_itself=False,
            directory=str(self._project.work_dir / "commands"),
            requirements={},
            pip_requirements=[],
            variables={},
            build_variables={},
        )
        return Matrix(available=[environment], missing={})

    def _directory_for(self, revision: Revision) -> Path:
        settings, parent = self._project.settings, Path(self.matrix.find().directory)
        inputs = [self._recipe, "incremental" if settings.incremental else revision.commit]
        name = hashlib.sha256(repr(inputs).encode()).hexdigest()[:12]
        taken = [each.directory for each in self._builds]
        free = [at for side in "ab" if (at := parent / f"{name}-{side}") not in taken]
        return max(free, key=lambda at: _state(at) == revision.commit)

    def _build(self, revision: Revision, directory: Path) -> Build:
        settings, checkout = self._project.settings, directory / "project"
        variables = self._variables(revision, directory)
        if _state(directory) != revision.commit:
            self._make_room(directory)
            self._check_out_and_build(revision, directory, variables)
        (directory / _STATE_FILE).touch()
        description = settings.model_dump(include={"command", "build", "value", "better"}) | {
            "checkout": str(checkout),
            "directory": variables["ASV_BUILD_DIR"],
            "working_tree": str(self._layout.working_tree or ""),
        }
        write_atomically(directory / "suite.json", json.dumps(description))
        guard = command_guard_variables(self._layout, checkout, variables.get("PYTHONPATH"))
        return Build(
            revision=revision,
            directory=directory,
            scratch=Path(variables["TMPDIR"]),
            suite=directory / "suite.json",
            python=sys.executable,
            python_version="",
            variables=variables | guard,
            packages={},
        )

    def _check_out_and_build(
        self, revision: Revision, directory: Path, variables: dict[str, str]
    ) -> None:
        config, settings = self._project.config, self._project.settings
        # A build that was cut short may have left half a file that looks up to date.
        is_reusable = settings.incremental and _state(directory) is not None
        (directory / _STATE_FILE).unlink(missing_ok=True)
        shutil.rmtree(directory / "libraries", ignore_errors=True)
        self._staging.check_out(revision.commit, directory / "project", clean=not is_reusable)
        where = Path(variables["ASV_BUILD_DIR"])
        if not where.is_dir():
            raise ProcessError(f"the commit has no folder {self._layout.subdirectory}")
        if settings.build:
            log.info("  building %s", revision)
            is_declared = "install_timeout" in config.model_fields_set
            try:
                processes.run(
                    ["/bin/sh", "-c", settings.build],
                    variables,
                    where,
                    timeout=config.install_timeout if is_declared else _BUILD_SECONDS,
                    activity=f"building {revision}",
                )
            except ProcessError as error:
                if not str(error).startswith(("timed out", "killed")):
                    write_atomically(directory / _STATE_FILE, "failed")
                raise
        write_atomically(directory / _STATE_FILE, revision.commit)

    def _variables(self, revision: Revision, directory: Path) -> dict[str, str]:
        """A search path that leads into the working tree leads into the checkout first."""
        variables = processes.child_variables(self._scratch)
        variables |= self._asv_variables(self.matrix.find(), revision, directory)
        variables["PWD"] = variables["ASV_BUILD_DIR"]
        tree = self._layout.working_tree
        for name in variables.keys() & _SEARCH_PATHS:
            entries = []
            for entry in variables[name].split(os.pathsep):
                if (
                    tree
                    and os.path.isabs(entry)
                    and (at := Path(entry).resolve()).is_relative_to(tree)
                ):
                    entries.append(str(directory / "project" / at.relative_to(tree)))
                entries.append(entry)
            variables[name] = os.pathsep.join(entries)
        return variables

    def _make_room(self, directory: Path) -> None:
        """Remove the builds that were used longest ago, and those that did not finish."""
        in_use = {directory, *(each.directory for each in self._builds)}
        others = [each for each in directory.parent.glob("*") if each not in in_use]
        finished = [each for each in others if _state(each) is not None]
        finished.sort(key=lambda each: (each / _STATE_FILE).stat().st_mtime, reverse=True)
        room = max(self._project.config.build_cache_size, 2) - len(in_use)
        for stale in set(others) - set(finished[:room]):
            (stale / _STATE_FILE).unlink(missing_ok=True)
            shutil.rmtree(stale, ignore_errors=True)

    @property
    def _recipe(self) -> list[str | None]:
        """What a build depends on beside its commit, as far as that can be known."""
        names = ("CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "RUSTFLAGS", "PATH")
        place = [str(self._project.work_dir), self._layout.subdirectory]
        return [self._project.settings.build, *place, *map(os.environ.get, names)]


def _state(directory: Path) -> str | None:
    """The commit that is built there, `failed`, or None if no build ran to its end."""
    file = directory / _STATE_FILE
    return file.read_text() if file.exists() else None
