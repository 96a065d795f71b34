"""`perfkit alerts`."""

from typing import TYPE_CHECKING, Annotated

import typer

from perfkit.cli.exit_status import ExitStatus
from perfkit.cli.options import Bench, Config, Csv, Json, Results
from perfkit.cli.output import print_json, say, warn

if TYPE_CHECKING:
    from perfkit.api import AlertsResult

_MOST_ROWS = 40


def alerts(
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

    found = api.alerts(config=config, results=results, csv=csv, bench=bench)
    for warning in found.warnings:
        warn(warning)
    if json:
        incidents = [
            {**vars(incident), "alerts": [alert.id for alert in incident.alerts]}
            for incident in found.incidents
        ]
        print_json({**vars(found), "incidents": incidents})
    else:
        _print(found, None if every else _MOST_ROWS)
    if fail and any(alert.is_open for alert in found.alerts):
        raise typer.Exit(ExitStatus.REGRESSION)


def _print(found: "AlertsResult", limit: int | None) -> None:
    from perfkit.cli.alert_table import print_alerts
    from perfkit.tracker.formatting import format_count

    if not found.series:
        say("Nothing has been measured yet; run `perfkit nightly`.")
        return
    shown = found.alerts[:limit]
    print_alerts(shown)
    if len(shown) < len(found.alerts):
        say(f"and {len(found.alerts) - len(shown):,} more, which --all lists")
    if masked := [alert for alert in found.masked if limit is None or alert.is_open]:
        say(f"\n{format_count(len(masked), 'worsening')} came with an event; no commit is blamed:")
        print_alerts(masked[: limit and limit // 4])
    incidents = [incident for incident in found.incidents if incident.is_open]
    if several := [incident for incident in incidents if len(incident.alerts) > 1]:
        say("\nOpen incidents of several alerts, which `perfkit triage` takes as one:")
        for incident in several[: limit and limit // 4]:
            say(
                f"{incident.id}  {len(incident.alerts):,} alerts, the worst {incident.alerts[0].id}"
            )
    regressions = format_count(sum(alert.is_open for alert in found.alerts), "open regression")
    say(
        f"\n{found.series:,} series, {format_count(found.points, 'point')}: "
        f"{regressions} in {format_count(len(incidents), 'incident')}."
    )
