"""A rig whose measurements are made by a queue's workers."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import Annotated, Any, TypeVar

from pydantic import Field, TypeAdapter, ValidationError

from perfkit.fleet import messages
from perfkit.fleet.connection import connect
from perfkit.fleet.crew import Crew
from perfkit.fleet.dispatcher import Dispatcher, GivenUp, KillsWorkers, unreadable
from perfkit.fleet.messages import MeasurePair, NoValue, Task
from perfkit.fleet.packs import Courier
from perfkit.fleet.site import describe_site
from perfkit.tracker.formatting import format_count
from perfkit.tracker.measuring.alternation import Pair
from perfkit.tracker.measuring.pair_source import PairRequest
from perfkit.tracker.measuring.rig import Progress, Rig, reserved
from perfkit.tracker.measuring.side import Unmeasurable
from perfkit.tracker.measuring.suite import Listing
from perfkit.tracker.measuring.suite_run import SuiteOrder, SuiteOutcome
from perfkit.tracker.measuring.tether import Tether
from perfkit.tracker.project import Project

_ENVIRONMENTS = TypeAdapter[list[str]](Annotated[list[str], Field(min_length=1)])
# A worker names the files that are written here, and must not lead out of the results.
_FILE_NAMES = TypeAdapter[list[str]](list[Annotated[str, Field(pattern=r"^[^/]+\.json$")]])
_LISTING = TypeAdapter(Listing)
_PAIR = TypeAdapter(Pair)
_OUTCOME = TypeAdapter(SuiteOutcome)
_ANYTHING = TypeAdapter[Any](Any)

T = TypeVar("T")


@contextmanager
def open_remote_rig(
    project: Project, *, no_build: bool, progress: Progress, url: str, machine: str
) -> Iterator["RemoteRig"]:
    server = connect(url)
    with ExitStack() as stack:
        stack.callback(server.redis.close)
        crew = Crew(server, machine, progress)
        progress(f"{format_count(len(crew.workers), 'worker')} for {machine} at {server.address}")
        tether = stack.enter_context(reserved(project, progress))
        yield RemoteRig(project, tether, crew, no_build, progress, stack)


class RemoteRig(Rig):
    def __init__(
        self,
        project: Project,
        tether: Tether,
        crew: Crew,
        no_build: bool,
        progress: Progress,
        stack: ExitStack,
    ) -> None:
        super().__init__(project, tether, crew.machine, progress)
        site = describe_site(self, no_build=no_build)
        courier = Courier(crew.server, self.staging.path, site, progress)
        stack.callback(courier.close)
        self._jobs = stack.enter_context(closing(Dispatcher(crew, site, courier.deliver, progress)))
        self._orders: dict[str, SuiteOrder] = {}
        self._foreseen: deque[MeasurePair] = deque()
        self._started_ahead: dict[MeasurePair, str] = {}
        self.environments = self._ask(messages.ListEnvironments(), _ENVIRONMENTS)
        self.environment = self.environments[0]

    @property
    def room(self) -> int:
        return self._jobs.room

    def foresee(self, requests: Sequence[PairRequest]) -> None:
        self._foreseen = deque(map(self._pair_task, requests))

    def pair(self, before: str, after: str, benchmark: str) -> Pair:
        task = self._pair_task(PairRequest(before, after, benchmark))
        if task in self._foreseen:
            self._foreseen.remove(task)
        job = self._started_ahead.pop(task, None) or self._jobs.submit(task)
        while job not in self._jobs.answers:
            while self._foreseen and self.room:
                if (ahead := self._foreseen.popleft()) not in self._started_ahead:
                    self._started_ahead[ahead] = self._jobs.submit(ahead)
            self._jobs.wait()
        return self._value(job, _PAIR)

    def describe(self, commit: str, benchmark: str, *, beside: str) -> Any:
        task = messages.Describe(
            environment=self.environment, commit=commit, beside=beside, benchmark=benchmark
        )
        try:
            return self._ask(task, _ANYTHING)
        except GivenUp as error:
            raise Unmeasurable(commit, "run", str(error)) from None

    def result_files(self, machine: str, commits: list[str]) -> dict[str, str]:
        task = messages.NameResults(environment=self.environment, machine=machine, of=commits)
        names = self._ask(task, _FILE_NAMES)
        return {commit: f"{machine}/{name}" for commit, name in zip(commits, names, strict=True)}

    def start_suite(self, order: SuiteOrder) -> None:
        self._orders[self._jobs.submit(messages.RunSuite(**dict(order)))] = order

    def finish_suite(self) -> tuple[SuiteOrder, SuiteOutcome]:
        while not (job := next((each for each in self._jobs.answers if each in self._orders), "")):
            self._jobs.wait()
        order = self._orders.pop(job)
        try:
            return order, self._value(job, _OUTCOME)
        except KillsWorkers as error:
            # Held against the commit, lest it take three more workers every night.
            return order, SuiteOutcome(seconds=0, problem=str(error))

    def _discover(self, commit: str, beside: str | None) -> Listing:
        task = messages.Discover(environment=self.environment, commit=commit, beside=beside)
        return self._ask(task, _LISTING)

    def _pair_task(self, request: PairRequest) -> MeasurePair:
        return MeasurePair(environment=self.environment, **request._asdict())

    def _ask(self, task: Task, shape: TypeAdapter[T]) -> T:
        job = self._jobs.submit(task)
        while job not in self._jobs.answers:
            self._jobs.wait()
        return self._value(job, shape)

    def _value(self, job: str, shape: TypeAdapter[T]) -> T:
        answer = self._jobs.answers.pop(job)
        if isinstance(answer, GivenUp):
            raise answer
        if isinstance(answer, NoValue):
            raise Unmeasurable(answer.commit, answer.stage, answer.reason)
        try:
            return shape.validate_python(answer.value)
        except ValidationError as error:
            raise unreadable(error) from None
