"""The source files of two revisions: the repository's, installed ones and generated ones."""

import os
from collections.abc import Iterator, Mapping
from functools import cache, cached_property

from perfkit.tracker.git import Repository, git_bytes
from perfkit.tracker.native_outline import NATIVE_SOURCES, outline_of

Texts = Mapping[str, tuple[str | None, str | None]]
"""Each file's text before and after, where it has one."""
_SUFFIXES = (".py", *NATIVE_SOURCES)


class Sources:
    """Side 0 is the earlier revision, and side 1 the later."""

    def __init__(self, repository: Repository, before: str, after: str, others: Texts) -> None:
        self._repository = repository
        self._commits = before, after
        self._others = others
        self.outline = cache(lambda side, file: outline_of(file, self.read(side, file)))
        self.read = cache(self._read)
        self.files = cache(self._list)

    @cached_property
    def paths(self) -> tuple[dict[str, str], dict[str, str]]:
        """For each side, its changed files, each with its path on the other side."""
        options = ("-r", "-z", "-M", "--name-status", *self._commits, "--")
        changes = list(_path_pairs(iter(self._ask("diff-tree", *options))))
        changes = [each for each in changes if (each[1] or each[0] or "").endswith(_SUFFIXES)]
        changes += [(file, file) for file, (old, new) in self._others.items() if old != new]
        return (
            {old: new or old for old, new in changes if old},
            {new: old or new for old, new in changes if new},
        )

    @cached_property
    def changed(self) -> set[str]:
        """By their later paths."""
        return {*self.paths[1], *self.paths[0].values()}

    @property
    def changed_native(self) -> list[str]:
        return sorted(each for each in self.changed if each.endswith(NATIVE_SOURCES))

    def _list(self, side: int) -> set[str]:
        tracked = self._ask("ls-tree", "-r", "-z", "--name-only", self._commits[side])
        return {
            *tracked,
            *(file for file, texts in self._others.items() if texts[side] is not None),
        }

    def _ask(self, *arguments: str) -> list[str]:
        return [*map(os.fsdecode, git_bytes(self._repository.path, *arguments).split(b"\0")[:-1])]

    def _read(self, side: int, file: str) -> bytes:
        if file in self._others:
            return (self._others[file][side] or "").encode(errors="replace")
        name = os.fsencode(f"{self._commits[side]}:{file}\n")
        answer = git_bytes(self._repository.path, "cat-file", "--batch", stdin=name)
        return answer.partition(b"\n")[2][:-1]


def _path_pairs(fields: Iterator[str]) -> Iterator[tuple[str | None, str | None]]:
    for status in fields:
        path = next(fields)
        new = next(fields) if status[0] == "R" else path
        yield None if status == "A" else path, None if status == "D" else new
