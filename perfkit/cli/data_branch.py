"""`--data-branch`, which wraps a command in a fetch and a push of the history."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, cast

import typer

from perfkit.cli.output import progress
from perfkit.errors import PerfkitError

DataBranchName = Annotated[
    str | None,
    typer.Option(
        "--data-branch",
        metavar="NAME",
        help="The branch of origin that keeps the results and decisions.",
    ),
]
_New = Annotated[
    bool, typer.Option("--new-data-branch", help="Start the data branch if origin lacks it.")
]
# What each command's commit says. The others only read.
_MESSAGES = {"nightly": "Add a night", "bisect": "Add a bisection", "triage": "Add a decision"}
COMMANDS = (*_MESSAGES, "alerts", "report")


def with_data_branch(name: str, command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def synced(data_branch: str | None, new_data_branch: bool = False, **given: Any) -> None:
        if new_data_branch and not data_branch:
            raise PerfkitError("--new-data-branch goes only with --data-branch; name the branch")
        if not data_branch:
            return command(**given)
        if given.get("results") or given.get("csv"):
            raise PerfkitError("a data branch is a history of its own; drop --results or --csv")
        from perfkit.progress import reporting_to
        from perfkit.tracker.data_branch.sync import DataBranch
        from perfkit.tracker.suite_options import SuiteOptions, open_project

        suite = {key: given[key] for key in SuiteOptions.__annotations__ if key in given}
        config = given["config"]
        branch = DataBranch(data_branch, config.absolute().parent if config else Path.cwd())
        if name != "nightly" and not (config or any(suite.values())):
            config = given["config"] = branch.config()
        project = open_project(config, cast(Any, suite))
        if name not in _MESSAGES:
            branch.pull(project)
            return command(**given)
        with reporting_to(progress):
            # The first push finds a lack of permission before hours of measuring, and not after.
            branch.push(project, "Add what was not yet pushed", may_start=new_data_branch)
        try:
            command(**given)
        finally:
            branch.push(project, _MESSAGES[name])

    signature, only_by_name = inspect.signature(command), inspect.Parameter.KEYWORD_ONLY
    added = [
        inspect.Parameter("data_branch", only_by_name, default=None, annotation=DataBranchName)
    ]
    if name == "nightly":
        added += [
            inspect.Parameter("new_data_branch", only_by_name, default=False, annotation=_New)
        ]
    parameters = [*signature.parameters.values(), *added]
    vars(synced)["__signature__"] = signature.replace(parameters=parameters)
    synced.__annotations__ = command.__annotations__ | {at.name: at.annotation for at in added}
    return synced
