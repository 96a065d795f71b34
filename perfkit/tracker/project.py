"""A project: its configuration, and where its files lie."""

import hashlib
import json
import os
import re
import shlex
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import json5
from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError

from perfkit.errors import PerfkitError
from perfkit.files import cache_dir, can_write, write_atomically
from perfkit.tracker.git import GitError, Repository, git_bytes
from perfkit.tracker.settings import Settings, first_problem

CONFIG_NAMES = ("asv.conf.json", "asv.conf.jsonc")
OWN_FOLDER = ".perfkit"
"""Holds all that is written for a suite which options name. git does not show it."""
METADATA_FILES = ("pyproject.toml", "setup.cfg", "setup.py")
MAX_CONFIG_BYTES = 256 * 1024


class AsvConfig(BaseModel):
    """The keys that perfkit reads itself. The others are kept for asv."""

    model_config = ConfigDict(frozen=True, extra="allow")

    repo: str = Field(min_length=1)
    project: str = "project"
    repo_subdir: str | None = ""
    branches: list[str | None] = Field(default=[None], min_length=1)
    benchmark_dir: str = "benchmarks"
    env_dir: str = "env"
    results_dir: str = "results"
    show_commit_url: str | None = None
    environment_type: str | None = None
    build_command: list[str] | str | None = None
    install_command: list[str] | str | None = None
    uninstall_command: list[str] | str | None = None
    install_timeout: float = Field(default=600.0, ge=0)
    # asv keeps two builds, but a bisection comes back to the commits that it has probed.
    build_cache_size: int = Field(
        default=12, ge=0, validation_alias=AliasChoices("build_cache_size", "wheel_cache_size")
    )
    launch_method: Literal["auto", "spawn", "forkserver"] | None = None
    default_benchmark_timeout: float = Field(default=60.0, ge=0)
    regressions_thresholds: dict[re.Pattern[str], float] = {}
    regressions_first_commits: dict[re.Pattern[str], str | None] = {}
    perfkit: Settings = Settings()


@dataclass(frozen=True)
class Project:
    config_path: Path
    config: AsvConfig
    raw_config: dict[str, Any]
    is_from_options: bool = False
    """Whether options made the configuration, which is then in its file only once it is saved."""
    takes_stdin: bool = False

    @property
    def root(self) -> Path:
        """Where the configuration's relative paths start."""
        folder = self.config_path.parent
        return folder.parent if folder.name == OWN_FOLDER else folder

    @property
    def settings(self) -> Settings:
        return self.config.perfkit

    @property
    def results_dir(self) -> Path:
        return (self.root / self.config.results_dir).resolve()

    @property
    def benchmark_dir(self) -> Path:
        """The suite's folder, which for pytest may be a single file."""
        if self.settings.statement:
            code = json.dumps([self.settings.statement, self.settings.setup]).encode()
            name = f"statement_{hashlib.sha256(code).hexdigest()[:12]}"
            return (self.root / OWN_FOLDER / name).resolve()
        return (self.root / (self.settings.pytest or self.config.benchmark_dir)).resolve()

    @property
    def reports_dir(self) -> Path:
        return (self.root / self.settings.reports_dir).resolve()

    @property
    def state_dir(self) -> Path:
        """What lasts between commands beside the results: journals, and a mirror."""
        return (self.root / self.config.env_dir / "perfkit").resolve()

    @cached_property
    def work_dir(self) -> Path:
        """Checkouts, environments and scratch files. Nothing in it needs to be kept.

        It lies outside the working tree, where Node, Cargo and others would find the tree's files
        in the folders above a checkout.
        """
        state = self.state_dir
        is_in_a_tree = any((each / ".git").exists() for each in state.parents)
        cached = cache_dir() / "projects" / hashlib.sha256(bytes(state)).hexdigest()[:12]
        return cached if is_in_a_tree and can_write(cached) else state / "work"

    @property
    def outputs(self) -> list[Path]:
        """The folders that perfkit and asv write, which are no part of the project's code."""
        store = self.results_dir.with_name(f"{self.results_dir.name}.perfkit")
        return [
            self.state_dir.parent,
            self.results_dir,
            store,
            self.reports_dir,
            self.root / OWN_FOLDER,
        ]

    @property
    def mirror_dir(self) -> Path:
        """Our clone of a repository that the configuration gives as a URL."""
        return self.state_dir / "mirror.git"

    def save(self) -> None:
        """Keep a configuration that options made, so that later commands need none of them."""
        if self.is_from_options:
            write_atomically(self.config_path, json.dumps(self.raw_config, indent=2))

    def suite_problem(self) -> tuple[str, str] | None:
        """Say what is wrong with the suite's files, and how to mend it."""
        if self.settings.harness == "asv" and not (self.benchmark_dir / "__init__.py").exists():
            remedy = 'give it an __init__.py, or correct "benchmark_dir"'
            return f"{self.benchmark_dir} is no benchmark suite", remedy
        if self.settings.pytest and not os.path.exists(self.benchmark_dir):
            remedy = "give pytest's file or folder, and choose among its tests with --bench"
            return f"{self.benchmark_dir} does not exist", remedy
        return None

    def repository_at_hand(self) -> Repository | None:
        """The git repository, if it can be had without the network."""
        return Repository.at(self.root / self.config.repo) or Repository.at(self.mirror_dir)


def project_around(directory: Path) -> Project | None:
    """Make the project of a git working tree that has no configuration."""
    try:
        root = Path(
            os.fsdecode(git_bytes(directory, "rev-parse", "--show-toplevel")[:-1])
        ).resolve()
    except GitError:
        return None
    raw = {
        "repo": ".",
        "project": root.name,
        "env_dir": f"{OWN_FOLDER}/env",
        "environment_type": "existing",
    }
    return Project(root / OWN_FOLDER / "new.json", AsvConfig.model_validate(raw), raw)


def find_config(config: Path | str | None = None, *, or_saved: bool = True) -> Path | None:
    """The given file, else the one in the working directory, else the one that was saved last."""
    if config is not None:
        return Path(config)
    found = [Path(name) for name in CONFIG_NAMES if Path(name).exists()]
    for folder in (Path.cwd(), *Path.cwd().parents) if or_saved and not found else ():
        if (folder / ".git").exists():
            return max(folder.glob(f"{OWN_FOLDER}/*.json"), key=os.path.getmtime, default=None)
    return next(iter(found), None)


def load_project(config: Path | str | None = None) -> Project:
    path = find_config(config)
    if path is None:
        remedy = "run this in an asv project, or pass --config, --statement, --command or --pytest"
        if below := sorted(Path().glob("*/asv.conf.json")):
            remedy = f"pass --config {shlex.quote(str(below[0]))}, or run this in that folder"
        raise PerfkitError(f"no asv.conf.json here; {remedy}")
    raw = _read(path)
    try:
        return Project(path.resolve(), AsvConfig.model_validate(raw), raw)
    except ValidationError as error:
        raise PerfkitError(f"{path}: {first_problem(error)}; correct that entry") from None


def _read(path: Path) -> Any:
    if not path.is_file():
        raise PerfkitError(f"{path} is not a file; give the path of the project's asv.conf.json")
    if path.stat().st_size > MAX_CONFIG_BYTES:
        raise PerfkitError(f"{path} is over 256 KiB; is it really an asv configuration?")
    content = path.read_bytes()
    try:
        raw = json5.loads(content.decode(json.detect_encoding(content)))
        return json.loads(json.dumps(raw))  # json5 leaves an escaped surrogate pair in halves.
    except RecursionError:
        raise PerfkitError(f"{path} is nested too deeply; is it an asv configuration?") from None
    except ValueError as error:
        problem = str(error).replace("<string>:", "line ")
        raise PerfkitError(f"{path}: {problem}; save it as JSON in UTF-8") from None
