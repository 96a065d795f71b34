"""What the footprints of one build, or of two, allow to be said of them."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

from perfkit.tracker.builds.guard import Layout
from perfkit.tracker.builds.revision import Build, Unmeasurable
from perfkit.tracker.builds.staging import StagingRepository
from perfkit.tracker.footprints.differences import Differences
from perfkit.tracker.footprints.file_kinds import is_document
from perfkit.tracker.footprints.footprint import Footprint
from perfkit.tracker.footprints.origins import Origins
from perfkit.tracker.footprints.shared_files import taken_from_other_side
from perfkit.tracker.footprints.unapplied import Changes
from perfkit.tracker.git import GitError, git
from perfkit.tracker.project import Project

_ALLOW_TRACING = "run it on Linux 5.3 or later, where ptrace is allowed and nothing else traces it"


class Rules:
    """It keeps what it learns of the builds, since a suite's benchmarks read much the same."""

    def __init__(
        self,
        project: Project,
        staging: StagingRepository,
        builds: list[Build],
        windows: list[tuple[float, float]],
        is_built: bool,
    ) -> None:
        self.builds = builds
        self._project = project
        self._staging = staging
        self._windows = windows
        first, last = builds[0].revision.commit, builds[-1].revision.commit
        changed = self._staging.changed_files(last, first) if first != last else []
        self.has_edited_code = not all(map(is_document, changed))
        self.are_alike = (
            len({(each.python_version, *each.packages.items()) for each in builds}) == 1
        )
        layout = Layout.of(project, staging.working_tree.path if staging.working_tree else None)
        self._origins = [
            Origins(self._project, layout, order, changed) for order in (builds, builds[::-1])
        ]
        self._changes = Changes(self._project, layout, builds, changed, is_built)

    @cached_property
    def differences(self) -> Differences:
        return Differences.between(*self.builds)

    def refuse(self, footprints: Sequence[Footprint]) -> None:
        """Refuse a side that ran code other than its own."""
        for build, origins, footprint in zip(self.builds, self._origins, footprints, strict=False):
            if reason := origins.refusal(footprint):
                raise Unmeasurable(build.revision, "refused", reason)
        if len(footprints) > 1 and (
            taken := taken_from_other_side(self._project, footprints, self.builds, self._windows)
        ):
            reason = f"it takes {taken[1]}, which the other side made; keep that in the checkout"
            raise Unmeasurable(taken[0].revision, "refused", reason)

    def check_ended(self, footprints: Sequence[Footprint]) -> None:
        """Check runs that ended well. A stage must not crash, or fail only on the side after."""
        excused = {each.name for each in footprints[0].failed}
        for build, footprint in zip(self.builds, footprints, strict=True):
            for stage in sorted(footprint.failed):
                if stage.has_crashed or stage.name not in excused:
                    raise Unmeasurable(build.revision, "run", str(stage))
        for build, origins, footprint in zip(self.builds, self._origins, footprints, strict=False):
            if reason := origins.refusal_of_whole_run(footprint):
                raise Unmeasurable(build.revision, "refused", reason)

    def doubt(self, footprints: Sequence[Footprint]) -> str:
        """Say why equal values would not show that the change is harmless, if they would not."""
        for file, problem, remedy in self._changes.unapplied(footprints):
            return f"{file}{self._changed_in(file)} {problem}; {remedy}"
        for build, footprint in zip(self.builds, footprints, strict=True):
            own = tuple(f"{build.directory / name}/" for name in ("project", "env"))
            is_guarded = not footprint.unguarded and any(
                at.startswith(own) for at in footprint.read
            )
            if footprint.blind and not is_guarded:
                cause = min(footprint.blind)
                return f"nothing shows that the right code ran, since {cause}; {_ALLOW_TRACING}"
        return ""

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
