"""What travels through the queue, as JSON. A field may be added with a default, but never changed.

Any other change needs a new `VERSION`, whose jobs go to queues of their own.
"""

from typing import Annotated, Any, Final, Literal

from pydantic import Field

from perfkit.tracker.measuring.suite_run import SuiteOrder
from perfkit.tracker.storage.records import Record

VERSION: Final = 1

Hash = Annotated[str, Field(pattern=r"^[0-9a-f]{40,64}$")]


class Site(Record):
    """What a worker needs to stand in for the project's folder."""

    config: dict[str, Any]
    files: Hash
    """A commit of the suite and the files around it. Its message lists the repository's tags."""
    root: str
    """Where among those files the configuration lies."""
    is_checkout: bool
    """Whether they are the repository's working tree, or lie apart from it."""
    shallow: list[Hash]
    """The commits at which a shallow clone's history ends."""
    no_build: bool


class _Task(Record):
    @property
    def commits(self) -> tuple[str, ...]:
        """Those that it builds."""
        return ()


class ListEnvironments(_Task):
    kind: Literal["environments"] = "environments"

    def __str__(self) -> str:
        return "listing the environments"


class NameResults(_Task):
    kind: Literal["names"] = "names"
    environment: str
    machine: str
    of: list[Hash]

    def __str__(self) -> str:
        return "naming the result files"


class Discover(_Task):
    kind: Literal["discover"] = "discover"
    environment: str
    commit: Hash
    beside: Hash | None

    @property
    def commits(self) -> tuple[str, ...]:
        return (self.commit,)

    def __str__(self) -> str:
        return f"listing the suite at {self.commit[:8]}"


class MeasurePair(_Task):
    kind: Literal["pair"] = "pair"
    environment: str
    before: Hash
    after: Hash
    benchmark: str

    @property
    def commits(self) -> tuple[str, ...]:
        return self.before, self.after

    def __str__(self) -> str:
        return f"comparing {self.benchmark} at {self.before[:8]} and {self.after[:8]}"


class Describe(_Task):
    kind: Literal["describe"] = "describe"
    environment: str
    commit: Hash
    beside: Hash
    benchmark: str

    @property
    def commits(self) -> tuple[str, ...]:
        return (self.commit,)

    def __str__(self) -> str:
        return f"describing {self.benchmark} at {self.commit[:8]}"


class RunSuite(_Task, SuiteOrder):
    kind: Literal["suite"] = "suite"

    @property
    def commits(self) -> tuple[str, ...]:
        return (self.commit,)

    def __str__(self) -> str:
        return f"running the suite at {self.commit[:8]}"


Task = ListEnvironments | NameResults | Discover | MeasurePair | Describe | RunSuite


class Delivery(Record):
    """A git pack that lies on the server in parts."""

    key: str
    name: Hash
    parts: int
    tips: list[Hash]


class Request(Record):
    version: Literal[1] = VERSION
    run: str
    """The command that asks, and so where the reply goes."""
    id: str
    sending: int
    """How often it was sent before."""
    site: Site
    task: Annotated[Task, Field(discriminator="kind")]
    delivery: Delivery | None = None


class Done(Record):
    kind: Literal["done"] = "done"
    value: Any


class NoValue(Record):
    """The commit's own failure, which is as final as a value."""

    kind: Literal["no-value"] = "no-value"
    commit: str
    stage: str
    reason: str


class Lacks(Record):
    kind: Literal["lacks"] = "lacks"
    missing: list[Hash]
    has: list[Hash]


class Trouble(Record):
    """The worker could not do it, though another might."""

    kind: Literal["trouble"] = "trouble"
    reason: str


Answer = Done | NoValue | Lacks | Trouble


class Reply(Record):
    version: Literal[1] = VERSION
    id: str
    sending: int
    worker: str
    answer: Annotated[Answer, Field(discriminator="kind")]


class Presence(Record):
    """A living worker. Every version reads this one, to tell of workers that it cannot use."""

    version: int = VERSION
    name: str
    machine: str
    job: str | None = None
    """The id of the request in hand."""
