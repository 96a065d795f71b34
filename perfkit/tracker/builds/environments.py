"""The environments of asv's matrix, as plain values."""

from pydantic import BaseModel, ConfigDict

from perfkit.errors import PerfkitError


class Environment(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str
    kind: str
    """asv's `environment_type`."""
    python: str
    asked_for: str | None
    """The Python as the command named it, if it did."""
    executable: str | None
    """The interpreter that it starts from, unless it installs its own."""
    built: bool
    """Whether a commit is built and installed, or runs from its source tree."""
    installs_itself: bool
    """Whether a plugin replaces asv's way to build and install."""
    directory: str
    requirements: dict[str, str]
    pip_requirements: list[list[str]]
    """Each requirement of asv itself and then of the matrix, with pip's options if it has any."""
    variables: dict[str, str]
    build_variables: dict[str, str]


class Matrix(BaseModel):
    available: list[Environment]
    missing: dict[str, str]
    """Why each of the other environments cannot be made, by its name."""

    def find(self, name: str | None = None, python: str | None = None) -> Environment:
        """Find an environment by its name or a unique part of it. The default is the first."""
        usable = [each for each in self.available if python in (None, each.asked_for)]
        found = [each for each in usable if each.name == name]
        found = found or [each for each in usable if (name or "") in each.name]
        if len(found) == 1 or (found and name is None):
            return found[0]
        for other, reason in self.missing.items():
            if not found and (name or "") in other:
                raise PerfkitError(
                    f"{other} cannot be made: {reason}; install it, or pass --python"
                )
        if not usable:
            raise PerfkitError('the matrix leaves no environment; check its "exclude" rules')
        names = ", ".join(each.name for each in found or usable)
        problem = "fits several environments" if found else "is no environment of the matrix"
        raise PerfkitError(f"{name!r} {problem}; choose from {names}")
