"""What travels through the queue, as JSON. A field may be added with a default, but never changed.

Any other change needs a new `VERSION`, whose jobs go to queues of their own.
"""

from typing import Annotated, Any, Final, Literal

from pydantic import Field, TypeAdapter

from perfkit.tracker.builds.builder import BuildOptions
from perfkit.tracker.builds.revision import Revision, Stage
from perfkit.tracker.measuring.tasks import AnyTask
from perfkit.tracker.storage.records import Record

VERSION: Final = 3
SAME_VERSION = "install the same perfkit everywhere"

Hash = Annotated[str, Field(pattern=r"^[0-9a-f]{40,64}$")]


class ProjectSnapshot(Record):
    """What a worker needs to recreate the project's folder."""

    config: dict[str, Any]
    commit: Hash
    """A commit of the suite and the files around it. Its message lists the repository's tags."""
    root: str
    """The configuration's folder within that commit."""
    is_checkout: bool
    """Whether the files are the repository's working tree, or lie apart from it."""
    shallow: list[Hash]
    """The commits at which a shallow clone's history ends."""


class Pack(Record):
    """A git pack on the server. It completes the `tips` in a clone that has the `bases`."""

    key: str
    name: Hash
    parts: int
    tips: list[Hash]
    bases: list[Hash]


class JobRequest(Record):
    version: Literal[3] = VERSION
    command: str
    """The id of the command that asks. A worker keeps its builds while this stays the same."""
    project: ProjectSnapshot
    options: BuildOptions
    task: AnyTask
    packs: list[Pack] = []


class TaskResult(Record):
    kind: Literal["result"] = "result"
    value: Any


class RevisionFailure(Record):
    """The fields of an `Unmeasurable`. It is as final as a result, so it is not retried."""

    kind: Literal["unmeasurable"] = "unmeasurable"
    revision: Revision
    stage: Stage
    reason: str


class MissingCommits(Record):
    """The worker needs a pack before it can run the task."""

    kind: Literal["missing"] = "missing"
    wants: list[Hash]
    has: list[Hash]


Reply = TaskResult | RevisionFailure | MissingCommits
REPLY = TypeAdapter[Reply](Annotated[Reply, Field(discriminator="kind")])
