"""What measuring finds. The store keeps these as JSON, so a field may be added with a default."""

from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, model_validator

from perfkit.tracker.settings import PAIRED_THRESHOLD, Declaration

ALPHA = 0.05
GRADUAL = "no single step explains the change; it builds up slowly"

Verdict = Literal["regression", "improvement", "same", "inconclusive"]
Basis = Literal["timed", "counted", "unchanged", "unreached"]
Cause = Literal["commit", "environment"]
Origin = Literal["project", "suite", "library", "generated"]
Interval = tuple[float, float]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_inf_nan="constants")


class SeriesKey(NamedTuple):
    benchmark: str
    """With its parameters, as asv prints them."""
    machine: str
    environment: str
    """asv's environment name; the first one, where dependency bumps have renamed it since."""


class Fingerprint(Record):
    """What a measurement depends on, other than the project's code."""

    cpu: str
    """The kind of CPU; another kind starts a new series."""
    python: str
    packages: dict[str, str]
    threads: dict[str, str]
    """The usable cores, and each thread-count variable that is set."""
    timing: dict[str, str] = {}
    """Each benchmark's `number`, `repeat` and the like, which asv's version hash leaves out."""


class PackageChange(Record):
    """A package that differs between two environments. The interpreter counts as `python`."""

    name: str
    before: str | None
    """None where the package is not installed."""
    after: str | None


class Details(Record):
    """What an extension found. The tracker stores its fields as they come, as attributes."""

    model_config = ConfigDict(extra="allow")

    @model_validator(mode="before")
    @classmethod
    def _nest(cls, fields: Any) -> Any:
        def nested(value: Any) -> Any:
            if isinstance(value, list):
                return [nested(each) for each in value]
            return cls.model_validate(value) if isinstance(value, dict) else value

        if not isinstance(fields, dict):
            return fields
        return {name: nested(value) for name, value in fields.items()}

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


class Frame(NamedTuple):
    """A function, or a line in a profile of memory."""

    function: str
    file: str
    """A project's file is named as in its repository. Native code without a line has its library
    here, or nothing where only Python's call of it was seen."""
    line: int
    origin: Origin
    package: str = ""
    """The package that it belongs to, if that differs between the two sides."""
    library: str = ""
    """For a frame from a native profiler, the binary or the source that holds it."""


class FunctionChange(Record):
    """A function whose cost changed beyond the noise; for peak memory, one of its lines."""

    function: str
    file: str
    line: int
    before: float
    """Seconds a call of the benchmark, or bytes. Native and library code counts for its caller,
    and an edited function also counts the unedited ones that it calls."""
    after: float
    edited: bool
    calls: tuple[float, float] | None = None
    """How often one call of the benchmark calls it, before and after. Only Python's are counted."""

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


class KernelChange(Record):
    """A kernel of an engine that runs more or less often, or that takes another time."""

    engine: str
    op: str
    kernel: str
    before: float
    """Its calls in one call of the benchmark."""
    after: float
    seconds: tuple[float, float] | None = None
    """What those calls took before and after, where that changed beyond its noise."""


class FlameNode(NamedTuple):
    """A frame of a flame graph, with its callees' cost. Its callees follow it, one level deeper."""

    depth: int
    function: str
    place: str
    before: float
    after: float
    edited: bool


class Profile(Record):
    """The difference between two revisions' profiles. Without one, there is only a `summary`."""

    summary: str
    unit: str = "seconds"
    pairs: int = 0
    explained: float | None = None
    """The share of the measured change that the listed functions account for."""
    hunk: list[str] = []
    """The edit that the summary names, as a unified diff."""
    flame: list[FlameNode] = []


class Why(Record):
    commit: str
    author: str
    message: str
    files: list[str]
    graph: Details | None = None
    """What the extension made of the suite's `describe_benchmark`."""
    packages: list[PackageChange] = []
    functions: list[FunctionChange] = []
    """The largest change comes first."""
    profile: Profile | None = None
    """None for a benchmark that measures neither time nor peak memory, or that fails."""
    kernels: list[KernelChange] = []
    threads: tuple[int, int] | None = None
    """The number of busy threads before and after, if that changed."""


class Rule(Declaration):
    """How the pairs of one trial are judged. It is fixed before the first pair."""

    model_config = ConfigDict(extra="ignore")

    threshold: float = PAIRED_THRESHOLD
    alpha: float = ALPHA
    claims: int = 1
    """How many trials could each claim a change. That all are the same needs no such allowance."""
    patience: int | None = None
    """With this, no worse is `same`. After so many pairs, nobody waits to see if it is better."""
    least_pairs: int = 1
    """With fewer, nothing passes: a change may slow only some processes."""
    counted: bool = False
    """Whether the values are counts of instructions."""


class Comparison(Record):
    """One benchmark at two revisions, measured in alternation."""

    benchmark: str
    verdict: Verdict
    ratio: float | None
    """After ÷ before; None where there is none, as from zero or after a failure."""
    interval: Interval | None
    pairs: int
    unit: str = ""
    before: list[float] = []
    """One value a pair of processes."""
    after: list[float] = []
    note: str | None = None
    packages: list[PackageChange] = []
    basis: Basis = "timed"
    """An `unchanged` benchmark meets no edit, and the budget left an `unreached` one no pair."""
    muted: bool = False
    why: Why | None = None
    """`compare` gives it for its worst regressions."""
    rule: Rule | None = None
    """None where no trial was started, and in older records."""
    near_threshold: bool = False
    """Whether an inconclusive change is real, but too near the threshold to call."""

    @property
    def has_moved(self) -> bool:
        return self.verdict in ("regression", "improvement")

    @property
    def broke(self) -> bool:
        """Whether the benchmark works before, and fails after."""
        return self.verdict == "regression" and not self.pairs

    @staticmethod
    def without_pairs(benchmark: str, note: str | None) -> "Comparison":
        return Comparison(
            benchmark=benchmark,
            verdict="inconclusive",
            ratio=None,
            interval=None,
            pairs=0,
            note=note,
        )


class Probe(Record):
    """One step of a bisection: a commit measured against the good end."""

    commit: str
    ratio: float | None
    pairs: int
    problem: str | None = None


class FoundStep(Record):
    """A commit or a release that was shown to change the benchmark, against the one before it."""

    commit: str
    subject: str
    confidence: float
    comparison: Comparison


class Bisection(Record):
    verdict: Literal["found", "no-change", "inconclusive"]
    culprit: str | None
    candidates: list[str]
    confidence: float
    ratio: float | None
    """The culprit against its parent; without a culprit, the bad end against the good."""
    interval: Interval | None
    why: Why | None
    benchmark: str
    good: str
    bad: str
    failure: str | None = None
    """How the benchmark fails, where the culprit broke it rather than slowed it."""
    unexplained: float | None = None
    """The ratio between the ends that remains once the culprit's step is taken out."""
    ends: Comparison | None = None
    confirmation: Comparison | None = None
    trail: list[Probe] = []
    note: str | None = None
    cause: Cause = "commit"
    """With `environment`, both ends are at one commit, and `why.packages` names what did it."""
    steps: list[FoundStep] = []
    """The culprit's step and the others that were found, the largest first."""
    merge_base: str | None = None
    """Where the search began, if the good end that was given lies on another branch."""

    @property
    def is_gradual(self) -> bool:
        return self.note == GRADUAL

    @property
    def check(self) -> Comparison | None:
        """The step's own run. Of a culprit's, version 1 may have kept only the figures."""
        if self.confirmation or not (self.culprit and self.ratio):
            return self.confirmation
        verdict: Verdict = "regression" if self.ratio > 1 else "improvement"
        figures = self.model_dump(include={"benchmark", "ratio", "interval"})
        return Comparison(verdict=verdict, pairs=1, **figures)
