"""The sentence that joins an edit to the cost that it caused."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from perfkit.tracker.formatting import format_value
from perfkit.tracker.storage.records import Frame
from perfkit.tracker.why.attribution import Attribution
from perfkit.tracker.why.costs import Stack, Values, change

# A part is named as the cause if it holds more than this share of a change.
_MOST = 0.5
_HAS_NO_COST = 0.02


class Summary(NamedTuple):
    sentence: str
    edit: Frame | None = None
    """The function whose edit is to blame."""


def summarise(found: Attribution, *, has_moved: bool) -> Summary:
    """`has_moved` tells whether paired runs have shown a change."""
    is_memory, whole = found.costs.is_exact, found.measured.after - found.measured.before
    part = "line" if is_memory else "function"
    leads = [each for each in found.ranked if change(each[1]) * whole > 0]
    if not has_moved:
        if not found.ranked:
            return Summary(f"No {part}'s cost changed beyond the noise.")
        return Summary(f"These {part}s' costs changed, but no change of the whole was shown.")
    if not leads or (found.explained or 0) < _MOST:
        return Summary(_unexplained(found))
    lead = leads[0][0]
    words = _Words(found, whole)
    edit = lead if found.editor((lead,)) else _editor_of(found, lead)
    if is_memory:
        return Summary(words.of_line(lead, leads[0][1], edit), edit or lead)
    if edit is None:
        return Summary(words.of_unedited(lead, leads[0][1]), lead)
    return Summary(words.of_edited(edit), edit)


def _unexplained(found: Attribution) -> str:
    share = max(found.explained or 0, 0)
    start = f"The profile accounts for only {share:.0%} of the change"
    start = start if share >= 0.01 else "The profile does not account for the change"
    if found.costs.is_exact:
        return f"{start}; it cannot see memory that native code allocates for itself."
    before, after = found.costs.totals
    seen = (after - before) * min(found.measured[:2]) / max(min(before, after), 1e-12)
    if seen / (found.measured.after - found.measured.before) < _MOST:
        return f"{start}, which does not show under the profiler."
    return f"{start}; the rest is spread over many functions, or lost in the noise."


def _editor_of(found: Attribution, lead: Frame) -> Frame | None:
    """Find the edited function under which most of a function's change arises."""

    def editors(stack: Stack) -> Iterator[Frame | None]:
        if found.owner(stack) == lead:
            yield found.editor(stack)

    groups = found.calibrated.grouped(editors)
    whole = sum(map(change, groups.values()))
    return next((at for at, values in groups.items() if change(values) / whole > _MOST), None)


class _Words:
    def __init__(self, found: Attribution, whole: float) -> None:
        self._found = found
        self._edits = found.edits
        self._whole = whole
        self._unit = "bytes" if found.costs.is_exact else "seconds"
        self._more = "more" if whole > 0 else "less"

    def of_edited(self, edit: Frame) -> str:
        found = self._found
        groups = found.calibrated.grouped(
            lambda stack: [_callee(stack, edit)] if found.editor(stack) == edit else []
        )
        total = np.sum([*groups.values()], axis=0)
        callee, values = max(groups.items(), key=lambda item: change(item[1]) / self._whole)
        start = f"{self._subject(edit)} takes {self._more} time"
        if abs(change(values)) <= _MOST * abs(change(total)):
            return f"{start}: {self._share(total)}."
        if callee is None:
            return f"{start}, mostly in its own code: {self._share(total)}."
        # A call that was too cheap to be sampled is not new, so the source must agree.
        lesser, greater = sorted(values.mean(axis=0))
        was_named, is_named = self._edits.mentions(edit, callee)
        if lesser <= _HAS_NO_COST * greater and was_named != is_named == (self._whole > 0):
            verb = "now calls {}, which costs" if is_named else "no longer calls {}, which cost"
            return f"{self._subject(edit)} {verb.format(self._name(callee))} {self._share(values)}."
        return f"{start}, mostly in {self._name(callee)}: {self._share(total)}."

    def of_unedited(self, lead: Frame, values: Values) -> str:
        start = f"{self._name(lead)} takes {self._more} time: {self._share(values)}."
        if self._edits.is_edited(lead):
            return f"{start} It is {'new' if self._edits.is_new(lead) else 'gone'}."
        return start if lead.package else f"{start} No edit was found in it or in its callers."

    def of_line(self, lead: Frame, values: Values, edit: Frame | None) -> str:
        start = f"{lead.file}:{lead.line}, in {self._name(lead)}"
        end = f"holds {self._more} at the peak: {self._share(values)}."
        if edit is None:
            return f"{start}, {end}"
        if edit == lead:
            return f"{lead.file}:{lead.line}, in {self._subject(edit)} {end}"
        return f"{self._subject(edit)} leads to {start}, which {end}"

    def _subject(self, edit: Frame) -> str:
        if self._edits.is_edited(edit):
            return f"{edit.function}, which was edited,"
        value = self._edits.edited_value(edit)
        return f"{edit.function}, which uses the edited {value and value.name},"

    def _name(self, frame: Frame) -> str:
        if frame.package:
            return f"{frame.function} of {frame.package}"
        is_library = frame.origin == "library" and frame.file
        return f"{frame.function} ({frame.file})" if is_library else frame.function

    def _share(self, values: Values) -> str:
        amount, is_worse = change(values), self._whole > 0
        nouns = ("growth", "saving") if self._unit == "bytes" else ("slowdown", "speed-up")
        size, noun = format_value(abs(amount), self._unit), nouns[not is_worse]
        share = amount / self._whole
        if share > 1.1:
            return f"{size}, more than the whole {noun}"
        return f"{size}, {min(share, 1):.0%} of the {noun}"


def _callee(stack: Stack, caller: Frame) -> Frame | None:
    """The frame below the innermost call of `caller`."""
    below = len(stack) - stack[::-1].index(caller)
    return stack[below] if below < len(stack) else None
