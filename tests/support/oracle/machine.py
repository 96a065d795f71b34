"""An executor that answers for a world's commits, with a clock that only its work moves."""

import random

from perfkit.tracker.builds.environments import Environment, Matrix
from perfkit.tracker.measuring import tasks
from perfkit.tracker.measuring.executor import finished
from perfkit.tracker.storage.records import Fingerprint

BENCHMARK, ENVIRONMENT, MACHINE = "suite.track_cost", "simulated", "box"
SECONDS_A_COMMIT = 10


class SimulatedMachine:
    """A pair takes a second. Both of its sides share the host's speed, as real ones do."""

    capacity = 1

    def __init__(self, world, seed, name_of=str):
        self.world, self.name_of = world, name_of
        self.rng = random.Random(f"machine {seed}")
        self.seconds = 0.0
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

    def value(self, revision):
        cost = self.world.cost(self.name_of(revision.commit), dict(revision.pins).get("dep"))
        spread = self.world.noise * (4 if self.rng.random() < 0.02 else 1)
        return cost * self.world.host * self.rng.lognormvariate(0, spread / 2**0.5)

    def _execute(self, task):
        match task:
            case tasks.ListEnvironments():
                return self.matrix
            case tasks.TakeInventory():
                return self._inventory(task.revision)
            case tasks.TraceBenchmark():
                return "loads"
            case tasks.MeasurePair():
                self.seconds += 1
                return tasks.Pair(self.value(task.before), self.value(task.after))
            case tasks.RunSuite():
                self.seconds += SECONDS_A_COMMIT
                return tasks.SuiteRun(
                    seconds=SECONDS_A_COMMIT,
                    inventory=self._inventory(task.revision),
                    measurements={BENCHMARK: tasks.Measurement(value=self.value(task.revision))},
                )
        return None

    def _inventory(self, revision):
        version = f"{self.world.suite_version:x}"
        entry = {"name": BENCHMARK, "params": [], "param_names": [], "unit": "unit"}
        packages = {"dep": dict(revision.pins).get("dep") or self.world.release}
        return tasks.Inventory(
            listing=[entry | {"type": "track", "version": version}],
            fingerprint=Fingerprint(cpu="simulated", python="3.11", packages=packages, threads={}),
        )
