"""What the commits between two revisions did to each function of a profile."""

import difflib
import os
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from typing import NamedTuple

from perfkit.tracker.git import Repository, git_bytes
from perfkit.tracker.outline import Definition, Outline
from perfkit.tracker.storage.records import Frame

_MOST_FILES = 300
_MOST_HUNK_LINES = 80
_MOST_CHARACTERS = 200


class Name(NamedTuple):
    file: str
    name: str


class Edits:
    """Functions are known by their place in the later commit, where they have one."""

    def __init__(self, repository: Repository, before: str, after: str) -> None:
        self._repository = repository
        self._commits = before, after
        self._outline = cache(self._read)
        self.carried = cache(self._carry)
        """Give a frame of the earlier commit the file, name and line that it has in the later."""
        self.is_edited = cache(self._is_edited)
        self.edited_value = cache(self._edited_value)
        """Find an edited constant or import that a function uses."""

    def is_new(self, frame: Frame) -> bool:
        before, after = self._versions(frame)
        return bool(after and not before)

    def is_removed(self, frame: Frame) -> bool:
        before, after = self._versions(frame)
        return bool(before and not after)

    def mentions(self, frame: Frame, callee: Frame) -> tuple[bool, bool]:
        """Tell whether a function's source names another, before and after."""
        *owner, name = callee.function.split(".")
        names = {name, *owner[-1:]} if name in ("__init__", "__new__") else {name}
        before, after = (any(names & at.mentions for at in each) for each in self._versions(frame))
        return before, after

    def hunk(self, frame: Frame) -> list[str]:
        """The edit of a function, or else of a value that it uses, as a unified diff."""
        if self.is_edited(frame):
            name = Name(frame.file, frame.function)
            old_file, (old, new) = self._earlier(name).file, self._versions(frame)
        elif value := self.edited_value(frame):
            name, old_file = value, self._old_paths[value.file]
            old, new = self._values(name)
        else:
            return []
        sides = [self._outline(0, old_file), self._outline(1, name.file)]
        (old_start, old_lines), (new_start, new_lines) = map(_excerpt, sides, (old, new))
        lines = [f"--- a/{old_file}", f"+++ b/{name.file}"]
        for group in difflib.SequenceMatcher(None, old_lines, new_lines).get_grouped_opcodes(4):
            (_, old_first, _, new_first, _), (_, _, old_end, _, new_end) = group[0], group[-1]
            old_range = f"{old_start + old_first},{old_end - old_first}"
            new_range = f"{new_start + new_first},{new_end - new_first}"
            lines.append(f"@@ -{old_range} +{new_range} @@ {name.name}")
            for tag, i1, i2, j1, j2 in group:
                lines += [f"{' ' if tag == 'equal' else '-'}{at}" for at in old_lines[i1:i2]]
                lines += [f"+{at}" for at in new_lines[j1:j2] if tag != "equal"]
        more = ["…"] * (len(lines) > _MOST_HUNK_LINES)
        return [line[:_MOST_CHARACTERS] for line in lines[:_MOST_HUNK_LINES]] + more

    def _carry(self, frame: Frame) -> Frame:
        if frame.origin != "project" or frame.file not in self._new_paths:
            return frame
        name = Name(frame.file, frame.function)
        name = self._moves.get(name) or Name(self._new_paths[frame.file], frame.function)
        carried = frame._replace(file=name.file, function=name.name)
        old, new = self._versions(carried)
        if old and not new:
            return carried
        sides = self._outline(0, frame.file), self._outline(1, name.file)
        (old_start, old_lines), (new_start, new_lines) = (
            _excerpt(side, found) if old else (1, side.lines)
            for side, found in zip(sides, (old, new), strict=True)
        )
        if frame.line == old_start:
            return carried._replace(line=new_start)
        line = _carry_line(frame.line - old_start, tuple(old_lines), tuple(new_lines))
        return carried._replace(line=new_start + line)

    def _is_edited(self, frame: Frame) -> bool:
        return _differ(*self._versions(frame))

    def _edited_value(self, frame: Frame) -> Name | None:
        if frame.origin != "project" or not self._edited_values:
            return None
        outline = self._outline(1, frame.file)
        used = {name for at in _named(outline.functions, frame.function) for name in at.mentions}
        bound = {at.name for at in outline.values}
        # Another file's value is in reach only if this file imports it, or its module.
        found = [
            each
            for each in self._edited_values
            if each.name in used
            and (each.file == frame.file or _module(each.file) in used or each.name in bound)
        ]
        return min(found, key=lambda each: each.file != frame.file, default=None)

    def _versions(self, frame: Frame) -> tuple[list[Definition], list[Definition]]:
        """A function's definitions before and after, if its file is among the changed."""
        if frame.origin != "project" or frame.file not in self._changed:
            return [], []
        earlier = self._earlier(Name(frame.file, frame.function))
        return (
            _named(self._outline(0, earlier.file).functions, earlier.name),
            _named(self._outline(1, frame.file).functions, frame.function),
        )

    def _values(self, name: Name) -> tuple[list[Definition], list[Definition]]:
        old = self._outline(0, self._old_paths.get(name.file, name.file))
        return _named(old.values, name.name), _named(self._outline(1, name.file).values, name.name)

    def _earlier(self, name: Name) -> Name:
        moved = next((old for old, new in self._moves.items() if new == name), None)
        return moved or Name(self._old_paths.get(name.file, name.file), name.name)

    @cached_property
    def _edited_values(self) -> list[Name]:
        found = []
        for file in self._old_paths:
            for name in dict.fromkeys(Name(file, at.name) for at in self._outline(1, file).values):
                old, new = self._values(name)
                if old and _differ(old, new):
                    found.append(name)
        return found

    @cached_property
    def _moves(self) -> dict[Name, Name]:
        """Pair each vanished function with the one that appeared with its name, or its body."""
        old, new = (
            {
                Name(file, at.name): at.digest
                for file in files
                for at in self._outline(side, file).functions
            }
            for side, files in enumerate((self._new_paths, self._old_paths))
        )
        kept = {Name(self._new_paths[file], name) for file, name in old}
        appeared = {name: digest for name, digest in new.items() if name not in kept}
        moves = {}
        for name, digest in old.items():
            if Name(self._new_paths[name.file], name.name) not in new:
                alike = [at for at in appeared if at.name == name.name]
                alike = alike or [at for at, other in appeared.items() if other == digest]
                if len(alike) == 1:
                    moves[name] = alike[0]
                    del appeared[alike[0]]
        return moves

    @cached_property
    def _changes(self) -> list[tuple[str | None, str | None]]:
        """The path of each changed Python file before and after, where it has one."""
        options = ("-r", "-z", "-M", "--name-status", *self._commits, "--", "*.py")
        output = git_bytes(self._repository.path, "diff-tree", *options)
        return list(_path_pairs(iter(map(os.fsdecode, output.split(b"\0")[:-1]))))[:_MOST_FILES]

    @cached_property
    def _new_paths(self) -> dict[str, str]:
        return {old: new or old for old, new in self._changes if old}

    @cached_property
    def _old_paths(self) -> dict[str, str]:
        return {new: old or new for old, new in self._changes if new}

    @cached_property
    def _changed(self) -> set[str]:
        return {*self._old_paths, *self._new_paths.values()}

    def _read(self, side: int, file: str) -> Outline:
        name = os.fsencode(f"{self._commits[side]}:{file}\n")
        answer = git_bytes(self._repository.path, "cat-file", "--batch", stdin=name)
        return Outline.of(answer.partition(b"\n")[2][:-1])


def _path_pairs(fields: Iterator[str]) -> Iterator[tuple[str | None, str | None]]:
    for status in fields:
        path = next(fields)
        new = next(fields) if status[0] == "R" else path
        yield None if status == "A" else path, None if status == "D" else new


def _named(definitions: Sequence[Definition], name: str) -> list[Definition]:
    return [each for each in definitions if each.name == name]


def _differ(old: Sequence[Definition], new: Sequence[Definition]) -> bool:
    return [each.digest for each in old] != [each.digest for each in new]


def _module(file: str) -> str:
    return file.removesuffix("/__init__.py").removesuffix(".py").rpartition("/")[2]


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
