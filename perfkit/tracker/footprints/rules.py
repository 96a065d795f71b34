"""What the footprints of one build, or of two, allow to be said of them."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from perfkit.tracker.builds.guard import Layout
from perfkit.tracker.builds.revision import Build, Unmeasurable
from perfkit.tracker.builds.staging import StagingRepository
from perfkit.tracker.footprints.exposure import Change
from perfkit.tracker.footprints.footprint import Footprint
from perfkit.tracker.footprints.origins import Origins
from perfkit.tracker.footprints.shared_files import taken_from_other_side
from perfkit.tracker.footprints.unapplied import Changes
from perfkit.tracker.git import GitError, git
from perfkit.tracker.project import Project

ALLOW_TRACING = "run it on Linux 5.3 or later, where ptrace is allowed and nothing else traces it"


class Times(NamedTuple):
    """When a build was begun, when it was made, and when this command began to run it."""

    begun: float
    made: float
    opened: float


class Rules:
    """It keeps what it learns of the builds, since a suite's benchmarks read much the same.

    Where only the side after was watched, it met nothing that differs, and so speaks for both.
    """

    def __init__(
        self,
        project: Project,
        staging: StagingRepository,
        builds: list[Build],
        times: list[Times],
        is_built: bool,
    ) -> None:
        self.builds = builds
        self._project = project
        self._staging = staging
        self._times = times
        first, last = builds[0].revision.commit, builds[-1].revision.commit
        changed = self._staging.changed_files(last, first) if first != last else []
        tree = staging.working_tree.path if staging.working_tree else None
        self._layout = layout = Layout.of(project, tree)
        self._origins = {
            order[0]: Origins(project, layout, order, changed) for order in (builds, builds[::-1])
        }
        self._changes = Changes(project, layout, builds, changed, is_built)

    @cached_property
    def change(self) -> Change | None:
        """None where the sides' packages differ, so that anything may."""
        if len({(each.python_version, *each.packages.items()) for each in self.builds}) > 1:
            return None
        return Change(self._layout, self.builds, [each.opened for each in self._times])

    def refuse(self, footprints: Mapping[Build, Footprint]) -> None:
        """Refuse a side that ran code other than its own."""
        for build, footprint in footprints.items():
            if reason := self._origins[build].refusal(footprint):
                raise Unmeasurable(build.revision, "refused", reason)
        windows = [(each.begun, each.made) for each in self._times]
        # Someone may save the suite or a driver while a side is being built.
        is_exempt = self._origins[self.builds[0]].is_exempt
        if len(self.builds) > 1 and (
            taken := taken_from_other_side(
                self._project, self._of_all(footprints), self.builds, windows, is_exempt
            )
        ):
            reason = f"it takes {taken[1]}, which the other side made; keep that in the checkout"
            raise Unmeasurable(taken[0].revision, "refused", reason)

    def check_ended(self, footprints: Mapping[Build, Footprint]) -> None:
        """Check runs that ended well. A stage must not crash, or fail only on the side after."""
        every = self._of_all(footprints)
        excused = {each.name for each in every[0].failed}
        for build, footprint in zip(self.builds, every, strict=True):
            for stage in sorted(footprint.failed):
                if stage.has_crashed or stage.name not in excused:
                    raise Unmeasurable(build.revision, "run", str(stage))
        for build, footprint in footprints.items():
            if reason := self._origins[build].refusal_of_whole_run(footprint):
                raise Unmeasurable(build.revision, "refused", reason)

    def doubt(self, footprints: Mapping[Build, Footprint]) -> str:
        """Say why equal values would not show that the change is harmless, if they would not."""
        for file, problem, remedy in self._changes.unapplied(self._of_all(footprints)):
            return f"{file}{self._changed_in(file)} {problem}; {remedy}"
        for build, footprint in footprints.items():
            own = tuple(f"{build.directory / name}/" for name in ("project", "env"))
            is_guarded = not footprint.unguarded and any(
                at.startswith(own) for at in footprint.read
            )
            if footprint.blind and not is_guarded:
                cause = min(footprint.blind)
                return f"nothing shows that the right code ran, since {cause}; {ALLOW_TRACING}"
        return ""

    def _of_all(self, footprints: Mapping[Build, Footprint]) -> list[Footprint]:
        return [footprints.get(each) or footprints[self.builds[-1]] for each in self.builds]

    def _changed_in(self, file: str) -> str:
        ends = "...".join(each.revision.commit for each in self.builds)
        with suppress(GitError):
            listed = git(
                self._staging.path, "log", "-3", "--format=%H", ends, "--", f":(literal){file}"
            )
            # A snapshot of the working tree has no name that the user knows.
            if known := [each[:8] for each in listed.split() if self._staging.source.find(each)]:
                return f", changed in {' and '.join(known)},"
        return ""
