"""The options that name a statement, a command or a pytest suite, with no configuration."""

import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypedDict

from packaging.utils import canonicalize_name
from pydantic import ValidationError

from perfkit.errors import PerfkitError
from perfkit.files import ignored_directory
from perfkit.tracker.budget import parse_budget
from perfkit.tracker.git import Repository
from perfkit.tracker.project import (
    METADATA_FILES,
    OWN_FOLDER,
    AsvConfig,
    Project,
    find_config,
    load_project,
    project_around,
)
from perfkit.tracker.settings import first_problem
from perfkit.tracker.statement import empty_checkout, write_suite


class SuiteOptions(TypedDict, total=False):
    """All but the time-outs and `stdin` are also keys of the configuration's `perfkit` section."""

    command: str | None
    pytest: Path | str | None
    statement: str | Sequence[str] | None
    setup: str | Sequence[str] | None
    build: str | None
    prepare: str | None
    value: str | None
    better: str | None
    incremental: bool
    timeout: float | str | None
    build_timeout: float | str | None
    stdin: bool
    """Whether a command gets this process's stdin, if that holds data."""


_TIMEOUT_KEYS = {"timeout": "default_benchmark_timeout", "build_timeout": "install_timeout"}
_SUITE_KEYS = SuiteOptions.__annotations__.keys() - {*_TIMEOUT_KEYS, "stdin"}
# Another value for one of these is another benchmark, whose history is kept apart.
_IDENTITY_KEYS = ("command", "value", "pytest")
_CODE_KEYS = ("statement", "setup")


def open_project(
    config: Path | str | None, options: SuiteOptions, package: str | None = None
) -> Project:
    """Load the configuration, if there is one, and apply the options that were given.

    A statement about the releases of a `package` needs no project.
    """
    project = _configure(config, options, package)
    if project.settings.statement:
        write_suite(project)
    return replace(project, takes_stdin=bool(options.get("stdin") and project.settings.command))


def _configure(config: Path | str | None, options: SuiteOptions, package: str | None) -> Project:
    if unknown := options.keys() - SuiteOptions.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    given: dict[str, Any] = {key: at for key, at in options.items() if at not in (None, False, [])}
    given.pop("stdin", None)
    if not given:
        return load_project(config)
    if "setup" in given and "statement" not in given and find_config(config) is None:
        raise PerfkitError("`setup` goes only with `statement`; add --statement")
    names_suite = not given.keys().isdisjoint(("command", "pytest", "statement"))
    if names_suite and find_config(config, or_saved=False) is None:
        base = _project_here(package if "statement" in given else None)
    else:
        base = load_project(config)
    raw: dict[str, Any] = base.raw_config | {
        key: parse_budget(given.pop(name)) for name, key in _TIMEOUT_KEYS.items() if name in given
    }
    declared = raw.get("perfkit", {})
    if "pytest" in given:
        path = Path(given["pytest"]).expanduser().resolve()
        is_declared = base.settings.pytest and path == base.benchmark_dir
        given["pytest"] = base.settings.pytest if is_declared else os.path.relpath(path, base.root)
    is_other = any(
        given[key] != declared.get(key) for key in _IDENTITY_KEYS + _CODE_KEYS if key in given
    )
    if is_other and names_suite and not ("command" in given and "command" in declared):
        declared = {key: at for key, at in declared.items() if key not in _SUITE_KEYS}
        raw |= _place_suite(base, is_command="command" in given)
    elif is_other and names_suite:
        # The declared build serves any command, but a pattern fits only the output of its own.
        declared = {key: at for key, at in declared.items() if key not in ("value", "better")}
    raw["perfkit"] = settings = declared | given
    code = [settings[key] for key in _CODE_KEYS if key in settings]
    identity = json.dumps([raw.get("repo_subdir"), *map(settings.get, _IDENTITY_KEYS), *code])
    name = hashlib.sha256(identity.encode()).hexdigest()[:8]
    if "statement" in settings:
        raw["launch_method"] = "spawn"
    if is_other:
        raw["results_dir"] = f"{OWN_FOLDER}/results-{name}"
        settings["reports_dir"] = f"{OWN_FOLDER}/reports"
    try:
        checked = AsvConfig.model_validate(raw)
    except ValidationError as error:
        problem = first_problem(error).removeprefix("perfkit: ").replace("perfkit.", "--", 1)
        raise PerfkitError(f"{problem}; correct that option") from None
    path = ignored_directory(base.root / OWN_FOLDER) / f"suite-{name}.json"
    return Project(path, checked, raw, is_from_options=True)


def _project_here(package: str | None) -> Project:
    """For a package's releases, its own checkout is of no use, nor is one without commits."""
    found = project_around(Path.cwd())
    if package and not (
        found
        and canonicalize_name(package) != canonicalize_name(found.config.project)
        and Repository(found.root).find("HEAD")
    ):
        found = project_around(empty_checkout())
    if found is None:
        remedy = "run this in your project's checkout, or give --statement a --package"
        raise PerfkitError(f"{Path.cwd()} is in no git working tree; {remedy}")
    return found


def _place_suite(base: Project, is_command: bool) -> dict[str, Any]:
    """A command runs in the commit's counterpart of this folder, and others in its project's."""
    tree, here = (base.root / base.config.repo).resolve(), Path.cwd().resolve()
    if not is_command:
        if base.config.repo_subdir:
            return {}
        folders = (here, *here.parents)
        here = next(
            (at for at in folders if any((at / name).exists() for name in METADATA_FILES)), tree
        )
    return {"repo_subdir": str(here.relative_to(tree))} if here.is_relative_to(tree) else {}
