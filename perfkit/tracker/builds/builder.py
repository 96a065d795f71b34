"""The builder: it keeps any two revisions built, side by side."""

import json
import logging
import os
import shutil
import sys
import uuid
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name
from pydantic import BaseModel, ConfigDict

from perfkit.errors import PerfkitError
from perfkit.tracker import processes
from perfkit.tracker.builds.environments import Environment, Matrix
from perfkit.tracker.builds.guard import Layout, guard_variables, project_distributions
from perfkit.tracker.builds.installation import Installation, raise_if_not_the_commit
from perfkit.tracker.builds.interpreter import Interpreter, distributions, inspect_python
from perfkit.tracker.builds.packages import Installer, PackageCache
from perfkit.tracker.builds.pytest_suite import PytestSuite
from perfkit.tracker.builds.revision import Build, Revision, Unmeasurable
from perfkit.tracker.builds.staging import StagingRepository, SubmoduleError
from perfkit.tracker.builds.suite_copy import copy_suite
from perfkit.tracker.processes import ProcessError
from perfkit.tracker.project import Project

log = logging.getLogger(__name__)

# The names are of one length, so that neither side's paths or memory layout differ.
_SLOT_NAMES = ("a", "b")
# These are installed beside the project, but never at work in a benchmark.
_BUILD_TOOLS = {"pip", "setuptools", "wheel", "build"}
_CREATING_SECONDS = 3600.0


class BuildOptions(BaseModel):
    model_config = ConfigDict(frozen=True)

    no_build: bool = False
    pythons: tuple[str, ...] = ()
    """Versions or paths that replace the configuration's `pythons`."""


class Builder:
    """Every build starts from an empty environment, so none depends on what was built before."""

    def __init__(
        self, project: Project, staging: StagingRepository, options: BuildOptions, scratch: Path
    ) -> None:
        self._project = project
        self._staging = staging
        self._options = options
        self._scratch = scratch
        tree = staging.working_tree.path if staging.working_tree else None
        subdirectory = project.config.repo_subdir or ""
        suite = None if project.settings.pytest else project.benchmark_dir
        self._layout = Layout(project.config.project, subdirectory, tree, project.root, suite)
        self._builds: list[Build] = []
        """The least recently used comes first."""
        self._failures: dict[Revision, Unmeasurable] = {}
        self._bases: dict[str, tuple[Interpreter, dict[str, str], Installer]] = {}
        self.matrix = self._list_environments()

    def build(self, revision: Revision, *, beside: Build | None = None) -> Build:
        """Build a revision unless it is ready. The build `beside` is neither reused nor lost."""
        if revision in self._failures:
            raise self._failures[revision]
        others = [each for each in self._builds if each is not beside]
        build = next((each for each in others if each.revision == revision), None)
        if build or len(self._builds) == len(_SLOT_NAMES):
            self._builds.remove(build or others[0])
        if build is None:
            try:
                build = self._build(revision, self._directory_for(revision))
            except (ProcessError, SubmoduleError) as error:
                raise_if_not_the_commit(error)
                failure = Unmeasurable(revision, "build", f"the build failed: {error}")
                raise self._failures.setdefault(revision, failure) from None
        self._builds.append(build)
        return build

    def build_pair(self, before: Revision, after: Revision) -> tuple[Build, Build]:
        spared = next((each for each in self._builds if each.revision == after != before), None)
        first = self.build(before, beside=spared)
        return first, self.build(after, beside=first)

    def list_releases(self, revision: Revision, package: str) -> list[str]:
        environment = self.matrix.find(revision.environment)
        return self._installation(environment, revision, self._scratch / "index").releases(package)

    def _list_environments(self) -> Matrix:
        matrix = self._set_up(None)
        if self._project.settings.build and not self._options.no_build:
            for environment in matrix["available"]:
                environment["built"] = True
        return Matrix.model_validate(matrix)

    def _directory_for(self, revision: Revision) -> Path:
        taken = [each.directory.name for each in self._builds]
        return self._project.work_dir / next(each for each in _SLOT_NAMES if each not in taken)

    def _build(self, revision: Revision, directory: Path) -> Build:
        environment, checkout = self.matrix.find(revision.environment), directory / "project"
        for stale in directory.glob("*"):
            if stale != checkout:
                shutil.rmtree(stale)
        self._staging.check_out(revision.commit, checkout)
        python, variables, _ = self._base(environment)
        variables = variables | self._asv_variables(environment, revision, directory)
        if environment.built or revision.release or revision.pins:
            log.info("  %s %s", "building" if environment.built else "installing", revision)
            installation = self._installation(environment, revision, directory)
            python, variables = installation.install(), installation.variables
        own = project_distributions(self._layout, checkout, python.path)
        left_out = _BUILD_TOOLS | own.keys() | {canonicalize_name(self._layout.name)}
        installed = sorted(distributions(python.path).items())
        suite = self._place_suite(python, directory)
        guard = guard_variables(self._layout, checkout, python.path, built=environment.built)
        return Build(
            revision=revision,
            directory=directory,
            scratch=Path(variables["TMPDIR"]),
            suite=suite,
            python=python.executable,
            python_version=python.version,
            variables=variables | environment.variables | guard,
            packages={name: each.version for name, each in installed if name not in left_out},
        )

    def _place_suite(self, python: Interpreter, directory: Path) -> Path:
        project, tree, checkout = self._project, self._layout.working_tree, directory / "project"
        if not project.settings.pytest:
            return copy_suite(project, tree, directory / "suite")
        if "pytest" not in distributions(python.path):
            raise PerfkitError(
                f"{python.executable} has no pytest; pass --python with the one that runs your "
                'tests, or add pytest to the "matrix" of a configuration that builds its own'
            )
        return PytestSuite(project, tree).lay_over(checkout, checkout / self._layout.subdirectory)

    def _installation(
        self, environment: Environment, revision: Revision, directory: Path
    ) -> Installation:
        python, variables, installer = self._base(environment)
        variables = variables | self._asv_variables(environment, revision, directory)

        def install_by_plugin(**arguments: str) -> None:
            self._ask_asv(environment.name, **arguments)

        return Installation(
            self._project.config,
            self._layout,
            environment,
            revision,
            directory,
            python,
            variables,
            installer,
            install_by_plugin,
        )

    def _base(self, environment: Environment) -> tuple[Interpreter, dict[str, str], Installer]:
        """Make the part of an environment that all of its builds share, and never change."""
        if environment.name not in self._bases:
            executable, variables = environment.executable, processes.child_variables(self._scratch)
            if environment.built and environment.kind != "source-tree":
                log.info("  preparing %s", environment.name)
                executable, variables = self._set_up(environment.name)
            for name in ("PYTHONPATH", "ASV_PYTHONPATH", "PERFKIT_GUARD"):
                variables.pop(name, None)
            cache = PackageCache(Path(environment.directory, "packages"))
            installer = Installer(cache, self._scratch, self._project.work_dir)
            self._bases[environment.name] = inspect_python(str(executable)), variables, installer
        return self._bases[environment.name]

    def _asv_variables(
        self, environment: Environment, revision: Revision, directory: Path
    ) -> dict[str, str]:
        temporary = self._scratch / uuid.uuid4().hex[:8]
        temporary.mkdir()
        return {
            "ASV": "true",
            "ASV_PROJECT": self._layout.name,
            "ASV_CONF_DIR": str(self._project.root),
            "ASV_ENV_NAME": environment.name,
            "ASV_ENV_DIR": str(directory / "env"),
            "ASV_ENV_TYPE": environment.kind,
            "ASV_COMMIT": revision.commit,
            "ASV_BUILD_DIR": os.path.normpath(directory / "project" / self._layout.subdirectory),
            "TMPDIR": str(temporary),
        }

    def _set_up(self, name: str | None) -> Any:
        """Ask asv for something whose failure is the configuration's fault, and no commit's."""
        try:
            return self._ask_asv(name)
        except ProcessError as error:
            raise_if_not_the_commit(error)
            raise PerfkitError(
                f"asv cannot set up its environment: {str(error).rstrip('.')}; install what it "
                f"lacks, correct {self._project.config_path.name}, or pass --no-build for a "
                "pure-Python project"
            ) from None

    def _ask_asv(self, name: str | None, **arguments: str) -> Any:
        project, file = self._project, self._scratch / "asv.json"
        config = project.raw_config | {"env_dir": str(project.work_dir / "environments")}
        request = {"config": config, "name": name, **self._options.model_dump(), **arguments}
        file.write_text(json.dumps(request))
        processes.run(
            [sys.executable, "-P", "-m", "perfkit.tracker.builds.asv_environments", file],
            processes.child_variables(self._scratch),
            project.root,
            timeout=_CREATING_SECONDS,
            activity=f"preparing {name or 'the environments'}",
        )
        return json.loads(file.read_bytes())
