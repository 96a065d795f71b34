"""The end of a night, for the terminal."""

from perfkit.cli.alert_table import print_alerts
from perfkit.cli.bisection_text import print_bisection
from perfkit.cli.output import print_table, say
from perfkit.tracker.alerts.review import review
from perfkit.tracker.alerts.text import format_silent
from perfkit.tracker.extension import extension
from perfkit.tracker.formatting import format_count
from perfkit.tracker.history.source import Source, load_history
from perfkit.tracker.night.run import NightResult
from perfkit.tracker.project import Project
from perfkit.tracker.storage.store import Store
from perfkit.tracker.storage.tables import GROUP_TIMINGS


def print_night(result: NightResult, project: Project) -> None:
    source = Source.of(project)
    with Store(source.store_path) as store:
        judged, timings = review(load_history(source), store), store.all(GROUP_TIMINGS)
    for table in extension().night_tables(judged, timings, result.machine):
        say(f"\n{table.title}")
        print_table(table.header, table.rows, table.numeric)
    commits = {"measured": result.measured, "failed": result.failed, "postponed": result.postponed}
    told = [f"{format_count(len(each), 'commit')} {word}" for word, each in commits.items() if each]
    open_alerts = [alert for alert in result.alerts if alert.is_open]
    count = format_count(len(open_alerts), "open regression")
    say(f"\n{', '.join(told) or 'no new commit'}; {count}")
    print_alerts(open_alerts)
    if fixed := [alert for alert in result.alerts if alert.fixed_by in result.measured]:
        say(f"\n{format_count(len(fixed), 'regression')} fixed")
        print_alerts(fixed)
    if result.unreached:
        count, names = format_count(len(result.unreached), "benchmark"), result.unreached[:5]
        more = ", …" * (len(result.unreached) > len(names))
        say(f"\nthe budget left {count} for the next night to pair: {', '.join(names)}{more}")
    for line in format_silent(judged.history.silent):
        say(f"\n{line}")
    for bisection in {each.culprit: each for each in reversed(result.bisections)}.values():
        say()
        print_bisection(bisection)
    say(f"\nreport: {result.report}")
