"""perfkit gate"""

from typing import Annotated, Any, cast

import typer

from perfkit.cli import options
from perfkit.cli.data_branch import DataBranchName
from perfkit.cli.exit_status import ExitStatus
from perfkit.cli.output import progress, say, warn
from perfkit.errors import PerfkitError


@options.with_suite_options
def gate(
    target: Annotated[str, typer.Argument(help="The branch to merge into, such as origin/main.")],
    max_bound: Annotated[
        float,
        typer.Option(
            metavar="PCT",
            parser=options.percent,
            help="Pass what stays inconclusive if it cannot be worse than this.",
        ),
    ] = 10,
    bench: options.Bench = None,
    threshold: options.Threshold = None,
    budget: options.Budget = "5m",
    measure_all: options.MeasureAll = False,
    metric: options.Metric = "time",
    python: options.Python = None,
    environment: Annotated[
        str | None, typer.Option(metavar="NAME", help="One of the matrix.")
    ] = None,
    no_build: options.NoBuild = False,
    queue: options.Queue = None,
    machine: options.Workers = None,
    data_branch: DataBranchName = None,
    config: options.Config = None,
    **suite: Any,
) -> None:
    """Pass or fail a pull request: compare HEAD with where it left TARGET, in Markdown."""
    from perfkit import api
    from perfkit.tracker.data_branch.sync import DataBranch, NoHistory
    from perfkit.tracker.gate.pull_request import decide, ends_of
    from perfkit.tracker.gate.text import as_markdown
    from perfkit.tracker.markdown import code
    from perfkit.tracker.suite_options import open_project

    try:
        if not max_bound >= 0:
            raise PerfkitError("--max-bound is a percentage of 0 or more; correct it")
        project = open_project(config, cast(Any, suite))
        ends = ends_of(project.root, target)
        if data_branch:
            try:
                DataBranch(data_branch, project.root).pull(project)
            except NoHistory as error:
                warn(f"no mute is known, since {error}")
        result = api.compare(
            *ends,
            config=config,
            bench=bench,
            threshold=threshold,
            budget=budget,
            no_build=no_build,
            python=python or (),
            environment=environment or (),
            metric=cast(Any, metric),
            measure_all=measure_all,
            queue=queue,
            machine=machine,
            progress=progress,
            **suite,
        )
    except PerfkitError as error:
        # An earlier push's comment must not stand as this one's.
        say(f"### perfkit: nothing could be compared\n\n{code(str(error)[:2000])}")
        raise
    passes, reason = decide(result, max_bound / 100)
    say(f"{as_markdown(result)}\n\n**The gate {'passes' if passes else 'fails'}**: {reason}.")
    if not passes:
        is_proven = result.verdict == "regression"
        raise typer.Exit(ExitStatus.REGRESSION if is_proven else ExitStatus.INCONCLUSIVE)
