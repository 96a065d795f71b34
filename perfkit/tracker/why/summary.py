"""The sentence that joins an edit to the cost that it caused."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from perfkit.tracker.formatting import format_value
from perfkit.tracker.outline import MODULE
from perfkit.tracker.storage.records import Frame
from perfkit.tracker.why.attribution import HAS_NO_COST, MOST, Attribution
from perfkit.tracker.why.costs import Stack, Values, change
from perfkit.tracker.why.names import Name

_MOST_NAMED = 3
_UNSEEN = {
    "(native code or operators)": "in native code or operators, which Python shows as no call",
    "(outside Python)": "outside Python",
    "(waiting, or in the kernel)": "waiting, or in the kernel",
    "(unknown)": "in code that has no symbols",
}


class Summary(NamedTuple):
    sentence: str
    hunk: Sequence[str] = ()
    lead: Frame | None = None
    """The function that the sentence is about, if the profile accounts for the change."""
    is_tied: bool = False
    """Whether that function was edited, or uses what was."""


def summarise(found: Attribution, *, has_moved: bool, loaded: Sequence[str] = ()) -> Summary:
    """`has_moved` tells whether paired runs have shown a change. `loaded` lists imported files."""
    is_memory, whole = found.costs.is_exact, found.measured.after - found.measured.before
    part = "line" if is_memory else "function"
    leads = [each for each in found.ranked if change(each[1]) * whole > 0]
    if not has_moved:
        if not found.ranked:
            return Summary(f"No {part}'s cost changed beyond the noise.")
        return Summary(f"These {part}s' costs changed, but no change of the whole was shown.")
    if not leads or (found.explained or 0) < MOST:
        return Summary(_unexplained(found))
    (lead, values), edits = leads[0], found.edits
    words = _Words(found, whole)
    edit = _editor_of(found, lead)
    if is_memory:
        return Summary(words.of_line(lead, values, edit), edits.hunk(edit or lead), lead)
    if edit:
        inlined = [at for at in edits.native_callees(edit) if at.name in found.inlined(edit)]
        hunk = edits.hunks(inlined) + edits.hunk(edit)
        return Summary(_capitalised(words.of_edited(edit)), hunk, edit, is_tied=True)
    start = _capitalised(words.of_unedited(lead))
    if edits.is_edited(lead):
        fate = "new" if edits.is_new(lead) else "gone"
        return Summary(f"{start} It is {fate}.", edits.hunk(lead), lead, is_tied=True)
    if lead.package:
        return Summary(start, lead=lead)
    if (lead.library or not lead.file) and (files := edits.sources.changed_native):
        names = edits.added_in(files) + edits.edited_in(files)
        inside = f", with edits to {_some([each.name for each in names])}" * bool(names)
        hunk = edits.hunks(names) if len(names) <= _MOST_NAMED else []
        return Summary(f"{start} The native code changed in {_some(files)}{inside}.", hunk, lead)
    others = edits.edited_in(loaded)
    hunk = edits.hunks(others) if len(others) <= _MOST_NAMED else []
    return Summary(f"{start} {_elsewhere(others)}", hunk, lead)


def _capitalised(sentence: str) -> str:
    """A function's name keeps its case."""
    return f"T{sentence[1:]}" if sentence.startswith("the ") else sentence


def _elsewhere(others: list[Name]) -> str:
    start = "No edit was found in it or in its callers"
    if not others:
        return f"{start}."
    return f"{start}; the benchmark loads the edited {_some([each.name for each in others])}."


def _unexplained(found: Attribution) -> str:
    share = max(found.explained or 0, 0)
    start = f"The profile accounts for only {share:.0%} of the change"
    start = start if share >= 0.01 else "The profile does not account for the change"
    if found.costs.is_exact:
        return f"{start}; it cannot see memory that native code allocates for itself."
    before, after = found.costs.totals
    seen = (after - before) * min(found.measured[:2]) / max(min(before, after), 1e-12)
    if seen / (found.measured.after - found.measured.before) < MOST:
        return f"{start}, which does not show under the profiler."
    return f"{start}; the rest is spread over many functions, or lost in the noise."


def _editor_of(found: Attribution, lead: Frame) -> Frame | None:
    """Find the edited function under which most of a function's change arises."""

    def editors(stack: Stack) -> Iterator[Frame | None]:
        if lead in found.charged(stack):
            yield found.editor(stack)

    groups = found.calibrated.grouped(editors)
    whole = sum(map(change, groups.values()))
    return next((at for at, values in groups.items() if change(values) / whole > MOST), None)


class _Words:
    def __init__(self, found: Attribution, whole: float) -> None:
        self._found = found
        self._edits = found.edits
        self._whole = whole
        self._unit = "bytes" if found.costs.is_exact else "seconds"
        self._more = "more" if whole > 0 else "less"

    def of_edited(self, edit: Frame) -> str:
        subject = self._subject(edit)
        total, path = self._follow(edit, lambda stack: self._found.editor(stack) == edit)
        if not path:
            where = ", mostly in its own code" * (path is not None)
            return f"{subject} {self._takes(edit)}{where}: {self._share(total)}."
        # A library's private plumbing, such as the wrapper round a torch module, tells nobody much.
        first = path[0][0]
        is_plumbing = first.origin == "library" and first.function.rpartition(".")[2][:1] == "_"
        if is_plumbing and not (first.package or self._found.is_called_more(first)):
            path = path[-1:]
        (callee, values), end = path[0], self._ending(path[1:])
        # A call that was too cheap to be sampled is not new, so the source must agree.
        lesser, greater = sorted(values.mean(axis=0))
        was_named, is_named = self._edits.mentions(edit, callee)
        if lesser <= HAS_NO_COST * greater and was_named != is_named == (self._whole > 0):
            verb = "now calls {}, which costs" if is_named else "no longer calls {}, which cost"
            return f"{subject} {verb.format(self._name(callee))} {self._share(values)}{end}."
        inside = self._name(callee) + self._calls(callee, unless_like=edit)
        return f"{subject} {self._takes(edit)}, mostly in {inside}: {self._share(total)}{end}."

    def of_unedited(self, lead: Frame) -> str:
        found = self._found
        total, path = self._follow(lead, lambda stack: found.owner(stack) == lead)
        if lead.function.startswith("("):
            what = _UNSEEN.get(lead.function, lead.function.strip("()"))
            return f"The benchmark spends {self._more} time {what}: {self._share(total)}."
        name, entry = self._name(lead), self._entry(lead)
        name += f", under {entry.function}," if entry and entry != lead else ""
        inside = f", mostly in {self._name(path[0][0])}" if path else ""
        end = self._ending(path[1:]) if path else ""
        return f"{name} {self._takes(lead)}{inside}: {self._share(total)}{end}."

    def of_line(self, lead: Frame, values: Values, edit: Frame | None) -> str:
        start = f"{lead.file}:{lead.line}, in {self._name(lead)}"
        end = f"holds {self._more} at the peak: {self._share(values)}."
        if edit is None:
            return f"{start}, {end}"
        if edit == lead:
            return f"{lead.file}:{lead.line}, in {self._subject(edit)} {end}"
        return f"{self._subject(edit)} leads to {start}, which {end}"

    def _follow(
        self, start: Frame, is_its: Callable[[Stack], bool]
    ) -> tuple[Values, list[tuple[Frame, Values]] | None]:
        """Give a function's costs, and the callee and the end that hold most of their change.

        The path is empty if its own code holds most, and None if nothing does.
        """
        costs = self._found.calibrated

        def grouped(key: Callable[[Stack], Frame | None]) -> dict[Frame | None, Values]:
            return costs.grouped(lambda at: [key(_beneath(at, start))] if is_its(at) else [])

        def holder(groups: dict[Frame | None, Values]) -> list[tuple[Frame | None, Values]]:
            return [each for each in groups.items() if change(each[1]) / change(total) > MOST][:1]

        callees = grouped(lambda beneath: beneath[0] if beneath else None)
        total = np.sum([*callees.values()], axis=0)
        if not (held := holder(callees)):
            ends = holder(grouped(lambda beneath: beneath[-1] if beneath else None))
            return total, [(at, values) for at, values in ends if at] or None
        if (callee := held[0][0]) is None:
            return total, []
        # The end is the function furthest down that most of the change still passes through.
        passed = costs.grouped(lambda at: _beneath(at, start) if is_its(at) else [])
        wide = [each for each in passed.items() if change(each[1]) / change(total) > MOST]
        stacks = [each for each in costs.stacks if is_its(each)]
        end = max(wide, key=lambda at: min(len(_above(s, at[0])) for s in stacks if at[0] in s))
        return total, [(callee, held[0][1]), *([end] if end[0] != callee else [])]

    def _entry(self, lead: Frame) -> Frame | None:
        """The function by which a native library is entered, on the way to one deep in it."""

        def entries(stack: Stack) -> list[Frame]:
            is_its = lead.library and self._found.owner(stack) == lead
            return [each for each in stack if each.library == lead.library][:1] if is_its else []

        groups = self._found.calibrated.grouped(entries)
        return max(groups, key=lambda each: change(groups[each]) / self._whole, default=None)

    def _ending(self, path: list[tuple[Frame, Values]]) -> str:
        if not path or path[0][0].function.startswith("("):
            return ""
        verb = "ends" if self._whole > 0 else "ended"
        return f", and that time {verb} up in {self._name(path[0][0])}"

    def _takes(self, frame: Frame) -> str:
        counts = self._found.count(frame)
        if counts and self._found.is_called_more(frame):
            return f"is {_called(counts)}"
        return f"takes {self._more} time" + " in each call" * bool(counts and min(counts) > 1)

    def _calls(self, callee: Frame, unless_like: Frame) -> str:
        counts, found = self._found.count(callee), self._found
        if not counts or found.is_called_more(unless_like):
            return ""
        if found.is_called_more(callee):
            return f", which is {_called(counts)}"
        speed = "slower" if self._whole > 0 else "faster"
        return f", which is called as often and is {speed} each time" * (counts[0] == counts[1])

    def _subject(self, edit: Frame) -> str:
        name, inlined = self._name(edit), _some(self._found.inlined(edit))
        if self._edits.is_edited(edit):
            what = "has an edited overload" if self._edits.is_overloaded(edit) else "was edited"
            also = f" and calls the edited {inlined}" * bool(inlined)
            return f"{name}, which {what}{also},"
        if value := self._edits.edited_value(edit):
            return f"{name}, which uses the edited {value.name},"
        return f"{name}, which calls the edited {inlined},"

    def _name(self, frame: Frame) -> str:
        name = frame.function
        if name == MODULE:
            return f"the import of {frame.file}"
        if frame.origin == "generated":
            return f"the generated {name}"
        if name == frame.library:
            return f"{frame.package}'s " * bool(frame.package) + f"{name} (no symbols)"
        if frame.package:
            return f"{name} of {frame.package}"
        is_library = frame.file and (frame.origin == "library" or not frame.line)
        return f"{name} ({frame.file})" if is_library else name

    def _share(self, values: Values) -> str:
        amount, is_worse = change(values), self._whole > 0
        nouns = ("growth", "saving") if self._unit == "bytes" else ("slowdown", "speed-up")
        size, noun = format_value(abs(amount), self._unit), nouns[not is_worse]
        share = amount / self._whole
        if share > 1.1:
            return f"{size}, more than the whole {noun}"
        return f"{size}, {min(share, 1):.0%} of the {noun}"


def _called(counts: tuple[float, float]) -> str:
    before, after = (round(each) for each in counts)
    return f"called {'once' if after == 1 else f'{after:,} times'} instead of {before:,}"


def _beneath(stack: Stack, caller: Frame) -> Stack:
    """The frames below the innermost call of `caller`."""
    return stack[len(stack) - stack[::-1].index(caller) :]


def _above(stack: Stack, frame: Frame) -> Stack:
    return stack[: stack.index(frame)]


def _some(names: Sequence[str]) -> str:
    if len(names) > _MOST_NAMED:
        return f"{', '.join(names[:_MOST_NAMED])} and {len(names) - _MOST_NAMED} more"
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
