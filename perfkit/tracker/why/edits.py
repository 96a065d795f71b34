"""What the change between two revisions did to each function of a profile."""

import difflib
from collections.abc import Iterable, Sequence
from functools import cache

from perfkit.tracker.git import Repository
from perfkit.tracker.native_outline import NATIVE_SOURCES, names_match
from perfkit.tracker.outline import MODULE, Definition, Outline
from perfkit.tracker.storage.records import Frame
from perfkit.tracker.why.names import Name, resolve
from perfkit.tracker.why.sources import Sources, Texts

_MOST_FILES = 300
_MOST_HUNK_LINES = 80
_MOST_CHARACTERS = 200
Versions = tuple[list[Definition], list[Definition]]


class Edits:
    """Functions are known by their place in the later revision, where they have one."""

    def __init__(
        self, repository: Repository, before: str, after: str, others: Texts | None = None
    ) -> None:
        """`others` are the sources that no commit holds: installed ones, and generated ones."""
        self.sources = Sources(repository, before, after, others or {})
        self._outline = self.sources.outline
        self._by_name: set[str] = set()
        """The native functions whose source was found by their name alone."""
        self._counterpart = cache(self._find_counterpart)
        self._versions = cache(self._find_versions)
        self._edit_behind = cache(self._find_edit_behind)
        self.placed = cache(self._place)
        """Give a frame of either side the file, name and line that it has in the later one."""
        self.edited_value = cache(self._edited_value)
        """Find an edited constant, import or macro that a function uses."""

    def is_edited(self, frame: Frame) -> bool:
        return _differ(*self._versions(frame))

    def is_new(self, frame: Frame) -> bool:
        before, after = self._versions(frame)
        return bool(after and not before)

    def is_removed(self, frame: Frame) -> bool:
        before, after = self._versions(frame)
        return bool(before and not after)

    def is_redecorated(self, frame: Frame) -> bool:
        before, after = ({at.decorators for at in each} for each in self._versions(frame))
        return before != after

    def is_overloaded(self, frame: Frame) -> bool:
        """Tell whether a native function's name fits several, of which any may have run."""
        if frame.function not in self._by_name:
            return False
        files = self.sources.changed_native[:_MOST_FILES]
        return sum(len(_named(self._outline(1, file), frame)) for file in files) > 1

    def mentions(self, frame: Frame, callee: Frame) -> tuple[bool, bool]:
        """Tell whether a function's source names another, before and after."""
        *owner, name = callee.function.replace("::", ".").split(".")
        names = {name, *owner[-1:]} if name in ("__init__", "__new__") else {name}
        before, after = (any(names & at.mentions for at in each) for each in self._versions(frame))
        return before, after

    def native_callees(self, frame: Frame) -> list[Name]:
        """List the edited functions that a native one names, and that may be inlined in it."""
        if not frame.file.endswith(NATIVE_SOURCES):
            return []
        own = _named(self._outline(1, frame.file), frame)
        words = {word for each in own for word in each.mentions}
        return [
            each
            for each in self.edited_in(self.sources.changed_native[:_MOST_FILES])
            if each.name.replace("::", ".").rpartition(".")[2] in words
            and not names_match(frame.function, each.name)
        ]

    def edited_in(self, files: Iterable[str]) -> list[Name]:
        """List the values, and then the functions, that both sides define in different ways."""
        found: list[list[Name]] = [[], []]
        for file in [each for each in files if each in self.sources.paths[1]][:_MOST_FILES]:
            old, new = self._outline(0, self.sources.paths[1][file]), self._outline(1, file)
            for names, kind in zip(found, ("values", "functions"), strict=True):
                before, after = (_digests(getattr(each, kind)) for each in (old, new))
                names += [Name(file, at) for at in after if before.get(at, after[at]) != after[at]]
        return found[0] + found[1]

    def added_in(self, files: Iterable[str]) -> list[Name]:
        """List the functions that only the later side's files define."""
        found = []
        for file in [each for each in files if each in self.sources.paths[1]][:_MOST_FILES]:
            old = _digests(self._outline(0, self.sources.paths[1][file]).functions)
            found += [
                Name(file, at) for at in _digests(self._outline(1, file).functions) if at not in old
            ]
        return found

    def hunk(self, frame: Frame) -> list[str]:
        """The edit of a function, or else of a value that it uses, as a unified diff."""
        if not self.is_edited(frame):
            value = self.edited_value(frame)
            return self.hunks([value] if value else [])
        name = Name(frame.file, frame.function)
        return _bounded(self._diff(self._counterpart(1, name).file, name, self._versions(frame)))

    def hunks(self, names: Iterable[Name]) -> list[str]:
        lines = []
        for name in names:
            old_file = self.sources.paths[1].get(name.file, name.file)
            old, new = (
                [at for at in (*each.values, *each.functions) if at.name == name.name]
                for each in (self._outline(0, old_file), self._outline(1, name.file))
            )
            lines += self._diff(old_file, name, (old, new))
        return _bounded(lines)

    def _diff(self, old_file: str, name: Name, versions: Versions) -> list[str]:
        sides = [self._outline(0, old_file), self._outline(1, name.file)]
        (old_start, old_lines), (new_start, new_lines) = map(_excerpt, sides, versions)
        lines = [f"--- a/{old_file}", f"+++ b/{name.file}"]
        for group in difflib.SequenceMatcher(None, old_lines, new_lines).get_grouped_opcodes(4):
            (_, old_first, _, new_first, _), (_, _, old_end, _, new_end) = group[0], group[-1]
            old_range = f"{old_start + old_first},{old_end - old_first}"
            new_range = f"{new_start + new_first},{new_end - new_first}"
            lines.append(f"@@ -{old_range} +{new_range} @@ {name.name}")
            for tag, i1, i2, j1, j2 in group:
                lines += [f"{' ' if tag == 'equal' else '-'}{at}" for at in old_lines[i1:i2]]
                lines += [f"+{at}" for at in new_lines[j1:j2] if tag != "equal"]
        return lines

    def _place(self, frame: Frame, side: int) -> Frame:
        if frame.origin == "project" and frame.library and not frame.line:
            return self._by_symbol(frame)
        if side or frame.origin == "suite" or frame.file not in self.sources.paths[0]:
            return frame
        name = self._counterpart(0, Name(frame.file, frame.function))
        carried = frame._replace(file=name.file, function=name.name)
        old, new = self._versions(carried)
        if old and not new:
            return carried
        sides = self._outline(0, frame.file), self._outline(1, name.file)
        (old_start, old_lines), (new_start, new_lines) = (
            _excerpt(outline, found) if old else (1, outline.lines)
            for outline, found in zip(sides, (old, new), strict=True)
        )
        if frame.line == old_start:
            return carried._replace(line=new_start)
        line = _carry_line(frame.line - old_start, tuple(old_lines), tuple(new_lines))
        return carried._replace(line=new_start + line)

    def _by_symbol(self, frame: Frame) -> Frame:
        """Without debugging information, only its name leads to a function's source."""
        self._by_name.add(frame.function)
        files = self.sources.changed_native[:_MOST_FILES]
        found = [
            frame._replace(file=file, line=each.first)
            for file in files
            for each in _named(self._outline(1, file), frame)[:1]
        ]
        return max(found, key=self.is_edited, default=frame)

    def _edited_value(self, frame: Frame) -> Name | None:
        if frame.origin == "suite" or not frame.line or not self.sources.changed:
            return None
        if frame.origin == "library" and not frame.package:
            return None
        definitions = _named(self._outline(1, frame.file), frame)
        uses = sorted({name for each in definitions for name in each.uses})
        if frame.file.endswith(NATIVE_SOURCES):
            edited = self.edited_in(self.sources.changed_native)
            constants = (
                at for at in edited if at.name in _digests(self._outline(1, at.file).values)
            )
            return next((each for each in constants if each.name in uses), None)
        return next(filter(None, (self._edit_behind(Name(frame.file, at)) for at in uses)), None)

    def _find_edit_behind(self, used: Name, depth: int = 3) -> Name | None:
        """Compare what a name stands for on the two sides, and what that is computed from."""
        earlier = Name(self.sources.paths[1].get(used.file, used.file), used.name)
        old, new = resolve(self.sources, 0, earlier), resolve(self.sources, 1, used)
        if old is None or new is None:
            return None
        has_moved = old.place != (
            self.sources.paths[1].get(new.place.file, new.place.file),
            new.place.name,
        )
        if _differ(old.definitions, new.definitions):
            if has_moved:
                return Name(used.file, used.name.partition(".")[0])
            # An edited function answers for itself, when it runs.
            return None if new.is_function else new.place
        inputs = sorted({name for each in new.definitions for name in each.uses})
        names = [Name(new.place.file, each) for each in inputs if depth and not new.is_function]
        return next(filter(None, (self._edit_behind(each, depth - 1) for each in names)), None)

    def _find_versions(self, frame: Frame) -> Versions:
        """A function's definitions before and after, if its file is among the changed."""
        if frame.origin == "suite" or frame.file not in self.sources.changed:
            return [], []
        earlier = self._counterpart(1, Name(frame.file, frame.function))
        return (
            _named(self._outline(0, earlier.file), frame._replace(function=earlier.name)),
            _named(self._outline(1, frame.file), frame),
        )

    def _find_counterpart(self, side: int, name: Name) -> Name:
        """Find a function on the other side: in its file, moved to another, or renamed."""
        paths, other = self.sources.paths, 1 - side
        same = Name(paths[side].get(name.file, name.file), name.name)
        own = _digests(self._outline(side, name.file).functions)
        theirs = _digests(self._outline(other, same.file).functions)
        if name.name in theirs or name.name not in own:
            return same
        word = name.name.replace("::", ".").rpartition(".")[2].encode()
        alike = [
            Name(file, name.name)
            for file, own_file in list(paths[other].items())[:_MOST_FILES]
            if word in self.sources.read(other, file)
            and name.name in _digests(self._outline(other, file).functions)
            and name.name not in _digests(self._outline(side, own_file).functions)
        ]
        alike = alike or [
            Name(same.file, at) for at in theirs if at not in own and theirs[at] == own[name.name]
        ]
        return alike[0] if len(alike) == 1 else same


def _named(outline: Outline, frame: Frame) -> list[Definition]:
    if frame.function == MODULE:
        return [outline.module] if outline.module else []
    exact = [each for each in outline.functions if each.name == frame.function]
    if exact or not frame.library:
        return exact
    return [each for each in outline.functions if names_match(frame.function, each.name)]


def _digests(definitions: Iterable[Definition]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for each in definitions:
        found.setdefault(each.name, []).append(each.digest)
    return found


def _differ(old: Sequence[Definition], new: Sequence[Definition]) -> bool:
    return [each.digest for each in old] != [each.digest for each in new]


def _bounded(lines: list[str]) -> list[str]:
    more = ["…"] * (len(lines) > _MOST_HUNK_LINES)
    return [line[:_MOST_CHARACTERS] for line in lines[:_MOST_HUNK_LINES]] + more


def _excerpt(outline: Outline, definitions: Sequence[Definition]) -> tuple[int, list[str]]:
    """Give the number of the definitions' first line, and their lines."""
    if not definitions:
        return 0, []
    return definitions[0].first, outline.lines[definitions[0].first - 1 : definitions[-1].last]


def _carry_line(line: int, old: Sequence[str], new: Sequence[str]) -> int:
    """Follow a line to the same one, or to the likest of those that replaced it."""
    matcher = difflib.SequenceMatcher(None, [*map(str.strip, old)], [*map(str.strip, new)])
    for tag, i1, i2, j1, j2 in matcher.get_opcodes():
        if i1 <= line < i2:
            if tag == "equal":
                return j1 + line - i1
            likest = difflib.get_close_matches(old[line], new[j1:j2], n=1, cutoff=0)
            return new.index(likest[0], j1) if likest else j1
    return line
