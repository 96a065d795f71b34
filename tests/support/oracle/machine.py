"""An executor that answers for a world's commits, with a clock that only its work moves."""

import random

from perfkit.tracker.builds.environments import Environment, Matrix
from perfkit.tracker.measuring import tasks
from perfkit.tracker.measuring.executor import finished
from perfkit.tracker.storage.records import Fingerprint

BENCHMARK, ENVIRONMENT, MACHINE = "suite.track_cost", "simulated", "box"
OTHER = "suite.track_other"
SECONDS_A_COMMIT = 10


class SimulatedMachine:
    """A pair takes a second. Both of its sides share the host's speed, as real ones do."""

    capacity = 1

    def __init__(self, world, seed, name_of=str):
        self.world, self.name_of = world, name_of
        self.rng = random.Random(f"machine {seed}")
        self.seconds, self.exposure, self.doubt = 0.0, "loads", ""
        fields = {name: {} for name in ("requirements", "variables", "build_variables")}
        environment = Environment.model_construct(
            name=ENVIRONMENT, kind="virtualenv", python="3.11", asked_for=None, built=True, **fields
        )
        self.matrix = Matrix.model_construct(available=[environment], missing={})

    def monotonic(self):
        self.seconds += 1e-3
        return self.seconds

    def submit(self, task):
        return finished(lambda: self._execute(task))

    @property
    def benchmarks(self):
        return [BENCHMARK, OTHER][: 1 + self.world.has_other]

    def value(self, revision, benchmark=BENCHMARK):
        release = dict(revision.pins).get("dep")
        cost = self.world.cost(self.name_of(revision.commit), release, benchmark == OTHER)
        spread = self.world.noise * (4 if self.rng.random() < 0.02 else 1)
        return cost * self.world.host * self.rng.lognormvariate(0, spread / 2**0.5)

    def _execute(self, task):
        match task:
            case tasks.ListEnvironments():
                return self.matrix
            case tasks.TakeInventory():
                return self._inventory(task.revision)
            case tasks.TraceBenchmark():
                return self.exposure
            case tasks.MeasurePair():
                self.seconds += 1
                pair = tasks.Pair(*(self.value(at, task.benchmark) for at in task.revisions))
                return pair._replace(doubt=self.doubt) if self.doubt else pair
            case tasks.RunSuite():
                self.seconds += SECONDS_A_COMMIT
                return tasks.SuiteRun(
                    seconds=SECONDS_A_COMMIT,
                    inventory=self._inventory(task.revision),
                    measurements={
                        name: tasks.Measurement(value=self.value(task.revision, name))
                        for name in self.benchmarks
                    },
                )
        return None

    def _inventory(self, revision):
        version = f"{self.world.suite_version:x}"
        entry = {"type": "track", "params": [], "param_names": [], "unit": "unit"}
        packages = {"dep": dict(revision.pins).get("dep") or self.world.release}
        return tasks.Inventory(
            listing=[entry | {"name": name, "version": version} for name in self.benchmarks],
            fingerprint=Fingerprint(cpu="simulated", python="3.11", packages=packages, threads={}),
        )
