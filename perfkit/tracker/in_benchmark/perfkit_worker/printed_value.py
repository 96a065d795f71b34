"""Finds the number that `--value` asks for in a command's output."""

from __future__ import annotations

import re

from .adapter import Failed

_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
_GOES_ON = re.compile(r"\d|\.\d|[eE][+-]?\d|,\d{3}(?!\d)")
_BEGAN_EARLIER = re.compile(r"(\d[.,]?|\d[eE][+-]?)\Z")


def printed_value(pattern: str, output: str) -> float:
    """Read the pattern's group, or its whole match. Whatever could be misread is refused."""
    output = _COLOUR.sub("", output).replace("\r\n", "\n")
    compiled = re.compile(pattern, re.MULTILINE)
    group = min(compiled.groups, 1)
    matches = [match for match in compiled.finditer(output) if match[group]]
    if not matches:
        last = output.strip().rpartition("\n")[2][:100]
        raise Failed(f"--value matches nothing in the output, which ends with {last!r}")
    if len(texts := list(dict.fromkeys(match[group].strip() for match in matches))) > 1:
        raise Failed(f"--value must match one number, but matches {texts[0]!r} and {texts[1]!r}")
    match, text = matches[0], texts[0]
    start, end = match.span(group)
    is_cut = (end == match.end() and text[-1:].isdigit() and _GOES_ON.match(output, end)) or (
        start == match.start() and _BEGAN_EARLIER.search(output, max(start - 3, 0), start)
    )
    if is_cut:
        around = output[max(start - 12, 0) : end + 12]
        raise Failed(f"--value matches only {text!r} of the number in {around!r}")
    try:
        return float(text.replace(",", "") if _GROUPED.fullmatch(text) else text)
    except ValueError:
        raise Failed(
            f"--value matches {text[:60]!r}, which is no number such as 1234.5: "
            "put brackets round the number alone"
        ) from None
