"""What is measured, what it becomes once it is built, and how it can fail."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

# The harness ends these failures with its own advice.
_ADVISED = ("the suite cannot be imported", "the setup fails")

Stage = Literal["build", "setup", "run", "skip", "absent", "conflict", "refused", "unproven"]


class Revision(NamedTuple):
    """A commit in an environment of the matrix, whose packages are resolved for that commit."""

    commit: str
    environment: str = ""
    release: tuple[str, str] | None = None
    """A package and the version to install, with its dependencies, whatever the commit asks."""
    pins: tuple[tuple[str, str | None], ...] = ()
    """Packages to set to these very versions and origins. None removes the package."""

    def __str__(self) -> str:
        pins = ", ".join(f"{name} {(at or 'absent').split()[0]}" for name, at in self.pins[:3])
        more = f" and {len(self.pins) - 3} more" if len(self.pins) > 3 else ""
        name = " ".join(self.release) if self.release else self.commit[:8]
        return name + (pins and f" with {pins}{more}")


@dataclass(frozen=True, eq=False)
class Build:
    """A revision that is ready to run. It is valid until the builder reuses its directory."""

    revision: Revision
    directory: Path
    """This holds the checkout, the installed packages and the suite, and nothing shared."""
    scratch: Path
    """Its own directory for temporary files."""
    suite: Path
    """What the adapter opens: a copy of the suite, or a file that describes it."""
    python: str
    python_version: str
    variables: dict[str, str]
    packages: dict[str, str]
    """The version and origin of each package, other than the project, by its canonical name."""


class Unmeasurable(Exception):
    """A revision gave no value.

    The stage is `build` if it cannot be built or its suite imported, `run` if the benchmark
    fails, `skip` if the benchmark skips itself, `absent` if the suite does not list it, and
    `conflict` if the two sides of a pair spoil each other's files. It is `setup` if the build
    failed and the machine may be at fault, `refused` if a side ran another copy of the project,
    and `unproven` if a change was not applied, so that nothing shows it to be harmless.
    """

    def __init__(self, revision: Revision, stage: Stage, reason: str) -> None:
        super().__init__(reason)
        self.revision = revision
        self.stage: Stage = stage
        self.reason = reason

    @property
    def where_and_why(self) -> str:
        return f"at {self.revision}: {self.reason}"

    def explain(self, label: str, remedy: str) -> str:
        """Say that the side `label` cannot be measured, with `remedy` unless it has its own."""
        has_remedy = self.stage in ("refused", "unproven") or self.reason.startswith(_ADVISED)
        return f"{label} cannot be measured: {self.reason}{'' if has_remedy else f'; {remedy}'}"

    @property
    def may_be_chance(self) -> bool:
        """Whether to try again. A time-out is slow to repeat, and already generous."""
        return self.stage == "run" and not self.reason.startswith("timed out")
