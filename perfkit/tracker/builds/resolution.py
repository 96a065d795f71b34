"""Keeps one command's resolutions consistent, though the index may change while it runs."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version


class Package(NamedTuple):
    """A distribution that pip chose."""

    name: str
    version: str
    url: str
    digest: str
    """The hash of its archive or its commit. It is empty for a local directory."""
    requires: list[str]
    is_bounded: bool
    """Whether it was asked for by name, perhaps with a bound that pip does not report."""

    @staticmethod
    def from_report(item: dict[str, Any]) -> "Package":
        about, download = item["metadata"], item["download_info"]
        digest = download.get("vcs_info", {}).get("commit_id", "")
        if "archive_info" in download:
            digest = download["archive_info"].get("hash", download["url"])
        name, requires = canonicalize_name(about["name"]), about.get("requires_dist", [])
        return Package(name, about["version"], download["url"], digest, requires, item["requested"])


class Resolution:
    """The versions that a command has chosen so far.

    Each set of requirements gets the newest releases that it allows, so the order of builds does
    not matter. A release that an earlier set would have taken, but did not, is newer than the
    command. It is held back unless the requirements demand it.
    """

    def __init__(self) -> None:
        self._earlier: list[tuple[Package, SpecifierSet]] = []

    def resolve(self, solve: Callable[[list[str]], list[Package] | None]) -> list[Package] | None:
        """`solve` takes constraints and returns pip's choice, or None if there is none."""
        chosen, constraints, tried = solve([]), list[str](), set[str]()
        while chosen and (hold := next(self._holds(chosen, tried), None)):
            tried.add(hold)
            if (held := solve([*constraints, hold])) is not None:
                chosen = held
                constraints.append(hold)
        bounds = _bounds(each for package in chosen or () for each in package.requires)
        self._earlier += [
            (package, bounds.get(package.name, SpecifierSet()))
            for package in chosen or ()
            if not package.is_bounded
        ]
        return chosen

    def _holds(self, chosen: list[Package], tried: set[str]) -> Iterator[str]:
        versions = {package.name: Version(package.version) for package in chosen}
        for package, bounds in self._earlier:
            version, hold = versions.get(package.name), f"{package.name}<={package.version}"
            is_newer = version is not None and version > Version(package.version)
            if is_newer and hold not in tried and bounds.contains(str(version), prereleases=False):
                yield hold


def _bounds(requirements: Iterable[str]) -> dict[str, SpecifierSet]:
    bounds: dict[str, SpecifierSet] = {}
    for text in requirements:
        try:
            requirement = Requirement(text)
        except InvalidRequirement:
            continue
        name = canonicalize_name(requirement.name)
        bounds[name] = bounds.get(name, SpecifierSet()) & requirement.specifier
    return bounds
