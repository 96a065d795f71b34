"""A footprint: the files that a run touched, in any process, and the stages of it that failed."""

import json
import os
import re
import signal
from collections import defaultdict
from dataclasses import dataclass, fields
from functools import reduce
from operator import or_
from pathlib import Path
from typing import Any, NamedTuple

_BYTECODE = re.compile(r"(.*)/__pycache__/([^./]+)\.[^/]*")
_CRASHES = {signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT, signal.SIGILL, signal.SIGFPE}
# A stage that gets one of these was told to stop, or has lost its reader.
_DISMISSALS = {signal.SIGPIPE, signal.SIGTERM, signal.SIGINT, signal.SIGHUP}
_HANDLES_A_STATUS = re.compile(r"\|\||\$[?!]|\b(if|while|until|kill)\b|(^|[\s(;])!\s")
_SHELL_SIGNAL_BASE = 128


class FailedStage(NamedTuple):
    """A shell's child that failed, and whose status the shell dropped."""

    name: str
    status: int
    """Negative for a signal."""

    @property
    def has_crashed(self) -> bool:
        """A shell gives 126 and 127 for a program that could not even start."""
        return -self.status in _CRASHES or self.status in (126, 127)

    def __str__(self) -> str:
        if self.status < 0:
            return f"its stage `{self.name}` was killed ({signal.strsignal(-self.status)})"
        return f"its stage `{self.name}` exited with status {self.status}"


@dataclass(frozen=True)
class Footprint:
    """Paths are real and absolute. Reading bytecode counts as reading its source."""

    read: frozenset[str] = frozenset()
    """The files that were opened or executed, and the folders that were listed."""
    executed: frozenset[str] = frozenset()
    probed: frozenset[str] = frozenset()
    """The paths whose existence, size or mode was asked for."""
    searched: frozenset[str] = frozenset()
    """The folders that were listed only to find a module or a package's metadata."""
    written: frozenset[str] = frozenset()
    removed: frozenset[str] = frozenset()
    outside: frozenset[str] = frozenset()
    """Ways to something that may have read any file, such as a connection."""
    blind: frozenset[str] = frozenset()
    """Why the paths are not all there were."""
    unguarded: frozenset[str] = frozenset()
    """What ran beyond the import guard's reach. It matters only where the trace is blind."""
    failed: frozenset[FailedStage] = frozenset()
    compiled: frozenset[str] = frozenset()
    """The modules that were compiled with probes, which does not count as reading them."""
    probes: frozenset[str] = frozenset()
    """What those told: `runs` an edited function, `loads` or only `imports` a changed statement.

    `early` says that the run may have differed because libraries were imported early.
    """

    def __or__(self, other: "Footprint") -> "Footprint":
        return Footprint(*(getattr(self, at.name) | getattr(other, at.name) for at in fields(self)))


class TraceLog:
    """Reads what `perfkit_tracer.py` writes for one worker.

    What a process has done before it forks, such as an import, belongs to each of its forks too.
    """

    def __init__(self, path: Path, own_line: str | None = None) -> None:
        """`own_line` is the user's command, whose shell alone can act on its stages' statuses."""
        self._path = path
        self._own_line = own_line
        self._position = 0
        self._lineage = [Footprint()]
        """The footprints of the worker, and of the forks that led to its latest job."""
        self._depth = 0

    def footprint(self) -> Footprint:
        """Give the footprint of the latest job, so far."""
        with self._path.open("rb") as file:
            file.seek(self._position)
            entries = file.read().split(b"\0")[:-1]
        self._position += sum(map(len, entries)) + len(entries)
        found: defaultdict[str, set[str]] = defaultdict(set)
        for kind, _, text in (os.fsdecode(each).partition(" ") for each in entries):
            if kind not in ("fork", "join"):
                found[kind].add(text)
                continue
            self._add(found)
            self._depth += 1 if kind == "fork" else -1
            if kind == "fork":
                self._lineage[self._depth :] = [Footprint()]
        self._add(found)
        return reduce(or_, self._lineage)

    def has_left_no_mark(self) -> bool:
        """Whether the latest job, apart from what it was forked from, changed nothing outside."""
        whole, own = self.footprint(), self._lineage[-1]
        return not (whole.blind or whole.outside or own.removed or own.written - {os.devnull})

    def _add(self, found: defaultdict[str, set[str]]) -> None:
        if found:
            self._lineage[self._depth] |= _footprint(found, self._own_line)
            found.clear()


def _footprint(entries: defaultdict[str, set[str]], own_line: str | None) -> Footprint:
    return Footprint(
        read=frozenset(map(_source, entries["read"] | entries["executed"])),
        executed=frozenset(entries["executed"]),
        probed=frozenset(entries["probed"]),
        written=frozenset(each for each in entries["written"] if "/__pycache__/" not in each),
        searched=frozenset(entries["searched"]),
        removed=frozenset(entries["removed"]),
        outside=frozenset(entries["outside"]),
        compiled=frozenset(entries["compiled"]),
        probes=frozenset(entries["probe"]),
        blind=frozenset(entries["blind"]),
        failed=_failed_stages([json.loads(each) for each in entries["stage"]], own_line),
    )


def _source(path: str) -> str:
    if "/__pycache__/" in path and (found := _BYTECODE.fullmatch(path)):
        source = f"{found[1]}/{found[2]}.py"
        return os.path.realpath(source) if os.path.islink(source) else source
    return path


def _failed_stages(stages: list[dict[str, Any]], own_line: str | None) -> frozenset[FailedStage]:
    """A status is dropped at the head of a pipeline, or in a command that tests none."""
    pipes = {(each["shell"], each["stdin"]) for each in stages if each["stdin"]}
    tests_none, failed = own_line is not None and not _HANDLES_A_STATUS.search(own_line), set()
    for stage in stages:
        status = stage["status"]
        if _SHELL_SIGNAL_BASE < status < _SHELL_SIGNAL_BASE + signal.NSIG:
            status = _SHELL_SIGNAL_BASE - status
        is_piped = (stage["shell"], stage["stdout"]) in pipes
        is_dropped = is_piped or (tests_none and stage["line"] == own_line)
        if status and is_dropped and -status not in _DISMISSALS and not stage.get("lost_reader"):
            failed.add(FailedStage(stage["name"], status))
    return frozenset(failed)
