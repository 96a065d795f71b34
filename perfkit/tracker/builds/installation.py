"""Builds and installs one revision, in a virtual environment of its own."""

import re
import tomllib
import zipfile
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from importlib import metadata
from pathlib import Path

from packaging.utils import canonicalize_name

from perfkit.errors import PerfkitError
from perfkit.tracker.builds import shelf
from perfkit.tracker.builds.environments import Environment
from perfkit.tracker.builds.guard import Layout, project_distributions
from perfkit.tracker.builds.interpreter import (
    distributions,
    inspect_python,
    installed_from,
    version_of,
)
from perfkit.tracker.builds.packages import requirement
from perfkit.tracker.builds.revision import Revision
from perfkit.tracker.builds.virtual_environment import (
    UV_DEFAULTS,
    VirtualEnvironment,
    is_current,
    keep,
)
from perfkit.tracker.processes import ProcessError
from perfkit.tracker.project import AsvConfig

BUILD_TOOLS = {"pip", "setuptools", "wheel", "build"}
"""These are installed beside the project, but never at work in a benchmark."""


@dataclass
class Installation:
    config: AsvConfig
    layout: Layout
    environment: Environment
    revision: Revision
    env: VirtualEnvironment
    wheels: Path
    """The outputs of the build command are kept here."""
    is_backdated: bool
    """Whether the revision's release gets the dependencies of its day."""
    install_by_plugin: Callable[..., None]

    def __post_init__(self) -> None:
        self._directory = self.env.prefix.parent
        self._checkout = self._directory / "project"
        self._source = self._checkout / self.layout.subdirectory
        self._output = self._checkout
        self.watched: set[tuple[str, str]] = set()
        """The packages that went into the build, whether or not they stay installed."""

    def install(self) -> dict[str, str]:
        """Return the packages that were installed. Those of the commit itself are left blank."""
        env, at_risk = self.env, self.env.base.site_packages if self.environment.built else []
        shared = shelf.listing(*at_risk)
        self._create()
        if build := self.config.perfkit.build:
            provided = env.packages().keys()
            self._run(["/bin/sh", "-c", build], self._source)
            self._watch_build_requirements()
            # `uv sync` removes what its lock lacks, and the suite may need that.
            lost = provided - env.packages().keys() - BUILD_TOOLS
            if wanted := [each for each in self._matrix if _name(each) in lost]:
                env.install(wanted)
        elif self.environment.installs_itself:
            places = {"prefix": str(env.prefix), "checkout": str(self._checkout)}
            self.install_by_plugin(commit=self.revision.commit, **places)
            env.key = None
            self._watch_build_requirements()
        elif self.environment.built:
            self._build_and_install()
        self._apply_overrides(only_installed=False)
        if changed := shared.items() ^ shelf.listing(*at_risk).items():
            raise PerfkitError(
                f"the build changed {max(changed)[0]} among the packages of {env.base.executable}, "
                "which both sides share; make the build install its own copy first"
            )
        _remove_stale_bytecode(env.site_packages)
        own = self._check_origin() if self.environment.built else ()
        installed = {
            name: each
            for name, each in distributions([env.site_packages]).items()
            if name not in own
        }
        self.watched |= {each for each in env.packages().items() if each[0] in installed}
        env.index.offers(self.watched)
        identified = {name: env.index.identify(name, each) for name, each in installed.items()}
        identified |= {name: at for name, at in self.revision.pins if at and " " in at}
        return identified | dict.fromkeys(own, "")

    def _create(self) -> None:
        """Make the environment as asv would have it before the project is built."""
        self.env.create()
        try:
            if self._matrix:
                self.env.install(self._matrix)
            separate = [each for each in self.environment.pip_requirements if each[1:]]
        except ProcessError:  # asv installs them one by one, which lets them contradict each other.
            separate = self.environment.pip_requirements
        for arguments in separate:
            try:
                if arguments[1:]:
                    self._run(["python", "-m", "pip", "install", *arguments], self.layout.root)
                else:
                    self.env.install(arguments)
            except ProcessError as error:
                raise PerfkitError(
                    f"{' '.join(arguments)} cannot be installed in {self.environment.name}: "
                    f'{error}; check the network, correct the "matrix", or pass --no-build for a '
                    "pure-Python project"
                ) from None
        # A package that is already here may take part in the build.
        self._apply_overrides(only_installed=True)

    @property
    def _matrix(self) -> list[str]:
        return [each[0] for each in self.environment.pip_requirements if len(each) == 1]

    def _build_and_install(self) -> None:
        config, env = self.config, self.env
        inputs = self.revision.commit, env.recipe, env.key, sorted(env.packages().items())
        kept = self.wheels / shelf.digest(inputs)
        self._output = kept / "output"
        if config.uninstall_command:
            self._run_commands(config.uninstall_command, self._directory)
        env.variables["ASV_BUILD_CACHE_DIR"] = str(self._output)
        if is_current(kept, env.index):
            self.watched.update(map(tuple, shelf.note_of(kept)["watched"]))
        else:
            shelf.remove(kept)
            self._output.mkdir(parents=True)
            key, files = env.key, shelf.listing(env.prefix)
            self._build()
            if any(self._output.iterdir()):
                keep(kept, env.index, self.watched)
                env.key = key
                if shelf.listing(env.prefix) != files:
                    self._create()  # What the build installed would be absent when it is cached.
        if wheel := self._wheel():
            env.uninstall(wheel.name.split("-")[0])
        if config.install_command is not None:
            self._run_commands(config.install_command)
            self._watch_used()
        elif wheel:
            self._install_wheel(wheel)
        else:
            raise ProcessError("the build command left no single wheel in {build_cache_dir}")

    def _build(self) -> None:
        if self.config.build_command is None:
            options = self.env.index.settings.uv_options(for_install=False)
            places = ["--out-dir", str(self._output), str(self._source)]
            self.env.uv("build", "--wheel", "--refresh", "--no-sources", *options, *places)
        else:
            self._run_commands(self.config.build_command)
        self._watch_build_requirements()

    def _install_wheel(self, wheel: Path) -> None:
        with zipfile.ZipFile(wheel) as archive:
            (info,) = (at for at in zipfile.Path(archive).iterdir() if at.suffix == ".dist-info")
            required = metadata.PathDistribution(info).requires
        if required:
            try:
                self.env.install([*self._matrix, *required])
            except ProcessError:  # The commit demands what the matrix rules out.
                self.env.install(required)
        self.env.key = None
        self.env.uv("pip", "install", "--no-deps", "--no-index", "--reinstall", wheel)
        self.env.count_releases([(_name(wheel.name.replace("-", " ")), self.revision.commit)])

    def _watch_build_requirements(self) -> None:
        """Add those that the commit declares, since a tool other than pip or uv reports none."""
        file, required = self._source / "pyproject.toml", []
        if file.exists() or (self._source / "setup.py").exists():
            required = ["setuptools"]
        with suppress(OSError, ValueError, KeyError):
            required = tomllib.loads(file.read_text())["build-system"]["requires"]
        try:
            lock = self.env.resolve(required) if required else []
        except ProcessError:
            lock = [{"name": _name(each)} for each in required]
        # Without a version from an index, a package keeps the build from being reused.
        resolved = {(at["name"], "" if "vcs" in at else at.get("version", "")) for at in lock}
        self.env.used |= resolved
        self._watch_used()

    def _watch_used(self) -> None:
        env = self.env
        own = project_distributions(self.layout, self._checkout, [str(env.site_packages)])
        used = {each for each in env.used if each[0] not in own}
        env.count_releases(used)
        self.watched |= used | {each for each in env.packages().items() if each[0] not in own}

    def _apply_overrides(self, *, only_installed: bool) -> None:
        env, release = self.env, self.revision.release
        if not (release or self.revision.pins):
            return
        found = distributions([env.site_packages, *env.base.site_packages])
        # A release is only run in pairs, after a first run that compiles the little that it uses.
        is_lazy = release and not env.variables.get("PYTHONDONTWRITEBYTECODE")
        compiling = ["--no-compile-bytecode"] if is_lazy else []
        if release and (release[0] in env.packages() or not only_installed):
            options = [*compiling]
            if self.is_backdated:
                # A local build, such as torch's +cpu, was chosen with care and has no date.
                dated = sorted(name for name, at in found.items() if "+" not in version_of(at))
                options += [f"--exclude-newer={self._day_after(*release)}"]
                # What is installed has no date either, and would win for being newer.
                options += [
                    f"--{how}-package={at}" for how in ("upgrade", "reinstall") for at in dated
                ]
            if release[0] in found and found[release[0]].read_text("direct_url.json"):
                options.append(f"--reinstall-package={release[0]}")
            env.install([requirement(*release)], *options)
        installed = env.packages()
        pins = [each for each in self.revision.pins if each[0] in installed or not only_installed]
        if wanted := [env.index.requirement(name, package) for name, package in pins if package]:
            env.install(wanted, "--no-deps", "--reinstall", *compiling)
        if not only_installed:
            env.uninstall(*(name for name, package in pins if package is None))

    def _day_after(self, name: str, version: str) -> str:
        # With a limit, uv passes over the mirrors that give no dates.
        options = ("--no-deps", "--exclude-newer=9000-01-01")
        (package,) = self.env.resolve([requirement(name, version)], *options)
        files = package.get("wheels") or [package["sdist"]]
        uploaded: datetime | None = files[0].get("upload-time")
        if uploaded is None:
            raise ProcessError(f"no index says when {name} {version} was released")
        return (uploaded + timedelta(days=1)).isoformat()

    def _check_origin(self) -> Collection[str]:
        """Refuse an installation that cannot be shown to be the commit's. Name those that are."""
        remedy = 'make "install_command" install {wheel_file} or {build_dir}'
        if self.config.perfkit.build:
            remedy = "make the build install it, as `pip install .` does"
        places, path = (self._directory, self._output), inspect_python(str(self.env.python)).path

        def is_built_here(found: metadata.Distribution) -> bool:
            origin = installed_from(found)
            return bool(origin and any(map(origin.is_relative_to, places)))

        own = project_distributions(self.layout, self._checkout, path)
        for name, found in own.items():
            is_shared = not Path(str(found.locate_file(""))).is_relative_to(self._directory)
            by_installer = found.read_text("INSTALLER") and not is_built_here(found)
            if is_shared or (by_installer and not self._is_from_own_wheel(name, found)):
                origin = installed_from(found) or "a package index"
                raise PerfkitError(
                    f"the installed {name} comes from {origin}, and not from the commit; {remedy}"
                )
        return {*own, *(name for name, at in distributions(path).items() if is_built_here(at))}

    def _is_from_own_wheel(self, name: str, found: metadata.Distribution) -> bool:
        """`pip install --find-links dist NAME` records no origin, so the files are compared."""
        for wheel in self._output.rglob("*.whl"):
            if canonicalize_name(wheel.name.split("-")[0]) == name:
                with zipfile.ZipFile(wheel) as archive, suppress(OSError):
                    members = (at for at in archive.namelist() if at.endswith((".py", ".so")))
                    return all(
                        archive.read(at) == Path(str(found.locate_file(at))).read_bytes()
                        for at in members
                        if ".data/" not in at
                    )
        return False

    def _run_commands(self, commands: list[str] | str, directory: Path | None = None) -> None:
        from asv import util

        for command in filter(None, [commands] if isinstance(commands, str) else commands):
            variables = self.env.variables
            names = {key[4:].lower(): at for key, at in variables.items() if key.startswith("ASV_")}
            if wheel := self._wheel():
                names["wheel_file"] = str(wheel)
            try:
                words, variables, statuses, given = util.interpolate_command(command, names)
            except (util.UserError, ValueError, IndexError) as error:
                raise ProcessError(str(error).partition(" Available:")[0]) from None
            cwd = self.layout.root / (given or directory or names["build_dir"])
            self._run(words, cwd, variables, statuses)

    def _wheel(self) -> Path | None:
        """Find the project's wheel, among which `pip wheel` may have put its dependencies'."""
        wheels = sorted(self._output.glob("*.whl"))
        name = canonicalize_name(self.layout.name)
        own = [each for each in wheels if canonicalize_name(each.name.split("-")[0]) == name]
        return (own or wheels)[0] if len(own or wheels) == 1 else None

    def _run(
        self,
        command: Sequence[str | Path],
        directory: Path,
        variables: dict[str, str] | None = None,
        statuses: Collection[int] | None = (0,),
    ) -> None:
        """Run a command of the user's, whose pip or uv can only install into this environment."""
        env = self.env
        env.key = None
        own = {"UV_PYTHON": str(env.python), "UV_PROJECT_ENVIRONMENT": str(env.prefix)}
        given = env.variables | UV_DEFAULTS | own | env.constraints("PIP") | env.constraints("UV")
        env.run(command, given | (variables or {}), directory=directory, statuses=statuses)


def _name(line: str) -> str:
    return canonicalize_name(re.split(r"[^\w.-]", line)[0])


def _remove_stale_bytecode(folder: Path) -> None:
    """Python misses an edit that keeps a file's size, in the second in which it was installed."""
    for cached in folder.rglob("__pycache__/*.pyc"):
        source = cached.parent.with_name(f"{cached.name.partition('.')[0]}.py")
        if source.exists() and source.stat().st_mtime_ns > cached.stat().st_mtime_ns:
            cached.unlink()
