"""Builds revisions with a shell command, for a benchmark that is itself a command."""

import json
import logging
import os
import sys
from pathlib import Path
from typing import Any

from perfkit.errors import PerfkitError
from perfkit.files import write_atomically
from perfkit.tracker import processes
from perfkit.tracker.builds import shelf
from perfkit.tracker.builds.builder import WITHOUT_CACHES, Builder
from perfkit.tracker.builds.environments import Environment, Matrix
from perfkit.tracker.builds.guard import command_guard_variables
from perfkit.tracker.builds.revision import Build, Revision
from perfkit.tracker.builds.virtual_environment import UV_DEFAULTS
from perfkit.tracker.processes import ProcessError

log = logging.getLogger(__name__)

_BUILD_SECONDS = 3600.0
_SEARCH_PATHS = ("PATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "PYTHONPATH")


class CommandBuilder(Builder):
    """Incremental builds take turns in two folders, which keep what git does not track."""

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
            executable=sys.executable,
            built=self._project.settings.build is not None,
            installs_itself=False,
            directory=str(self._project.work_dir / "commands"),
            requirements={},
            pip_requirements=[],
            variables={},
            build_variables={},
        )
        return Matrix(available=[environment], missing={})

    def _was_used(self, build: Build) -> bool:
        """A command may also have left something among its temporary files."""
        return True

    def _describe(self, revision: Revision, directory: Path, identified: dict[str, str]) -> Build:
        settings, checkout = self._project.settings, directory / "project"
        variables = self._variables(revision, directory)
        description = settings.model_dump(
            include={"command", "build", "value", "better", "prepare"}
        ) | {
            "directory": variables["ASV_BUILD_DIR"],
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

    def _make(self, revision: Revision, directory: Path, *, is_cached: bool) -> dict[str, Any]:
        config, settings = self._project.config, self._project.settings
        variables = self._variables(revision, directory) | ({} if is_cached else WITHOUT_CACHES)
        # A build that was cut short may have left half a file that looks up to date.
        is_reusable = is_cached and settings.incremental and shelf.restore(directory) is not None
        shelf.unseal(directory)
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
                    shelf.seal(directory)
                raise
        return {"packages": {}, "watched": []}

    def _variables(self, revision: Revision, directory: Path) -> dict[str, str]:
        """A search path that leads into the working tree leads into the checkout first."""
        variables = processes.child_variables(self._scratch) | UV_DEFAULTS
        variables.pop("UV_PROJECT_ENVIRONMENT", None)  # Both sides would fill that one folder.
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
