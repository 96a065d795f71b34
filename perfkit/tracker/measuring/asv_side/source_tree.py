"""An asv environment that builds nothing: this Python, on a checkout of the commit."""

import os
import sys
from pathlib import Path
from typing import Any

from asv import util
from asv.environment import Environment

from perfkit.tracker.measuring.asv_side.guard import guard_variables


class SourceTree(Environment):  # type: ignore[misc]
    tool_name = "source-tree"
    matches_python_fallback = False

    def __init__(self, conf: Any, python: str, requirements: Any, tagged_env_vars: Any) -> None:
        self._conf = conf
        self._requirements: dict[str, str] = {}  # asv names the environment before it sets this
        version = f"{sys.version_info.major}.{sys.version_info.minor}"
        super().__init__(conf, version, {}, tagged_env_vars)

    @property
    def installed_commit_hash(self) -> None:
        """Always check out afresh, which is cheap and undoes whatever touched the tree."""

    def check_presence(self) -> bool:
        return os.path.isdir(self._path)

    def _setup(self) -> None:
        os.makedirs(self._path)

    def install_project(self, conf: Any, repo: Any, commit_hash: str) -> None:
        # This also cleans out bytecode, which a same-sized edit in the same second would outlive.
        self.checkout_project(repo, commit_hash)
        self._set_build_dirs(os.path.join(self._build_root, self._repo_subdir or ""), None)

    def find_executable(self, executable: str) -> str:
        return sys.executable if executable == "python" else str(util.which(executable))

    def run(self, args: list[str], **options: Any) -> Any:
        guard = guard_variables(self._conf, Path(self._build_root), built=False)
        options["env"] = {**options.get("env", os.environ), **guard}
        return self.run_executable("python", args, **options)
