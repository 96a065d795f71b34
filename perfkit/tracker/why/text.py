"""The why in lines of plain text, for the terminal, comments and notifications."""

from perfkit.tracker.extension import extension
from perfkit.tracker.formatting import format_value
from perfkit.tracker.storage.records import Why


def why_lines(why: Why, most: int = 3) -> list[str]:
    """The profile's lines, and then the graph's."""
    graph = extension().detail_lines(why.graph) if why.graph else []
    return [*profile_lines(why, most), *(" ".join(line.splitlines()) for line in graph)]


def profile_lines(why: Why, most: int = 3) -> list[str]:
    """The summary, and then the functions that changed most, in columns."""
    if why.profile is None:
        return []
    shown, unit = why.functions[:most], why.profile.unit
    values = [[format_value(at, unit) for at in (each.before, each.after)] for each in shown]
    width = max((len(text) for pair in values for text in pair), default=0)
    rows = [
        f"  {before:>{width}} → {after:<{width}}  {each.function}"
        + f"  {each.place}" * (each.place not in ("", each.function))
        + "  (edited)" * each.edited
        for each, (before, after) in zip(shown, values, strict=True)
    ]
    return [" ".join(line.splitlines()) for line in (why.profile.summary, *rows)]
