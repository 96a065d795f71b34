"""The store's tables. Each field of a record is a column, and one may be added with a default."""

from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

from perfkit.tracker.storage.records import (
    Bisection,
    Comparison,
    Fingerprint,
    PackageChange,
    Record,
    SeriesKey,
)

Shape = Literal["step", "creep", "failure"]
Kind = Literal["regression", "improvement"]
Action = Literal["accept", "dismiss", "reopen", "mute", "unmute", "exclude", "include"]
EvidenceSource = Literal["nightly", "anchor", "command", "job", "migration"]
JobState = Literal["queued", "running", "done", "failed", "cancelled"]

R = TypeVar("R", bound=Record)


@dataclass(frozen=True)
class Table(Generic[R]):
    name: str
    record: type[R]
    key: tuple[str, ...]
    append_only: bool = False


class CommitRun(Record):
    """One run of the suite on one commit. A rerun adds another."""

    commit: str
    machine: str
    environment: str
    started_at: float
    seconds: float
    fingerprint: Fingerprint | None = None
    problem: str | None = None
    """Why nothing could be measured."""
    failures: dict[str, str] = {}
    """Why each benchmark or module failed, by its name. Older records leave out parameters."""
    skipped: dict[str, str] = {}
    """Why each module of the suite skipped itself."""
    selection: str | None = None
    """The `--bench` pattern, where only part of the suite ran."""


class Night(Record):
    """One run of `perfkit nightly`. It is stored when it starts, and again when it ends."""

    machine: str
    started_at: float
    ended_at: float | None = None
    measured: list[str] = []
    failed: list[str] = []
    postponed: list[str] = []
    """The commits for which the budget did not suffice."""
    unreached: list[str] = []
    """The benchmarks that the budget left unsettled against their anchors."""
    unpaired: dict[str, str] = {}
    """Why pairs of a benchmark could not be taken, or cannot clear it, by its name."""
    failed_environments: dict[str, str] = {}
    """Why each environment gave nothing, where others did."""
    pythons: dict[str, str] = {}
    """The `--python` that each environment came from, if any did."""
    problem: str | None = None
    """The error that ended it early."""
    budget: float | None = None
    host: str = ""
    pid: int = 0
    """With `host`, this tells a night that is running from one that was killed."""


class Backlog(Record):
    """The commits that a machine has yet to measure, kept so that a killed night loses none."""

    name: str
    """The machine, a space, and the `--bench` pattern if there is one."""
    commits: list[str]


class PackageLock(Record):
    """The packages that a machine last resolved for an environment."""

    machine: str
    environment: str
    commit: str
    packages: dict[str, str]
    """Each package's version, by its name."""


class EnvironmentName(Record):
    """An environment that continued another's series, whose key outlives the older results."""

    machine: str
    environment: str
    first: str


class SeriesRecord(Record):
    """A record about one series."""

    benchmark: str
    machine: str
    environment: str

    @property
    def series(self) -> SeriesKey:
        return SeriesKey(self.benchmark, self.machine, self.environment)


class GroupTiming(SeriesRecord):
    """A benchmark's newest times in alternation with the others of its group."""

    commit: str
    at: float
    """The same for all that were timed together."""
    seconds: list[float]
    """One value a round."""


class StoredAlert(SeriesRecord):
    """Where an alert was last seen, by which it keeps its id. Its status is never stored."""

    id: str
    good: str
    bad: str
    kind: Kind
    shape: Shape
    before: float
    after: float | None
    packages: list[PackageChange] = []
    incident: str | None = None
    former_incidents: list[str] = []
    """The ids of the incidents that it has left, whose links still have to lead somewhere."""
    suspected_at: float | None = None
    """When a nightly first saw it open."""
    dropped: bool = False
    """Whether a night found its commit gone, and no like change in its place."""
    raised: bool = False
    """Whether a nightly has already counted it as a new confirmed regression."""

    @property
    def incidents(self) -> list[str]:
        return [*self.former_incidents, self.incident] if self.incident else self.former_incidents


class Evidence(SeriesRecord):
    """A paired comparison or a bisection of one series between two commits."""

    id: int | None = None
    good: str
    bad: str
    source: EvidenceSource
    at: float | None = None
    """None for what version 1 stored, which kept no time."""
    by: str | None = None
    comparison: Comparison | None = None
    bisection: Bisection | None = None

    @property
    def ends(self) -> Comparison | None:
        """The bad end against the good."""
        return self.bisection.ends if self.bisection else self.comparison

    @property
    def step(self) -> Comparison | None:
        """The narrowest comparison: the culprit against its parent, or else the ends."""
        return (self.bisection and self.bisection.confirmation) or self.ends

    @property
    def is_environment(self) -> bool:
        """Whether it sets two environments against each other at one commit."""
        return self.good == self.bad or (
            self.bisection is not None and self.bisection.cause == "environment"
        )

    @property
    def is_unpaired_worsening(self) -> bool:
        """Whether a benchmark got worse with new packages, whose old ones could not be rebuilt."""
        run = self.comparison
        return bool(run and run.packages and run.before and run.after and not run.pairs)

    @property
    def culprit(self) -> str | None:
        return self.bisection.culprit if self.bisection and not self.is_environment else None

    @property
    def packages(self) -> list[PackageChange]:
        """The packages that differ between the sides, narrowed down to those that did it."""
        why = self.bisection.why if self.bisection else None
        blamed = (why.packages if why else []) or (self.step.packages if self.step else [])
        # A search among releases narrows the versions too, but the upgrade was of its ends.
        names, ends = {each.name for each in blamed}, self.ends if self.is_environment else None
        return [each for each in (ends.packages if ends else []) if each.name in names] or blamed


class EvidenceLink(Record):
    """Says that a piece of evidence bears on an alert."""

    alert: str
    evidence: int
    shows_recovery: bool = False
    """Only older stores have such links. A fix is now worked out anew from the log."""


class Decision(SeriesRecord):
    """What a person decided about an alert or, without `alert`, about a whole series."""

    id: int | None = None
    alert: str | None = None
    action: Action
    by: str
    at: float
    """In seconds since the epoch."""
    note: str | None = None
    commit: str | None = None
    """The point that is excluded or included."""


class Notification(Record):
    """A notification that arrived."""

    destination: str
    """A digest of the URL, which may hold secrets."""
    incident: str
    alerts: list[str]


class Job(Record):
    """A bisection that was queued through the service."""

    id: str
    good: str
    bad: str
    benchmark: str | None
    """None to take the benchmark that moved most."""
    budget: float
    alert: str | None = None
    """The alert whose page shows the result."""
    machine: str | None = None
    """The machine that measured the alert. With a queue, its workers take the job."""
    by: str | None = None
    environment: str = ""
    incident: str | None = None
    """The incident whose alerts it settles, if it was asked for more than that one."""
    state: JobState = "queued"
    queued_at: float
    ended_at: float | None = None
    progress: list[str] = []
    """The newest lines."""
    problem: str | None = None
    result: Bisection | None = None

    @property
    def is_finished(self) -> bool:
        return self.state not in ("queued", "running")


RUNS = Table("runs", CommitRun, ("commit", "machine", "environment", "started_at"))
NIGHTS = Table("nights", Night, ("machine", "started_at"))
BACKLOGS = Table("backlogs", Backlog, ("name",))
PACKAGE_LOCKS = Table("package_locks", PackageLock, ("machine", "environment"))
ENVIRONMENT_NAMES = Table("environment_names", EnvironmentName, ("machine", "environment"))
GROUP_TIMINGS = Table("group_timings", GroupTiming, ("benchmark", "machine", "environment"))
ALERTS = Table("alerts", StoredAlert, ("id",))
EVIDENCE = Table("evidence", Evidence, ("id",), append_only=True)
LINKS = Table("evidence_links", EvidenceLink, ("alert", "evidence"), append_only=True)
DECISIONS = Table("decisions", Decision, ("id",), append_only=True)
DELIVERIES = Table("deliveries", Notification, ("destination", "incident"))
JOBS = Table("jobs", Job, ("id",))
TABLES = (
    RUNS,
    NIGHTS,
    BACKLOGS,
    PACKAGE_LOCKS,
    ENVIRONMENT_NAMES,
    GROUP_TIMINGS,
    ALERTS,
    EVIDENCE,
    LINKS,
    DECISIONS,
    DELIVERIES,
    JOBS,
)
