"""Builds a commit in one of asv's environments."""

import json
import os
from pathlib import Path
from typing import Any

from asv import environment, util
from asv.config import Config
from asv.plugin_manager import plugin_manager

from perfkit.tracker.measuring.asv_side.guard import guard_variables
from perfkit.tracker.measuring.asv_side.source_tree import SourceTree

# asv's own defaults fail on a package with any dependency, and reinstall them all per commit.
_DEFAULT_COMMANDS = {
    "build_command": ["python -m pip wheel --no-deps -w {build_cache_dir} {build_dir}"],
    "install_command": ["in-dir={env_dir} python -m pip install {wheel_file}"],
}
# A bisection comes back to the commits that it has probed.
_LEAST_CACHED_BUILDS = 12

_REPORT_LAUNCH = "import json, os, sys; print(json.dumps([sys.executable, dict(os.environ)]))"
_LIST_PROVIDERS = """
import importlib.metadata, sys
for each in importlib.metadata.distributions():
    if any(file.parts[0].split(".")[0] in sys.argv[1:] for file in each.files or ()):
        print(each.metadata["Name"])
"""


def make_config(raw: dict[str, Any], *, no_build: bool) -> Any:
    conf = Config.from_json(raw)
    for plugin in conf.plugins:
        plugin_manager.import_plugin(plugin)
    # An existing environment would measure whatever is installed in it, at every commit.
    if no_build or (conf.environment_type or "").startswith("existing"):
        conf.environment_type = SourceTree.tool_name
        conf.pythons, conf.include, conf.exclude = ["same"], [], []
        conf.matrix = {
            key: conf.matrix[key] for key in ("env", "env_nobuild") if key in conf.matrix
        }
    conf.environment_type = conf.environment_type or "virtualenv"
    if conf.build_command is None and conf.install_command is None:
        vars(conf).update(_DEFAULT_COMMANDS)
    elif conf.build_command is None:
        conf.build_command = _DEFAULT_COMMANDS["build_command"]
    conf.build_cache_size = max(getattr(conf, "build_cache_size", 0), _LEAST_CACHED_BUILDS)
    return conf


def make_environments(conf: Any) -> dict[str, Any]:
    """Every environment of the matrix. asv would drop a missing one with only a warning."""
    found = {}
    for entries in environment.iter_matrix(conf.environment_type, conf.pythons, conf):
        try:
            kind = environment.get_environment_class_by_name(conf.environment_type)
            made = kind(conf, *environment._parse_matrix_entries(entries))
        except environment.EnvironmentUnavailable as error:
            raise util.UserError(str(error)) from None
        found[made.name] = made
    if not found:
        raise util.UserError("the matrix leaves no environment")
    return found


def install(conf: Any, env: Any, repo: Any, commit: str) -> tuple[str, dict[str, str]]:
    """Make the environment hold the commit. Gives its Python, and the variables to run it with."""
    built = not isinstance(env, SourceTree)
    tree = Path(env._build_root)
    os.environ.pop("PERFKIT_GUARD", None)
    os.environ.pop("ASV_PYTHONPATH", None)
    if built and env.installed_commit_hash != commit:
        _remove_earlier_install(conf, env, tree)
    env.install_project(conf, repo, commit)
    os.environ.update(guard_variables(conf, tree, built=built))
    reported = env.run(["-c", _REPORT_LAUNCH], env={**os.environ, **env.env_vars}, dots=False)
    python, variables = json.loads(reported.splitlines()[-1])
    return python, variables


def _remove_earlier_install(conf: Any, env: Any, tree: Path) -> None:
    """pip keeps the old code if two commits share a version and asv's uninstall missed it."""
    if not tree.exists():
        return
    env._set_installed_commit_hash(None)
    names = json.loads(guard_variables(conf, tree, built=True)["PERFKIT_GUARD"])["names"]
    own = {name for name in names if name not in ("tests", "test", "docs", "examples", "tools")}
    listed = env.run(["-c", _LIST_PROVIDERS, *own], valid_return_codes=None, dots=False).split()
    if providers := [name for name in listed if name != conf.project]:
        env.run(["-m", "pip", "uninstall", "-y", *providers], dots=False)
