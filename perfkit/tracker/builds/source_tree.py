"""An asv environment that builds nothing: an existing Python, on a checkout of the commit."""

import os
import sys
from pathlib import Path
from typing import Any

from asv import util
from asv.environment import Environment

from perfkit.tracker.builds.guard import Layout, guard_variables
from perfkit.tracker.builds.interpreter import inspect_python


class SourceTree(Environment):  # type: ignore[misc]
    tool_name = "source-tree"
    matches_python_fallback = False

    def __init__(self, conf: Any, python: str, requirements: Any, tagged_env_vars: Any) -> None:
        self._conf = conf
        self._requirements: dict[str, str] = {}  # asv names the environment before it sets this.
        self._executable = python if os.path.isabs(python) else sys.executable
        self._interpreter = inspect_python(self._executable)
        super().__init__(conf, self._interpreter.series, {}, tagged_env_vars)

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
        layout = Layout(
            name=conf.project,
            subdirectory=conf.repo_subdir or "",
            working_tree=Path(conf.repo).resolve() if os.path.isdir(conf.repo) else None,
            root=Path.cwd(),
            suite=Path(conf.benchmark_dir).resolve(),
        )
        checkout = Path(self._build_root)
        self._guard = guard_variables(layout, checkout, self._interpreter.path, built=False)

    def find_executable(self, executable: str) -> str:
        return self._executable if executable == "python" else str(util.which(executable))

    def run(self, args: list[str], **options: Any) -> Any:
        variables = {**options.get("env", os.environ), **self._guard}
        variables["ASV_PYTHONPATH"] = variables.pop("PYTHONPATH")
        return self.run_executable("python", args, **options | {"env": variables})
