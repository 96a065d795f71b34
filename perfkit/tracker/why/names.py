"""Resolves a dotted name in a Python file, through imports and base classes, as Python would."""

import posixpath
from collections.abc import Iterator
from typing import NamedTuple

from perfkit.tracker.outline import Definition
from perfkit.tracker.why.sources import Sources

# Imports and bases may form circles.
_MOST_STEPS = 8


class Name(NamedTuple):
    file: str
    name: str


class Binding(NamedTuple):
    place: Name
    definitions: list[Definition]
    """Its assignments, its functions, or the import of something whose source is not at hand."""
    is_function: bool = False


def resolve(sources: Sources, side: int, used: Name, steps: int = _MOST_STEPS) -> Binding | None:
    """Find what the name stands for. Attributes of a value count as that value."""
    outline, parts = sources.outline(side, used.file), used.name.split(".")
    for length in range(len(parts), 0, -1) if steps else ():
        name, rest = ".".join(parts[:length]), parts[length:]
        if functions := [each for each in outline.functions if each.name == name]:
            return Binding(Name(used.file, name), functions, is_function=True)
        if values := [each for each in outline.values if each.name == name]:
            targets = {each.imported for each in values}
            target = targets.pop() if len(targets) == 1 else None
            inside = target and _in_module(sources, side, used.file, ".".join([target, *rest]))
            if inside:
                return resolve(sources, side, inside, steps - 1)
            return Binding(Name(used.file, name), values)
        if name in outline.bases:
            inherited = (
                Name(used.file, ".".join([at, *rest])) for at in outline.bases[name] if rest
            )
            return _first(sources, side, inherited, steps)
    stars = (each.imported[:-1] for each in outline.values if each.name == "*" and each.imported)
    starred = (_in_module(sources, side, used.file, each + used.name) for each in stars if steps)
    return _first(sources, side, filter(None, starred), steps)


def _first(sources: Sources, side: int, names: Iterator[Name], steps: int) -> Binding | None:
    return next(filter(None, (resolve(sources, side, each, steps - 1) for each in names)), None)


def _in_module(sources: Sources, side: int, importer: str, dotted: str) -> Name | None:
    """Split an imported name into the file of its module, and the name in there."""
    files, folder = sources.files(side), posixpath.dirname(importer)
    parts = dotted.lstrip(".").split(".")
    if level := len(dotted) - len(dotted.lstrip(".")):
        roots = [posixpath.normpath(posixpath.join(folder, *[".."] * (level - 1)))]
    else:
        while folder and f"{folder}/__init__.py" in files:
            folder = posixpath.dirname(folder)
        roots = [folder, "src", ""]
    for root in roots:
        for length in range(len(parts), -1 if level else 0, -1):
            stem = posixpath.normpath(posixpath.join(root, *parts[:length]))
            for file in (f"{stem}/__init__.py", f"{stem}.py"):
                if file in files:
                    return Name(file, ".".join(parts[length:]))
    return None
