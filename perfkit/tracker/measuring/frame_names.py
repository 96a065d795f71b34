"""Names a profile's frames so that they do not depend on where a build lies, or on its Python."""

import heapq
import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from perfkit.tracker import in_benchmark
from perfkit.tracker.builds.interpreter import distributions
from perfkit.tracker.builds.revision import Build
from perfkit.tracker.footprints.file_kinds import INSTALLED, STANDARD_LIBRARY
from perfkit.tracker.native_outline import NATIVE_SOURCES, outline_of, plain_symbol
from perfkit.tracker.outline import MODULE, Outline
from perfkit.tracker.storage.records import Frame, Origin

_HARNESS = ("perfkit_worker/", "asv_runner/")
_IMPORT_SYSTEM = "<frozen importlib."
_MOST_STACKS = 3000
_MOST_CHARACTERS = 200
# What a wheel's tools add to a library's name: a hash, Python's tag and the version.
_LIBRARY_TAGS = re.compile(r"(-[0-9a-f]{8})*(\.[\w-]+)?\.so[\d.]*$")

RawStacks = list[tuple[list[Sequence[Any]], float]]
"""A frame is a function, its file and its line; and for native code, its library."""


class Place(NamedTuple):
    file: str
    origin: Origin = "library"
    package: str = ""
    """Its package, if that differs by side."""


class FrameNamer:
    def __init__(self, build: Build, other: Build, *, is_timed: bool) -> None:
        self._build = build
        self._other = other
        self._is_timed = is_timed
        self._checkout = build.directory / "project"
        self._frame = cache(self._name)
        self._outline = cache(self._read)
        self.place = cache(self._locate)
        self.folders: dict[str, Path] = {}
        """Where the changed packages that were met are installed, by their top-level names."""

    def stacks(self, raw: RawStacks) -> dict[tuple[Frame, ...], float]:
        """Merge the stacks that look alike. The least costly of too many count as the empty one."""
        costs: Counter[tuple[Frame, ...]] = Counter()
        for frames, cost in raw:
            costs[self._stack(frames)] += cost  # type: ignore[assignment]
        kept = dict(heapq.nlargest(_MOST_STACKS, costs.items(), key=lambda item: item[1]))
        kept[()] = kept.get((), 0) + sum(cost for at, cost in costs.items() if at not in kept)
        return {stack: cost for stack, cost in kept.items() if cost}

    def counts(self, raw: RawStacks) -> dict[tuple[Frame, ...], float]:
        counts: Counter[tuple[Frame, ...]] = Counter()
        for (frame,), count in raw:
            counts[self._frame(*frame),] += count  # type: ignore[assignment]
        return dict(counts)

    def _stack(self, raw: Iterable[Sequence[Any]]) -> tuple[Frame, ...]:
        """Leave out the framework that calls the benchmark, and fold direct recursion."""
        frames = [self._frame(*each) for each in raw]
        start = next((at for at, each in enumerate(frames) if each.origin != "library"), 0)
        stack: list[Frame] = []
        for frame in _without_machinery(frames[start:]):
            # Code without a symbol counts for the nearest named function of its library.
            is_nameless = frame.function == frame.library
            if stack and stack[-1][:2] == frame[:2]:
                stack[-1] = frame
            elif not (stack and is_nameless and stack[-1].library == frame.library):
                stack.append(frame)
        if self._is_timed and (not stack or stack[-1].origin == "suite"):
            # The suite is the same on both sides, so what changes in it is work that Python
            # shows as no call: an operator, a ufunc, or a function of Cython's.
            stack.append(Frame("(native code or operators)", "", 0, "library"))
        return tuple(stack)

    def _name(self, function: str, path: str, line: int, library: str | None = None) -> Frame:
        if library is not None:
            return self._native(function, path, line, library)
        file, origin, package = self.place(path)
        function = function.replace("<locals>.", "")
        # A comprehension or a lambda counts as the function round it, as from Python 3.12 on.
        if (origin != "library" or package) and (outline := self._outline(path)).module:
            around = None if function == MODULE else outline.function_at(line)
            function, first = (around.name, around.first) if around else (MODULE, 1)
            line = first if self._is_timed else line
        function = function or (MODULE if origin != "library" else Path(file).name)
        return Frame(_bounded(function), _bounded(file), line, origin, package)

    def _native(self, symbol: str, path: str, line: int, library: str) -> Frame:
        """Where there is no line of the project's source, the library stands for the file."""
        _, origin, package = self.place(library) if library else Place("")
        binary = _LIBRARY_TAGS.sub(".so", posixpath.basename(library)).strip("?")
        function = plain_symbol(symbol) if symbol else binary or "(unknown)"
        # perf gives no library for a compiler's clone of a function, and py-spy none with a line.
        may_be_own = origin == "project" or not library or (not binary and posixpath.isabs(path))
        stem, suffix = posixpath.splitext(path)
        if line and may_be_own and suffix in (".c", ".cpp") and self._native_source(f"{stem}.pyx"):
            # This line is of the C that Cython wrote, so only the name leads to the source.
            binary = _bounded(binary or f"{posixpath.basename(stem)}.so")
            return Frame(_bounded(function), binary, 0, "project", "", binary)
        if line and may_be_own and (file := self._native_source(path)):
            around = self._outline(str(self._checkout / file)).function_at(line)
            function, line = (around.name, around.first) if around else (function, line)
            return Frame(_bounded(function), _bounded(file), line, "project", "", binary or file)
        if line:  # It comes from another's source, such as a header of the standard library.
            _, origin, package = self.place(path)._replace(origin="library")
            binary = binary or posixpath.basename(path)
        binary = _bounded(binary or "(unknown)")
        return Frame(_bounded(function), binary, 0, origin, package, binary)

    def _native_source(self, path: str) -> str | None:
        """Find a compiled file in the checkout. It may have been built in a copy elsewhere."""
        path = posixpath.normpath(path)
        named = self._native_sources.get(posixpath.basename(path), [])
        ends = [at for at in named if f"/{path}".endswith(f"/{at}") or at.endswith(f"/{path}")]
        return max(ends, key=len, default=None)

    def _locate(self, path: str) -> Place:
        build, file = self._build, Path(path)
        if path.startswith("<"):
            is_known = path.startswith(("<frozen ", "<timeit-src>", "<string>", "<stdin>"))
            return Place(path, "library" if is_known else "generated")
        if installed := INSTALLED.fullmatch(path):
            return self._installed(*installed.groups())
        places: dict[Origin, Path] = {"suite": build.directory / "suite", "project": self._checkout}
        for origin, folder in places.items():
            if file.is_relative_to(folder):
                return Place(file.relative_to(folder).as_posix(), origin)
        if file.is_relative_to(in_benchmark.DIRECTORY):
            return Place(file.relative_to(in_benchmark.DIRECTORY).as_posix())
        standard = STANDARD_LIBRARY.fullmatch(path)
        return Place(standard[1] if standard else "/".join(file.parts[-2:]))

    def _installed(self, folder: str, name: str) -> Place:
        is_ours = Path(folder).is_relative_to(self._build.directory)
        package = _packages_by_file(folder, self._build).get(name) if is_ours else None
        if is_ours and not package:
            if not name.endswith(".py"):
                return Place(name, "project")
            if source := self._source_of(name):
                return Place(source, "project")
        theirs = self._other.packages
        if self._build.packages == theirs:
            return Place(name)
        package = package or _packages_by_file(folder, self._build).get(name, "")
        if self._build.packages.get(package) == theirs.get(package):
            return Place(name)
        self.folders[name.partition("/")[0]] = Path(folder)
        return Place(name, "library", package)

    def _source_of(self, installed: str) -> str | None:
        """Find the checkout's file that was installed under this name, and is no vendored copy."""
        sources = self._files
        roots = (at.removesuffix(installed) for at in sources if f"/{at}".endswith(f"/{installed}"))
        usable = [root for root in roots if f"{root}__init__.py" not in sources or not root]
        best = min(usable, key=lambda root: (root.startswith("build/"), len(root)), default=None)
        return None if best is None else best + installed

    def _read(self, path: str) -> Outline:
        with suppress(OSError, ValueError):
            return _outline(path, Path(path).read_bytes())
        return Outline()

    @cached_property
    def _files(self) -> set[str]:
        return _checked_out(self._build)

    @cached_property
    def _native_sources(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for file in self._files:
            if file.endswith(NATIVE_SOURCES):
                found.setdefault(posixpath.basename(file), []).append(file)
        return found


def _without_machinery(frames: list[Frame]) -> list[Frame]:
    """The frames of Python's import system count as one, and only where the stack ends in them."""
    frames = [each for each in frames if not each.file.startswith(_HARNESS)]
    last = next((each for each in reversed(frames) if each.file), None)
    if last and last.file.startswith(_IMPORT_SYSTEM):
        frames = [*frames[: frames.index(last)], Frame("import", "", 0, "library")]
    return [each for each in frames if not each.file.startswith(_IMPORT_SYSTEM)]


_outline = lru_cache(512)(outline_of)


@lru_cache(2)
def _checked_out(build: Build) -> set[str]:
    checkout = build.directory / "project"
    files = (each for each in checkout.rglob("*") if each.suffix in (".py", *NATIVE_SOURCES))
    return {each.relative_to(checkout).as_posix() for each in files}


@lru_cache(8)
def _packages_by_file(folder: str, build: Build) -> dict[str, str]:
    """Name the package of each file in a folder. The project itself is none of them."""
    found = distributions([folder])
    names = found.keys() & build.packages.keys()
    return {file.as_posix(): name for name in names for file in found[name].files or ()}


def _bounded(text: str) -> str:
    """JSON cannot hold the surrogates that stand for a file name's stray bytes."""
    return text[:_MOST_CHARACTERS].encode(errors="replace").decode()
