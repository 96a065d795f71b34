"""Reads what a project's files ask of each package, only to tell which requirements changed."""

import ast
import json
import re
import tomllib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

REQUIREMENT_FILE = re.compile(
    r"(^|/)(pyproject\.toml|setup\.py|setup\.cfg|Pipfile(\.lock)?|(uv|poetry|pdm)\.lock"
    r"|pylock[^/]*\.toml|environment[^/]*\.ya?ml|[^/]*(requirements|constraints)[^/]*\.(txt|in)"
    r"|requirements/[^/]*\.(txt|in))$"
)
_LINE = re.compile(r"([A-Za-z0-9][\w.-]*)\s*((?:[\[(<>=!~^;@*].*)?)")
_NOISE = re.compile(r"(^|\s)#.*|--hash[= ]\S+|\\$|^\s*(-\s|-e\s|install_requires\s*=)")
_EGG = re.compile(r"(\S+)#egg=([\w.-]+).*")
_TABLE = re.compile("dependenc|packages|sources")


def requirements(file: Path) -> dict[str, set[str]]:
    """Map each package's canonical name to what is asked of it, such as `>=2`."""
    found = defaultdict(set)
    # A file that is absent or broken asks for nothing, and so differs from one that asks.
    with suppress(OSError, ValueError, SyntaxError, AttributeError, RecursionError):
        for line in _lines(file):
            if parts := _LINE.fullmatch(line.strip()):
                found[str(canonicalize_name(parts[1]))].add("".join(parts[2].split()))
    return found


def rules_out(asked: set[str], version: str) -> bool:
    """Whether a version meets none of the alternatives. One that cannot be read rules out none."""
    try:
        allowed = [Requirement(f"name{each}").specifier for each in asked]
    except InvalidRequirement:
        return False
    return bool(allowed) and not any(each.contains(version, prereleases=True) for each in allowed)


def _lines(file: Path) -> Iterator[str]:
    content = file.read_bytes()
    if file.name == "setup.py":
        constants = (
            at.value for at in ast.walk(ast.parse(content)) if isinstance(at, ast.Constant)
        )
        yield from (at for each in constants if isinstance(each, str) for at in each.splitlines())
        return
    text = content.decode(json.detect_encoding(content), errors="replace")
    if file.name == "Pipfile.lock":
        locked = json.loads(text)
        yield from _in_table(locked.get("default", {}) | locked.get("develop", {}))
    elif file.suffix == ".lock" or file.name.startswith("pylock"):
        locked = tomllib.loads(text)
        for package in locked.get("package") or locked.get("packages", []):
            origin = package.get("source", {}).get("git") or package.get("vcs")
            pin = f"@{origin}" if origin else f"=={package.get('version')}"
            yield f"{package.get('name')}{pin}"
    elif file.suffix == ".toml" or file.name == "Pipfile":
        yield from _in_toml(tomllib.loads(text))
    else:
        for line in text.splitlines():
            yield _EGG.sub(r"\2 @ \1", _NOISE.sub("", line).strip())


def _in_toml(table: dict[str, Any]) -> Iterator[str]:
    for key, value in table.items():
        if _TABLE.search(key):
            yield from _in_table(value if isinstance(value, dict) else {"": value})
        elif isinstance(value, dict):
            yield from _in_toml(value)


def _in_table(table: dict[str, Any]) -> Iterator[str]:
    """An entry is a group's list of requirements or, as Poetry writes it, a package's version."""
    for key, value in table.items():
        if isinstance(value, list):
            yield from (each for each in value if isinstance(each, str))
        else:
            asked = value.get("version", value) if isinstance(value, dict) else value
            yield f"{key}{asked}" if _LINE.fullmatch(f"name {asked}") else f"{key}@{asked}"
