"""`perfkit alerts`."""

from typing import TYPE_CHECKING, Annotated

import typer

from perfkit.cli.exit_status import ExitStatus
from perfkit.cli.options import Bench, Config, Csv, Json, Results
from perfkit.cli.output import print_json, say, warn
from perfkit.errors import PerfkitError

if TYPE_CHECKING:
    from perfkit.api import AlertsResult

_MOST_ROWS = 40
_MOST_OF_AN_INCIDENT = 5
GitRange = Annotated[
    str | None,
    typer.Argument(metavar="[RANGE]", help="Only the changes in these commits, as in v1.0..v1.1."),
]


def alerts(
    git_range: GitRange = None,
    results: Results = None,
    csv: Csv = None,
    config: Config = None,
    bench: Bench = None,
    every: Annotated[
        bool, typer.Option("--all", help=f"List every alert, not only the worst {_MOST_ROWS}.")
    ] = False,
    fail: Annotated[bool, typer.Option("--fail", help="Exit 1 if a regression is open.")] = False,
    json: Json = False,
) -> None:
    """List the regressions and improvements in the history, worst first."""
    from perfkit import api
    from perfkit.tracker.alerts.text import format_silent

    found = api.alerts(git_range, config=config, results=results, csv=csv, bench=bench)
    notices = [str(each) for each in found.health]
    for warning in found.warnings:
        if json or warning not in notices:
            warn(warning)
    if json:
        incidents = [
            {**vars(incident), "alerts": [alert.id for alert in incident.alerts]}
            for incident in found.incidents
        ]
        print_json({**vars(found), "incidents": incidents})
    else:
        _print(found, None if every else _MOST_ROWS)
        # These come last, where a long table cannot push them off the screen.
        for notice in [*format_silent(found.silent), *notices]:
            say(notice)
    if fail and not found.series and found.warnings:
        raise PerfkitError("no result could be judged, for the reasons above; mend that first")
    if fail and any(alert.is_open for alert in found.alerts):
        raise typer.Exit(ExitStatus.REGRESSION)


def _print(found: "AlertsResult", limit: int | None) -> None:
    from perfkit.cli.alert_table import print_alerts
    from perfkit.tracker.alerts.text import format_open
    from perfkit.tracker.formatting import format_count

    if not found.series:
        say("Nothing has been measured yet; run `perfkit nightly`.")
        return
    shown = found.alerts
    if limit and len(shown) > limit:
        # One large incident must not push all others out of the table.
        leading = {a.id for each in found.incidents for a in each.alerts[:_MOST_OF_AN_INCIDENT]}
        shown = [alert for alert in shown if alert.id in leading][:limit]
    print_alerts(shown, found.tags)
    if len(shown) < len(found.alerts):
        say(f"and {len(found.alerts) - len(shown):,} more, which --all lists")
    if masked := [alert for alert in found.masked if limit is None or alert.is_open]:
        say(f"\n{format_count(len(masked), 'worsening')} came with an event; no commit is blamed:")
        print_alerts(masked[: limit and limit // 4], found.tags)
    incidents = [incident for incident in found.incidents if incident.is_open]
    counts = {each.id: sum(alert.is_open for alert in each.alerts) for each in incidents}
    if several := [incident for incident in incidents if counts[incident.id] > 1]:
        say("\nOpen incidents of several alerts, which `perfkit triage` takes as one:")
        for incident in several[: limit and limit // 4]:
            say(f"{incident.id}  {counts[incident.id]:,} alerts, the worst {incident.alerts[0].id}")
    points = format_count(found.points, "point")
    say(f"\n{found.series:,} series, {points}: {format_open(incidents)}.")
    if limit and len(incidents) > limit // 4:
        say("To start afresh on an old history: perfkit triage accept --before COMMIT")
