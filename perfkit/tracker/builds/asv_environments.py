"""Asks asv about its environments, in a process of its own since asv owns its directory and output.

usage: python -m perfkit.tracker.builds.asv_environments REQUEST_FILE, in the project's directory

The reply replaces the request in that file.
"""

import importlib.util
import json
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from asv import environment, util
from asv.config import Config
from asv.plugin_manager import plugin_manager
from asv.repo import get_repo
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from uv import find_uv_bin

from perfkit.errors import PerfkitError
from perfkit.tracker.builds import shelf
from perfkit.tracker.builds.interpreter import find_python
from perfkit.tracker.builds.source_tree import SourceTree

_PIP_ONLY_TYPES = ("virtualenv", "uv")
_INSTALL_METHODS = ("install_project", "_build_project", "_install_project")
_REPORT_LAUNCH = "import json, os, sys; print(json.dumps([sys.executable, dict(os.environ)]))"


def make_environments(conf: Any, no_build: bool, pythons: list[str]) -> dict[str, Any]:
    """Make each environment of the matrix, by name. A string says why one cannot be made."""
    kind, _, named = (conf.environment_type or "virtualenv").partition(":")
    # An existing environment would measure whatever is installed in it, at every commit.
    unbuilt = no_build or kind in ("existing", SourceTree.tool_name)
    if kind == "rattler" and not unbuilt and not importlib.util.find_spec("rattler"):
        raise PerfkitError("the rattler type needs `pip install py-rattler`")
    cls = SourceTree if unbuilt else environment.get_environment_class_by_name(kind)
    if named and (kind == "existing" or not unbuilt):
        pythons = pythons or [named]
    conf.environment_type = kind
    found: dict[str, Any] = {}
    default = ["same" if unbuilt else None]
    for given in pythons or default:
        earlier = set(found)
        for python, *matrix in _combinations(conf, given):
            try:
                needs_one = unbuilt or kind == "virtualenv" or given not in (None, python)
                executable = find_python(given or python).executable if needs_one else None
                made = _construct(cls, conf, python, executable, *matrix)
            except (PerfkitError, environment.EnvironmentUnavailable) as error:
                found[environment.get_env_name(cls.tool_name, python, *matrix)] = str(error)
                continue
            if made.name in earlier:  # Two builds of one version of Python are being compared.
                made._python, made._path = f"{made._python}b", f"{made._path}b"
            made.asked_for = given
            found[made.name] = made
    return found


def _combinations(conf: Any, given: str | None) -> Iterator[tuple[str, Any, Any]]:
    """Yield the version, requirements and variables of each, for one Python or for all."""
    if given and not given.removeprefix("pypy").replace(".", "").isdigit():
        given = find_python(given).series
    pythons = [given] if given else conf.pythons
    for entries in environment.iter_matrix(conf.environment_type, pythons, conf):
        combination = environment._parse_matrix_entries(entries)
        if given in (None, combination[0]):
            yield combination


def _construct(cls: Any, conf: Any, python: str, executable: str | None, *matrix: Any) -> Any:
    if cls is SourceTree:
        return cls(conf, str(executable), *matrix)
    if executable:
        if not hasattr(cls, "_find_python"):
            raise PerfkitError(f"{cls.tool_name} installs its own Python; give --python a version")
        cls._find_python = staticmethod(lambda _: executable)
    return cls(conf, python, *matrix)


def describe(env: Any) -> dict[str, Any]:
    built = not isinstance(env, SourceTree)
    overridden = (
        getattr(type(env), name) is not getattr(environment.Environment, name)
        for name in _INSTALL_METHODS
    )
    return {
        "name": env.name,
        "kind": env.tool_name,
        "python": env.python,
        "asked_for": env.asked_for,
        "executable": getattr(env, "_executable", None),
        "built": built,
        "installs_itself": built and any(overridden),
        "directory": env._path,
        "requirements": env.requirements,
        "pip_requirements": [_pip_arguments(*each) for each in _pip_requirements(env).items()],
        "variables": env.env_vars,
        "build_variables": env.build_env_vars,
    }


def create(env: Any) -> Any:
    """Make the environment without pip's packages, which each build installs for itself."""
    by_pip = _pip_requirements(env)
    env._requirements = {key: at for key, at in env.requirements.items() if key not in by_pip}
    env._base_requirements = {}
    base = Path(env._path)
    if shelf.restore(base) is None:  # A benchmark may have written to it.
        shelf.remove(base)
    env.create()
    shelf.seal(base)
    return json.loads(env.run(["-c", _REPORT_LAUNCH], dots=False).splitlines()[-1])


def install(env: Any, conf: Any, commit: str, prefix: str, checkout: str) -> None:
    """Let a plugin's own methods build and install a checkout into the environment `prefix`."""
    env._path = env._global_env_vars["ASV_ENV_DIR"] = prefix
    env._build_root = conf.repo = checkout
    env.checkout_project = lambda _, commit: env._set_commit_hash(commit)
    env.install_project(conf, get_repo(conf), commit)


def _pip_requirements(env: Any) -> dict[str, str]:
    if isinstance(env, SourceTree):
        return {}
    is_all = env.tool_name in _PIP_ONLY_TYPES
    # asv adds the working tree's build requirements, which must not replace the matrix's choice.
    seeds = {"pip": "", "setuptools": "", "wheel": ""} if env.tool_name == "virtualenv" else {}
    chosen = set(map(_name, env.requirements))
    own = {
        key: at for key, at in (seeds | env._base_requirements).items() if _name(key) not in chosen
    }
    wanted = (own | env.requirements).items()
    return {key: version for key, version in wanted if is_all or key.startswith("pip+")}


def _name(key: str) -> str:
    return canonicalize_name(re.split(r"[^\w.-]", key.removeprefix("pip+"))[0])


def _pip_arguments(key: str, version: str) -> list[str]:
    """asv's own parser mangles markers, extras and dotted names, so it only gets other forms."""
    key = key.removeprefix("pip+")
    try:
        return [str(Requirement(f"{key} {'==' * version[:1].isdigit()}{version}"))]
    except InvalidRequirement:
        arguments = util.construct_pip_call(list, util.ParsedPipDeclaration(f"{key} {version}"))()
        return [each for each in arguments[1:] if each not in ("-v", "--upgrade")]


def answer(
    config: dict[str, Any], no_build: bool, pythons: list[str], name: str | None, **arguments: str
) -> Any:
    """List the environments; or create the one that is named, or install into it."""
    conf = Config.from_json(config)
    for plugin in conf.plugins:
        plugin_manager.import_plugin(plugin)
    found = make_environments(conf, no_build, pythons)
    if name is not None:
        return install(found[name], conf, **arguments) if arguments else create(found[name])
    return {
        "available": [describe(each) for each in found.values() if not isinstance(each, str)],
        "missing": {name: each for name, each in found.items() if isinstance(each, str)},
    }


if __name__ == "__main__":
    file = Path(sys.argv[1])
    os.environ["PATH"] += os.pathsep + os.path.dirname(find_uv_bin())  # asv's `uv` type needs it.
    try:
        file.write_text(json.dumps(answer(**json.loads(file.read_text()))))
    except util.ProcessError as error:
        timed_out = error.retcode == util.TIMEOUT_RETCODE
        sys.exit("timed out" if timed_out else f"{error.stdout or ''}\n{error.stderr or error}")
    except (PerfkitError, util.UserError, environment.EnvironmentUnavailable) as error:
        sys.exit(str(error))
