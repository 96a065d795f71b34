"""`perfkit triage`."""

from typing import Annotated, Literal

import typer

from perfkit.cli.options import Config, Csv, Json, Results
from perfkit.cli.output import print_json, say


def triage(
    action: Annotated[
        Literal["accept", "dismiss", "reopen", "mute", "unmute", "exclude", "include"],
        typer.Argument(
            metavar="ACTION",
            case_sensitive=False,
            help="accept, dismiss or reopen ID; mute or unmute SERIES; "
            "exclude or include SERIES COMMIT.",
        ),
    ],
    target: Annotated[
        str | None,
        typer.Argument(
            help="An alert's or incident's id, or its start. "
            "A series may also be a benchmark's name or a regular expression."
        ),
    ] = None,
    commit: Annotated[str | None, typer.Argument(help="The commit of the point.")] = None,
    before: Annotated[
        str | None,
        typer.Option(
            metavar="COMMIT", help="Decide on every undecided regression before this commit."
        ),
    ] = None,
    note: Annotated[str | None, typer.Option("--note", "-m", help="Why.")] = None,
    by: Annotated[str | None, typer.Option(help="Who decides.  [default: your login]")] = None,
    machine: Annotated[str | None, typer.Option(help="Only this machine's series.")] = None,
    results: Results = None,
    csv: Csv = None,
    config: Config = None,
    json: Json = False,
) -> None:
    """Accept, dismiss or reopen an alert, mute a series, or exclude a bad point."""
    from perfkit import api
    from perfkit.cli.alert_table import print_alerts
    from perfkit.tracker.alerts.text import DECIDED
    from perfkit.tracker.formatting import format_count

    done = api.triage(
        action,
        target,
        before=before,
        commit=commit,
        machine=machine,
        note=note,
        by=by,
        config=config,
        results=results,
        csv=csv,
    )
    if json:
        print_json({**vars(done), "series": [key._asdict() for key in done.series]})
        return
    verb = DECIDED[action] + (" a point of" if commit else "")
    if before:
        say(f"{verb} {format_count(len(done.alerts), 'regression')} before {before}")
    else:
        for key in done.series:
            say(f"{verb} {key.benchmark}" + (f" on {key.machine}" if key.machine else ""))
        print_alerts(done.alerts)
    if done.series:
        say("A static report shows this once `perfkit report` or a nightly has rebuilt it.")
