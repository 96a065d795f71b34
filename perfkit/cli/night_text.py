"""The end of a night, for the terminal."""

from pathlib import Path

from perfkit.cli.alert_table import print_alerts
from perfkit.cli.bisection_text import print_bisection
from perfkit.cli.output import print_table, say
from perfkit.cpu import this_cpu
from perfkit.tracker.formatting import format_count, format_value
from perfkit.tracker.history.source import find_source, load_history
from perfkit.tracker.night.run import NightResult
from perfkit.tracker.report.variants import VariantRow, bf16_path_of, variant_rows

_HEADER = ("model", "variant", "time", "memory", "error", "conversions", "converted", "candidates")


def print_night(result: NightResult, config: Path | None) -> None:
    rows = variant_rows(load_history(find_source(config=config)))
    if ours := [row for row in rows if row.machine == result.machine]:
        path = bf16_path_of(result.machine) or this_cpu().bf16_path
        caveat = "" if path == "native" else "; bf16 is not expected to be faster here"
        say(f"\nThe newest commit on {result.machine}, bf16 path {path}{caveat}")
        print_table(_HEADER, map(_cells, ours), numeric=_HEADER[2:])
    commits = {"measured": result.measured, "failed": result.failed, "postponed": result.postponed}
    told = [f"{format_count(len(each), 'commit')} {word}" for word, each in commits.items() if each]
    open_alerts = [alert for alert in result.alerts if alert.is_open]
    say(f"\n{', '.join(told) or 'no new commit'}; {format_count(len(open_alerts), 'open alert')}")
    print_alerts(open_alerts)
    for bisection in {each.culprit: each for each in reversed(result.bisections)}.values():
        say()
        print_bisection(bisection)
    say(f"\nreport: {result.report}")


def _cells(row: VariantRow) -> list[str]:
    figures = [
        (row.time, "seconds"),
        (row.memory, "bytes"),
        (row.error, ""),
        (row.conversions, ""),
        (row.converted_bytes, "bytes"),
        (row.candidates, ""),
    ]
    shown = ("" if value is None else format_value(value, unit) for value, unit in figures)
    return [row.model, row.variant, *shown]
