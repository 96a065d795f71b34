"""What `compare` and `bisect` are asked to set against each other, and how to judge it."""

import logging
import re
from dataclasses import dataclass
from typing import get_args

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from perfkit.errors import PerfkitError
from perfkit.tracker.builds.environments import Matrix
from perfkit.tracker.builds.revision import Revision
from perfkit.tracker.measuring.session import Session
from perfkit.tracker.measuring.suite import Benchmark
from perfkit.tracker.measuring.tasks import ListReleases, Metric
from perfkit.tracker.selection import Selection

log = logging.getLogger(__name__)

COUNTING_LIMITS = (
    "these are counts of instructions, not times: they cannot see waiting, caches, child "
    "processes or AVX-512 code"
)


@dataclass(frozen=True)
class Request:
    selection: Selection
    threshold: float | None
    seconds: float
    metric: Metric = "time"
    measure_all: bool = False
    environments: tuple[str, ...] = ()
    """One environment for both sides, or one for each. By default it is the matrix's first."""
    pythons: tuple[str, ...] = ()
    """Likewise."""
    package: str | None = None
    """With a package, the two ends are versions of it."""
    at: str | None = None
    """The commit at which a package's versions are measured."""

    def __post_init__(self) -> None:
        if self.metric not in get_args(Metric):
            raise PerfkitError(f"{self.metric!r} is no metric; choose time or instructions")
        if max(len(self.environments), len(self.pythons)) > 2:
            raise PerfkitError(
                "a comparison has two sides; give one Python or environment for each"
            )
        if self.at and not self.package:
            raise PerfkitError("--at says where a package's releases are measured; add --package")

    def environments_in(self, matrix: Matrix) -> tuple[str, str]:
        """Name the environment of the side before, and of the side after."""
        names, pythons = self.environments or (None,), self.pythons or (None,)
        return matrix.find(names[0], pythons[0]).name, matrix.find(names[-1], pythons[-1]).name

    def environment_in(self, matrix: Matrix) -> str:
        before, after = self.environments_in(matrix)
        if before != after:
            raise PerfkitError("only `compare` of commits takes two environments; give one")
        return before


def sides_of(
    session: Session, base: str, head: str | None, request: Request
) -> tuple[tuple[Revision, Revision], tuple[str, str]]:
    """Return the two revisions of a comparison, and their labels."""
    if request.package:
        if head is None:
            raise PerfkitError("--package compares two versions; give both")
        releases = releases_between(session, request, base, head)
        return (releases[0], releases[-1]), (str(releases[0]), str(releases[-1]))
    old, new = request.environments_in(session.matrix)
    repository, labels = session.repository, (base, head or "the working tree")
    if old != new:
        head = head or base
        labels = f"{base} in {old}", f"{head} in {new}"
    before = Revision(repository.resolve(base), old)
    after = repository.resolve(head) if head else repository.snapshot(session.project.outputs)
    return (before, Revision(after, new)), labels


def releases_between(session: Session, request: Request, *ends: str) -> list[Revision]:
    """List the package's releases from the first end to the second, at one commit."""
    assert request.package
    name = canonicalize_name(request.package)
    if not re.fullmatch(r"[a-z0-9]([a-z0-9-]*[a-z0-9])?", name):
        raise PerfkitError(
            f"--package {request.package!r} is no package's name; give only the name"
        )
    if name == canonicalize_name(session.project.config.project):
        raise PerfkitError(f"{name} is the project itself; leave out --package, and give its tags")
    environment = request.environment_in(session.matrix)
    revision = Revision(session.repository.resolve(request.at or "HEAD"), environment)
    listed = session.executor.submit(ListReleases(revision=revision, package=name)).result()
    first, last = (_position(listed, end, name) for end in ends)
    step = 1 if first <= last else -1
    return [revision._replace(release=(name, listed[at])) for at in range(first, last + step, step)]


def caveats(
    session: Session, request: Request, before: Revision, after: Revision, chosen: list[Benchmark]
) -> list[str]:
    """Log and return what limits the meaning of a verdict between two revisions."""
    found = [COUNTING_LIMITS] if request.metric == "instructions" else []
    declared = {each.declaration.threshold for each in chosen if not each.declaration.exact}
    if request.threshold and declared and not declared & {None, request.threshold}:
        found.append("--threshold has no effect, since the configuration declares every threshold")
    for caveat in found:
        log.warning("%s", caveat)
    return found


def _position(releases: list[str], version: str, name: str) -> int:
    try:
        return [Version(each) for each in releases].index(Version(version))
    except (InvalidVersion, ValueError):
        newest = ", ".join(releases[-8:])
        raise PerfkitError(
            f"pip finds no release {version} of {name} for this Python; the newest are {newest}"
        ) from None
