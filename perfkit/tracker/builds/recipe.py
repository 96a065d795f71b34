"""What a build depends on, beside its commit and its packages."""

import os
import re
import shutil
from pathlib import Path

from perfkit.tracker import processes
from perfkit.tracker.builds.environments import Environment
from perfkit.tracker.builds.interpreter import Interpreter
from perfkit.tracker.project import Project

_COMMANDS = {"build_command", "install_command", "uninstall_command", "repo_subdir", "project"}
_COMPILERS = "cc c++ gcc g++ clang clang++ gfortran ld rustc nvcc"
_ASK_VERSIONS = 'for tool in "$@"; do "$tool" --version </dev/null 2>&1; done'
# A build may read any variable. These name only a terminal, a login or one run of a CI job.
_PASSING_VARIABLES = re.compile(
    r"_|(OLD)?PWD|SHLVL|TMPDIR|COLUMNS|LINES|DISPLAY|WINDOWID|STY|INVOCATION_ID|JOURNAL_STREAM"
    r"|BUILD_(ID|NUMBER|TAG|URL|DISPLAY_NAME)|PYTEST_CURRENT_TEST|(.*_)?SESSION(_.*)?"
    r"|(TERM|TMUX|SSH_|DBUS_|SYSTEMD_|VSCODE_|GITHUB_|RUNNER_|ACTIONS_|CI_|BUILDKITE_|PERFKIT_).*"
)


def describe_recipe(
    project: Project, environment: Environment, python: Interpreter, scratch: Path
) -> list[object]:
    variables = processes.child_variables(scratch) | environment.build_variables
    commands = repr([project.settings.build, project.config.model_dump(include=_COMMANDS)])
    named = " ".join(variables.get(name, "") for name in ("CC", "CXX", "FC"))

    def find(text: str) -> list[str]:
        words = (each for each in re.findall(r"[\w./+-]+", text) if not each.startswith("."))
        return sorted(
            {at for each in words if (at := shutil.which(each, path=variables.get("PATH")))}
        )

    # A compiler may be a wrapper, such as ccache or rustup's, whose own file stays the same.
    compilers = find(f"{_COMPILERS} {named}")
    versions = processes.run(
        ["/bin/sh", "-c", _ASK_VERSIONS, "sh", *compilers],
        variables,
        scratch,
        timeout=project.config.install_timeout,
        activity="asking the compilers for their versions",
        statuses=None,
    )
    programs = [at for at in (*compilers, *find(f"go javac node {commands}")) if os.path.isabs(at)]
    return [
        commands,
        environment.model_dump(include={"name", "pip_requirements", "built"}),
        (python.build, python.site_packages, project.work_dir),
        sorted(each for each in variables.items() if not _PASSING_VARIABLES.fullmatch(each[0])),
        [(at, os.path.getsize(at), os.path.getmtime(at)) for at in programs],
        versions,
        [each.read_bytes() for each in sorted(Path(__file__).parent.glob("*.py"))],
        project.config.build_cache_size or scratch,
    ]
