"""The builder: it keeps any two revisions built, side by side."""

import json
import logging
import os
import sys
import uuid
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from packaging.utils import canonicalize_name
from pydantic import BaseModel, ConfigDict

from perfkit.errors import PerfkitError
from perfkit.tracker import processes
from perfkit.tracker.builds import shelf
from perfkit.tracker.builds.environments import Environment, Matrix
from perfkit.tracker.builds.guard import Layout, guard_variables, project_distributions
from perfkit.tracker.builds.index import Index
from perfkit.tracker.builds.installation import BUILD_TOOLS, Installation
from perfkit.tracker.builds.interpreter import Interpreter, distributions, inspect_python
from perfkit.tracker.builds.packages import identify
from perfkit.tracker.builds.pip_settings import PipSettings
from perfkit.tracker.builds.pytest_suite import PytestSuite
from perfkit.tracker.builds.recipe import describe_recipe
from perfkit.tracker.builds.revision import Build, Revision, Unmeasurable
from perfkit.tracker.builds.staging import StagingRepository, SubmoduleError
from perfkit.tracker.builds.suite_copy import copy_suite, suite_files
from perfkit.tracker.builds.virtual_environment import VirtualEnvironment, is_current, keep
from perfkit.tracker.processes import ProcessError
from perfkit.tracker.project import Project
from perfkit.tracker.storage.store import Store, store_path
from perfkit.tracker.storage.tables import RUNS

log = logging.getLogger(__name__)

_CREATING_SECONDS = 3600.0
_FAILURES = (ProcessError, SubmoduleError)
WITHOUT_CACHES = dict.fromkeys(["PIP_NO_CACHE_DIR", "UV_NO_CACHE", "CCACHE_DISABLE"], "1")


class BuildOptions(BaseModel):
    model_config = ConfigDict(frozen=True)

    no_build: bool = False
    pythons: tuple[str, ...] = ()
    """Versions or paths that replace the configuration's `pythons`."""


class _Base(NamedTuple):
    """What all the builds of an environment start from."""

    python: Interpreter
    variables: dict[str, str]
    indexes: Index


class Builder:
    """A build is kept where it was made, since it may hold its own path, as an RPATH does.

    The folders' names are of one length, so that neither side's paths or memory layout differ.
    """

    def __init__(
        self, project: Project, staging: StagingRepository, options: BuildOptions, scratch: Path
    ) -> None:
        self._project = project
        self._staging = staging
        self._options = options
        self._scratch = scratch
        tree = staging.working_tree.path if staging.working_tree else None
        self._layout = Layout.of(project, tree)
        self._builds: list[Build] = []
        """The least recently used comes first."""
        self._opponents: dict[Path, Revision | None] = {}
        self._failures: dict[Revision, Unmeasurable] = {}
        self._last_built: dict[str, str] = {}
        """A commit that this command has built, by the name of its environment."""
        self._bases: dict[str, _Base] = {}
        self._recipes: dict[str, str] = {}
        self._backdated: set[Revision] = set()
        """The releases, without pins, that get the dependencies of their day."""
        self.matrix = self._list_environments()

    def build(
        self,
        revision: Revision,
        *,
        beside: Build | None = None,
        against: Revision | None = None,
        may_blame: bool = True,
    ) -> Build:
        """Build a revision unless it is ready. The build `beside` is neither reused nor lost.

        It is as it was made whenever it is set `against` another revision than the last time.
        A caller that holds no failure against the commit can spare the check of `may_blame`.
        """
        if revision in self._failures:
            raise self._failures[revision]
        build = next(
            (at for at in self._builds if at.revision == revision and at is not beside), None
        )
        if build:
            self._builds.remove(build)
        if not build or (self._opponents[build.directory] != against and self._was_used(build)):
            directory = self._directory_for(revision, beside)
            try:
                build = self._open(revision, directory)
            except _FAILURES as error:
                build = self._after_failure(revision, directory, error, may_blame)
        if not (revision.release or revision.pins):
            self._last_built[revision.environment] = revision.commit
        self._builds.append(build)
        self._opponents[build.directory] = against
        return build

    def build_pair(self, before: Revision, after: Revision) -> tuple[Build, Build]:
        spared = next((each for each in self._builds if each.revision == after != before), None)
        try:
            first = self.build(before, beside=spared, against=after)
        except Unmeasurable as error:
            if error.stage != "setup" or before == after:
                raise
            spared = self.build(after, beside=None)  # It is the control that was lacking.
            first = self.build(before, beside=spared, against=after)
        return first, self.build(after, beside=first, against=before)

    @property
    def builds(self) -> list[Build]:
        """Those that are still valid."""
        return list(self._builds)

    def is_backdated(self, revision: Revision) -> bool:
        return revision._replace(pins=()) in self._backdated

    def backdate(self, revision: Revision, is_backdated: bool) -> None:
        """Give a release the dependencies of its day from now on, or today's again."""
        (self._backdated.add if is_backdated else self._backdated.discard)(revision)
        self._failures.pop(revision, None)
        self._builds = [each for each in self._builds if each.revision != revision]

    def list_releases(self, revision: Revision, package: str) -> list[str]:
        python, _, index = self._base(self.matrix.find(revision.environment))
        if releases := index.releases(package, python.series):
            return releases
        raise PerfkitError(
            f"no release of {package} was found; check its name, the network and pip's index"
        )

    def _list_environments(self) -> Matrix:
        matrix = self._set_up(None)
        if self._project.settings.build and not self._options.no_build:
            for environment in matrix["available"]:
                environment["built"] = True
        return Matrix.model_validate(matrix)

    def _was_used(self, build: Build) -> bool:
        return shelf.restore(build.directory) != []

    def _directory_for(self, revision: Revision, beside: Build | None) -> Path:
        """Choose a folder, and give up the builds that cannot be in use together with it."""
        parent, key = self._project.work_dir / "builds", self._key(revision)
        environment = self.matrix.find(revision.environment)
        name = key
        if self._project.settings.incremental or not self._installs(revision):
            # Checking out over another commit is quicker than starting afresh.
            name = shelf.digest(self._project.settings.incremental and self._recipe(environment))

        def clashes(path: Path, build: Build) -> bool:
            is_same_side = path.name[-1] == build.directory.name[-1]
            return path == build.directory or (is_same_side and self._has_layers(revision))

        def merit(path: Path) -> tuple[bool, bool]:
            is_free = not any(clashes(path, each) for each in self._builds[-1:])
            return shelf.note_of(path).get("key") == key, is_free

        paths = (parent / f"{name}-{side}" for side in "ab")
        directory = max((at for at in paths if not (beside and clashes(at, beside))), key=merit)
        others = [each for each in self._builds if not clashes(directory, each)]
        self._builds = [beside] if beside else others[-1:]
        return directory

    def _installs(self, revision: Revision) -> bool:
        return bool(
            self.matrix.find(revision.environment).built or revision.release or revision.pins
        )

    def _has_layers(self, revision: Revision) -> bool:
        """A build with layers is tied to its side, which would compile a `--build` twice."""
        has_matrix = self.matrix.find(revision.environment).kind not in ("source-tree", "command")
        return has_matrix or (self._installs(revision) and not self._project.settings.build)

    def _key(self, revision: Revision) -> str:
        project, environment = self._project, self.matrix.find(revision.environment)
        # The tests are laid over the checkout, where one that has since gone would stay.
        laid = suite_files(project, self._layout.working_tree) if project.settings.pytest else None
        recipe = self._installs(revision) and self._recipe(environment)
        return shelf.digest(revision, self.is_backdated(revision), recipe, laid)

    def _recipe(self, environment: Environment) -> str:
        if environment.name not in self._recipes:
            python, _, index = self._base(environment)
            shared = distributions([] if self._project.settings.command else python.site_packages)
            self._recipes[environment.name] = shelf.digest(
                describe_recipe(self._project, environment, python, self._scratch),
                sorted((name, identify(each)) for name, each in shared.items()),
                index.settings,
            )
        return self._recipes[environment.name]

    def _after_failure(
        self, revision: Revision, directory: Path, error: Exception, may_blame: bool
    ) -> Build:
        """Hold a failure against a commit only if another still builds, and this one fails again.

        Neither may use a cache, which could hide a lost network or be the fault itself.
        """
        if revision.release or revision.pins:
            failure = Unmeasurable(revision, "build", f"the build failed: {error}")
            raise self._failures.setdefault(revision, failure) from None
        if not (may_blame and (control := self._control(revision))):
            raise Unmeasurable(revision, "setup", f"the build failed: {error}") from None
        log.info("  %s does not build; checking that %s still does", revision, control)
        try:
            self._make(control, directory.with_name("control"), is_cached=False)
        except _FAILURES as other:
            reason = f"the build failed: {error}; so did that of {control}, which built before"
            if revision.environment not in self._last_built:
                raise Unmeasurable(revision, "setup", reason) from None
            raise PerfkitError(
                f"{control} built before, and no longer does: {other}; check the network and the "
                "disk, and run again"
            ) from None
        finally:
            shelf.remove(directory.with_name("control"))
        try:
            return self._open(revision, directory, is_cached=False)
        except _FAILURES as again:
            failure = Unmeasurable(revision, "build", f"the build failed: {again}")
            raise self._failures.setdefault(revision, failure) from None

    def _control(self, revision: Revision) -> Revision | None:
        """Find another commit that is known to build, from this command or from a night."""
        with Store(store_path(self._project.results_dir)) as store:
            runs = store.all(RUNS, environment=revision.environment)
        known = [each.commit for each in runs if each.fingerprint]
        known += filter(None, [self._last_built.get(revision.environment)])
        others = (at for at in reversed(known) if at != revision.commit and self._staging.find(at))
        return next((revision._replace(commit=each) for each in others), None)

    def _open(self, revision: Revision, directory: Path, *, is_cached: bool = True) -> Build:
        """Reuse the build that a folder holds if it is still right, and else make it."""
        key, note = self._key(revision), shelf.note_of(directory)
        index = self._base(self.matrix.find(revision.environment)).indexes
        if not (is_cached and note.get("key") == key and is_current(directory, index)):
            in_use = [directory, *(each.directory for each in self._builds)]
            shelf.make_room(directory.parent, self._project.config.build_cache_size, in_use)
            note = self._make(revision, directory, is_cached=is_cached)
        shelf.unseal(directory)
        build = self._describe(revision, directory, note["packages"])
        keep(directory, index, note["watched"], key=key, packages=note["packages"])
        return build

    def _make(self, revision: Revision, directory: Path, *, is_cached: bool) -> dict[str, Any]:
        # uv would take a checkout's unchanged files as a sign that its own last build still holds.
        (shelf.remove if self._installs(revision) else shelf.unseal)(directory)
        self._staging.check_out(revision.commit, directory / "project")
        if not self._installs(revision):
            return {"packages": {}, "watched": []}
        log.info("  %s %s", "installing" if revision.release else "building", revision)
        installation = self._installation(revision, directory, is_cached)
        try:
            packages, watched = installation.install(), sorted(installation.watched)
        finally:
            size = self._project.config.build_cache_size
            shelf.make_room(self._project.work_dir / "layers", max(size, 4), ())
            shelf.make_room(
                self._project.work_dir / "wheels", size * len(self.matrix.available), ()
            )
        index = installation.env.index
        if late := index.hold_back(watched):
            log.info("  building again without %s, which is newer than this command", late[0])
            try:
                return self._make(revision, directory, is_cached=is_cached)
            except _FAILURES:  # The commit demands it.
                index.accept(late)
                return self._make(revision, directory, is_cached=is_cached)
        return {"packages": packages, "watched": watched}

    def _describe(self, revision: Revision, directory: Path, identified: dict[str, str]) -> Build:
        """Give a finished build its suite, and say how to run it."""
        environment, checkout = self.matrix.find(revision.environment), directory / "project"
        python, variables = self._base(environment).python, self._variables(revision, directory)
        if self._installs(revision):
            python = inspect_python(str(directory / "env/bin/python"))
        own = project_distributions(self._layout, checkout, python.path)
        left_out = BUILD_TOOLS | own.keys() | {canonicalize_name(self._layout.name)}
        packages = {
            name: identified.get(name) or identify(each)
            for name, each in sorted(distributions(python.path).items())
            if name not in left_out and identified.get(name) != ""
        }
        shelf.remove(directory / "suite")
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
            packages=packages,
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

    def _installation(self, revision: Revision, directory: Path, is_cached: bool) -> Installation:
        project, environment = self._project, self.matrix.find(revision.environment)
        python, _, index = self._base(environment)
        if environment.built and "pip" not in distributions(python.site_packages):
            wanted = environment.pip_requirements or [["pip"]]
            environment = environment.model_copy(update={"pip_requirements": wanted})
        variables = self._variables(revision, directory) | environment.build_variables
        timeout, activity = project.config.install_timeout, f"building {revision}"
        env = VirtualEnvironment(
            directory / "env",
            python,
            index,
            variables | ({} if is_cached else WITHOUT_CACHES),
            partial(processes.run, directory=project.root, timeout=timeout, activity=activity),
            project.work_dir / "uv" if is_cached else None,
            project.work_dir / "layers" if is_cached and self._has_layers(revision) else None,
            self._recipe(environment),
            self._layout.name,
        )
        return Installation(
            project.config,
            self._layout,
            environment,
            revision,
            env,
            (project.work_dir if is_cached else directory) / "wheels",
            self.is_backdated(revision),
            partial(self._ask_asv, environment.name),
        )

    def _base(self, environment: Environment) -> _Base:
        if environment.name not in self._bases:
            executable, variables = environment.executable, processes.child_variables(self._scratch)
            if environment.built and environment.kind not in (
                "source-tree",
                "virtualenv",
                "command",
            ):
                log.info("  preparing %s", environment.name)
                executable, variables = self._set_up(environment.name)
            for name in ("PYTHONPATH", "ASV_PYTHONPATH", "PERFKIT_GUARD"):
                variables.pop(name, None)
            python = inspect_python(str(executable))
            if environment.kind == "virtualenv":
                python = python._replace(site_packages=[])
            settings = PipSettings(variables | environment.build_variables, self._project.root)
            self._bases[environment.name] = _Base(python, variables, Index(settings))
        return self._bases[environment.name]

    def _variables(self, revision: Revision, directory: Path) -> dict[str, str]:
        environment = self.matrix.find(revision.environment)
        variables = self._base(environment).variables
        if self._installs(revision):
            search = os.pathsep.join([str(directory / "env/bin"), variables.get("PATH", "")])
            own = {"PATH": search, "PIP_USER": "false", "VIRTUAL_ENV": str(directory / "env")}
            variables = variables | own
        return variables | self._asv_variables(environment, revision, directory)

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
