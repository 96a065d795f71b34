"""The tasks that an executor runs, and their results. All are plain values that travel as JSON."""

from typing import Annotated, Any, Generic, Literal, NamedTuple, TypeVar

from pydantic import Field, TypeAdapter

from perfkit.tracker.builds.environments import Matrix
from perfkit.tracker.builds.revision import Revision
from perfkit.tracker.footprints.exposure import Exposure
from perfkit.tracker.measuring.suite import Listing
from perfkit.tracker.storage.records import Fingerprint, Frame, Record

R = TypeVar("R")
MAX_WATCH_SECONDS = 1.0
Metric = Literal["time", "instructions"]
Profiler = Literal["python", "native", "census"]
"""The first two sample stacks. A census counts the calls of each function, and runs the probe."""


class Pair(NamedTuple):
    before: float
    after: float
    doubt: str = ""
    """Why a part of the change may not have run. Such a pair can accuse, and never clear."""


class Stacks(Record):
    """What each stack cost in a pair of processes: seconds a call, or bytes at the peak."""

    frames: list[Frame]
    sides: tuple[list[tuple[list[int], float]], list[tuple[list[int], float]]]
    """Before and after. A stack lists indices of `frames`, outermost first."""
    are_shares: bool = False
    """Whether each side's costs are only shares of its time."""
    threads: tuple[int, int] = (0, 0)
    """How many threads were busy on each side, where that is known."""
    sources: dict[str, tuple[str | None, str | None]] = {}
    """The text of the files that no commit holds: changed packages' and generated ones."""
    loaded: list[str] = []
    """The project's files that the later side imported."""
    probed: tuple[list[Any], list[Any]] = ([], [])
    """What the extension's probe saw in each call of each side."""


class Inventory(Record):
    """A built revision's benchmarks, and what else its measurements depend on."""

    listing: Listing
    fingerprint: Fingerprint
    is_backdated: bool = False
    """Whether its release failed with today's dependencies, and has those of its own day."""


class Measurement(Record):
    value: float | None
    """None where the benchmark failed, and NaN where it skipped itself."""
    samples: list[float] | None = None
    number: int | None = None
    seconds: float = 0.0


class SuiteRun(Record):
    seconds: float
    inventory: Inventory | None = None
    """None where the revision could not be built."""
    measurements: dict[str, Measurement] = {}
    """By the benchmark's name with its parameters."""
    failures: dict[str, str] = {}
    """Why each benchmark or module failed, by its name."""
    skipped: dict[str, str] = {}
    """Why each module that skips itself as it is imported does so."""
    problem: str | None = None
    """Why nothing could be measured."""
    host: dict[str, str] = {}
    """The measuring machine, as asv's machine.json describes one."""


class Task(Record, Generic[R]):
    """A piece of work whose result is an `R`. Its text says what is being done."""

    @property
    def revisions(self) -> list[Revision]:
        """The revisions that it builds."""
        return [value for _, value in self if isinstance(value, Revision)]

    @classmethod
    def result_type(cls) -> TypeAdapter[R]:
        bases = (getattr(each, "__pydantic_generic_metadata__", {}) for each in cls.__mro__)
        return TypeAdapter(next(each["args"][0] for each in bases if each.get("args")))


class ListEnvironments(Task[Matrix]):
    kind: Literal["environments"] = "environments"

    def __str__(self) -> str:
        return "listing the environments"


class TakeInventory(Task[Inventory]):
    kind: Literal["inventory"] = "inventory"
    revision: Revision

    def __str__(self) -> str:
        return f"listing the suite at {self.revision}"


class ListReleases(Task[list[str]]):
    """The versions of a package that the index offers to the revision's Python, oldest first."""

    kind: Literal["releases"] = "releases"
    revision: Revision
    package: str

    def __str__(self) -> str:
        return f"listing the releases of {self.package}"


class RunSuite(Task[SuiteRun]):
    kind: Literal["suite"] = "suite"
    revision: Revision
    bench: str | None = None

    def __str__(self) -> str:
        return f"running the suite at {self.revision}"


class MeasurePair(Task[Pair]):
    kind: Literal["pair"] = "pair"
    before: Revision
    after: Revision
    benchmark: str
    metric: Metric = "time"

    def __str__(self) -> str:
        return f"comparing {self.benchmark} at {self.before} and {self.after}"


class MeasureGroup(Task[list[list[float]]]):
    """Each benchmark's seconds in each round. They are timed, and share one `setup_cache`."""

    kind: Literal["group"] = "group"
    revision: Revision
    benchmarks: list[str]

    def __str__(self) -> str:
        others = len(self.benchmarks) - 1
        return f"timing {self.benchmarks[0]} and {others} more in alternation"


class TraceBenchmark(Task[Exposure]):
    kind: Literal["trace"] = "trace"
    before: Revision
    after: Revision
    benchmark: str
    seconds: float = MAX_WATCH_SECONDS
    """How long to go on calling a benchmark that seems unchanged."""

    def __str__(self) -> str:
        return f"tracing {self.benchmark} at {self.before} and {self.after}"


class RunAlone(Task[None]):
    """It only shows whether the benchmark runs, and needs no second build."""

    kind: Literal["alone"] = "alone"
    revision: Revision
    benchmark: str

    def __str__(self) -> str:
        return f"trying {self.benchmark} at {self.revision}"


class ProfilePair(Task[Stacks]):
    kind: Literal["profile"] = "profile"
    before: Revision
    after: Revision
    benchmark: str
    profiler: Profiler = "python"
    probe: str | None = None
    """For a census, the source of the extension's probe."""
    call_seconds: float = 0.0
    """How long a call takes on the faster side, which sets the time between samples."""
    seconds: float
    """How long to sample the two sides, in all."""
    timeout: float

    def __str__(self) -> str:
        return f"profiling {self.benchmark} at {self.before} and {self.after}"


class DescribeBenchmark(Task[Any]):
    """What the suite's `describe_benchmark` hook returns, or None if it has none."""

    kind: Literal["describe"] = "describe"
    revision: Revision
    benchmark: str

    def __str__(self) -> str:
        return f"describing {self.benchmark} at {self.revision}"


AnyTask = Annotated[
    ListEnvironments
    | TakeInventory
    | ListReleases
    | RunSuite
    | MeasurePair
    | MeasureGroup
    | TraceBenchmark
    | RunAlone
    | ProfilePair
    | DescribeBenchmark,
    Field(discriminator="kind"),
]
