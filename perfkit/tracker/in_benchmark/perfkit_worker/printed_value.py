"""Finds the number that `--value` asks for in a command's output, and its unit."""

from __future__ import annotations

import re
from typing import NamedTuple

from .adapter import Failed

_SECONDS = {
    "ps": 1e-12,
    "ns": 1e-9,
    "us": 1e-6,
    "µs": 1e-6,
    "μs": 1e-6,
    "ms": 1e-3,
    "s": 1.0,
    "nsec": 1e-9,
    "usec": 1e-6,
    "msec": 1e-3,
    "sec": 1.0,
    "min": 60.0,
    "h": 3600.0,
    "nanosecond": 1e-9,
    "microsecond": 1e-6,
    "millisecond": 1e-3,
    "second": 1.0,
    "minute": 60.0,
    "hour": 3600.0,
}
_BYTES = {
    "B": 1.0,
    "byte": 1.0,
    "kB": 1e3,
    **{f"{prefix}B": 1000.0**power for power, prefix in enumerate("KMGT", 1)},
    **{f"{prefix}iB": 1024.0**power for power, prefix in enumerate("KMGT", 1)},
}

_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_DECIMAL = r"(?:\d+(?:\.\d+)?|(?<![\w.])\.\d+)"
_GROUPED = (
    r"[1-9]\d{0,2}(?P<mark>[,_'’ \u00a0\u2009\u202f])\d{3}(?:(?P=mark)\d{3})*(?!\d)(?:[.,]\d+)?"
    r"|[1-9]\d{0,2}(?P<dot>\.)\d{3}(?:(?:\.\d{3})+(?!\d)(?:,\d+)?|,\d+)"
)
# As `time` and Go print them: 2m54.3s, or 1h2m3s.
_DURATION = rf"(?:(?P<h>\d+)h ?)?(?P<m>\d+)m(?:in)? ?(?P<s>{_DECIMAL}) ?(?=s\b)"
_NUMBER = re.compile(rf"{_DURATION}|[+-]?(?:{_GROUPED}|{_DECIMAL}(?:[eE][+-]?\d+)?)")
_CLOCK = re.compile(rf"(?:(\d+):)?(\d+):({_DECIMAL})")
_UNIT = re.compile(r"[ \u00a0]?((?:[^\W\d]|%)+)(/\w+)?")
_DIGITS_BEFORE, _DIGITS_AFTER = (
    re.compile(r"(\d[\d:.,]*[:.,]|\d+[hm] ?)\Z"),
    re.compile(r"[:.,]\d+"),
)
_SPELLED_UNIT = re.compile(r"\)(?: |\\s|\\ )?[*+?]?([^\W\d]+)(?![?*|{\w])")
# No float has more characters than this, with its groups of digits marked.
_CONTEXT = 450


class Value(NamedTuple):
    number: float
    scale: str
    """What touches the number and was not converted. Two values compare only if this is equal."""


def printed_value(pattern: str, output: str) -> Value:
    """Read the pattern's group, or its whole match. Whatever could be misread is refused."""
    output = _COLOUR.sub("", output).replace("\r\n", "\n")
    compiled = re.compile(pattern, re.MULTILINE)
    matches = [match for match in compiled.finditer(output) if match[min(compiled.groups, 1)]]
    if not matches:
        last = output.strip().rpartition("\n")[2][:100]
        raise Failed(f"--value matches nothing in the output, which ends with {last!r}")
    first = _read(matches[0], pattern)
    for other in (_read(each, pattern) for each in matches[1:]):
        if other[0] != first[0]:
            raise Failed(
                f"--value must match one number, but matches {first[1]!r} and {other[1]!r}"
            )
    return first[0]


def describe_scales(first: str, second: str) -> str:
    one, other = (repr(each) if each else "nothing" for each in (first, second))
    return (
        f"--value finds {one} beside one number and {other} beside another, and cannot convert "
        "them; make the program print one unit, or the pattern match all that is printed"
    )


def _read(match: re.Match[str], pattern: str) -> tuple[Value, str]:
    """Read the whole number that the match lies in, unless the pattern itself cuts it short."""
    output, group = match.string, min(match.re.groups, 1)
    text = match[group].strip()
    start = output.index(text, match.start(group))
    end = start + len(text)
    if clock := _CLOCK.fullmatch(text):
        hours, minutes, seconds = map(float, clock.groups("0"))
        return Value(3600 * hours + 60 * minutes + seconds, "s"), text
    is_cut_before = re.search(r"\d\D?\Z", output[match.start() : start])
    is_cut_after = re.match(r"\W?\d", output[end : match.end()])
    left = start if is_cut_before else max(start - _CONTEXT, output.rfind("\n", 0, start) + 1)
    numbers = _NUMBER.finditer(output, left, end if is_cut_after else end + _CONTEXT)
    found = next((each for each in numbers if each.end() > start), None)
    unit = found and _UNIT.match(output, found.end())
    if not found or found.start() > start or end > (unit or found).end():
        if not re.fullmatch(r"[+-]?(nan|inf(inity)?|\d+\.)", text, re.IGNORECASE):
            raise Failed(
                f"--value matches {text[:60]!r}, which is no number such as 1234.5: "
                "put brackets round the number alone"
            )
        return Value(float(text), ""), text
    scale, factor = _unit(*unit.groups("")) if unit else ("", 1.0)
    # A unit that the pattern spells out is the one that its author wants to see.
    if unit and (spelled := _SPELLED_UNIT.search(pattern)) and spelled[1] == unit[1]:
        factor = 1.0
    before = not is_cut_before and _DIGITS_BEFORE.search(output, left, found.start())
    after = not is_cut_after and _DIGITS_AFTER.match(output, found.end())
    if after and after[0][0] != ":":
        around = output[found.start() : after.end()]
        raise Failed(f"--value matches {around!r}, which is no number such as 1234.5 or 1,234.5")
    # A number after a space is another column, or else a group of digits gone astray.
    column = (
        " N" if not is_cut_after and re.match(r" \d", output[found.end() : found.end() + 2]) else ""
    )
    scale = f"{before[0] + '…' if before else ''}{after[0] if after else ''}{scale}{column}"
    # A dash that the pattern spells out, or that follows a word, is no sign.
    is_dash = match.start() <= found.start() < start or output[left : found.start()][-1:].isalnum()
    return Value(_as_float(found, start == found.start() or not is_dash) * factor, scale), found[0]


def _as_float(found: re.Match[str], is_signed: bool) -> float:
    if found["m"]:
        return 3600 * int(found["h"] or 0) + 60 * int(found["m"]) + float(found["s"])
    text = found[0] if is_signed else found[0].lstrip("+-")
    if mark := found["mark"] or found["dot"]:
        text = text.replace(mark, "").replace(",", ".")
    return float(text)


def _unit(name: str, per: str) -> tuple[str, float]:
    """Give a unit's base and its size in that. Any other word stands for itself."""
    singular = name[:-1] if len(name) > 3 and name.endswith("s") else name
    for base, sizes in (("s", _SECONDS), ("B", _BYTES)):
        if singular in sizes:
            return base + per, sizes[singular]
    return singular + per, 1.0
