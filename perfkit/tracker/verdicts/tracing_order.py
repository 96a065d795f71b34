"""The order in which the benchmarks of a comparison are traced."""

from collections import defaultdict

from perfkit.tracker.verdicts.trial import Trial

# Tracing stays with a class until that has had this much more time than another.
_SPELL_SECONDS = 2.0


class TracingOrder:
    """Every class gets an early look, so that a slow one cannot use up the budget.

    Benchmarks that share a set-up follow each other, since a lane then sets up only once.
    """

    def __init__(self, trials: list[Trial]) -> None:
        self.waiting: dict[str, dict[object, list[Trial]]] = {}
        """By family, and then by set-up."""
        for trial in sorted(trials, key=lambda each: not each.benchmark.declaration.exact):
            setups = self.waiting.setdefault(trial.benchmark.family, {})
            setups.setdefault(_setup_of(trial), []).append(trial)
        self._seconds = defaultdict[str, float](float)
        self._running: list[Trial] = []
        self._ended: list[Trial] = []
        """The traces whose lanes have started no other since."""

    def add(self, trial: Trial, seconds: float) -> None:
        """A class that runs edited code is not charged, and so keeps its turn."""
        self._seconds[trial.benchmark.family] += seconds * (trial.exposure != "runs")
        self._running = [each for each in self._running if each is not trial]
        self._ended.append(trial)

    def next_of_setup(self) -> Trial | None:
        for index, ended in enumerate(self._ended):
            if _setup_of(ended) in self.waiting.get(ended.benchmark.family, ()):
                del self._ended[index]
                return self._take(ended.benchmark.family, _setup_of(ended))
        return None

    def next(self) -> Trial | None:
        taken = set(map(_setup_of, self._running))
        busy = {each.benchmark.family for each in self._running}
        latest = self._ended.pop(0).benchmark.family if self._ended else None

        def rank(family: str) -> tuple[bool, float]:
            lead = _SPELL_SECONDS if family == latest else 0.0
            return family in busy, self._seconds[family] - lead

        for family in sorted(self.waiting, key=rank):
            for setup in (each for each in self.waiting[family] if each not in taken):
                return self._take(family, setup)
        return None

    def _take(self, family: str, setup: object) -> Trial:
        setups = self.waiting[family]
        self._running.append(setups[setup].pop(0))
        if not setups[setup]:
            del setups[setup]
        if not setups:
            del self.waiting[family]
        return self._running[-1]


def _setup_of(trial: Trial) -> object:
    return trial.benchmark.setup_key or id(trial)
