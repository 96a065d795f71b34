"""Profiles the two sides of a trial, until the functions that changed are known."""

import logging
import math
import time
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from perfkit.tracker.budget import Deadline
from perfkit.tracker.builds.revision import Unmeasurable
from perfkit.tracker.extension import extension
from perfkit.tracker.measuring.session import Session
from perfkit.tracker.measuring.tasks import Pair, ProfilePair, Profiler, Stacks
from perfkit.tracker.storage.records import FunctionChange, Profile
from perfkit.tracker.verdicts.trial import Trial
from perfkit.tracker.why.attribution import Attribution, Calls
from perfkit.tracker.why.costs import LEAST_PAIRS, Costs
from perfkit.tracker.why.edits import Edits
from perfkit.tracker.why.flame import flame_graph
from perfkit.tracker.why.summary import Summary, summarise

log = logging.getLogger(__name__)

# Beyond this share of its time, or these seconds, a profile goes on only for its least pairs.
_USUAL_SHARE = 0.25
_USUAL_SECONDS = 30.0
# A change of this log ratio shows in a single pair, if there is time for no more.
_PLAIN_CHANGE = math.log(1.5)
_MOST_PAIRS = 40
_COMPLETE = 0.85
# A pair samples for this many seconds ÷ the size of the change, within the bounds.
_EFFORT = 0.05
_SAMPLING_SECONDS = (0.06, 0.5)
# Native profilers take some hundred samples a second, and Python's takes many thousands.
_NATIVE_EFFORT = 5
_CENSUS_SECONDS = 2.0
# A profiler may slow a call this much before the call is taken to hang.
_MOST_SLOWDOWN = 50
_NO_CENSUS = Stacks(frames=[], sides=([], []))
_REMEDY = "give it a larger --budget"


class NoProfile(Exception):
    pass


class Findings(NamedTuple):
    functions: list[FunctionChange]
    profile: Profile
    threads: tuple[int, int] | None = None


class _Attempt(NamedTuple):
    found: Attribution
    summary: Summary
    pairs: list[Stacks]


@dataclass
class Profiling:
    session: Session
    trial: Trial
    measured: Pair
    """The benchmark's values without a profiler."""
    deadline: Deadline

    @cached_property
    def census(self) -> Stacks:
        """What one call does on each side. A profile can do without, as one of memory does."""
        if self.trial.benchmark.is_timed:
            try:
                return self._pair("census", _CENSUS_SECONDS)
            except Unmeasurable as error:
                log.warning("calls and kernels were not counted %s", error.where_and_why)
        return _NO_CENSUS

    def findings(self) -> Findings:
        """Profile Python first, and native code where the cause may lie out of Python's sight."""
        is_timed = self.trial.benchmark.is_timed
        if is_timed and self._fewest_pairs * sum(self.measured[:2]) > self.deadline.remaining:
            raise NoProfile(f"the benchmark is too slow for the time allowed; {_REMEDY}")
        if self.census is not _NO_CENSUS and not self.census.frames:
            return self._report(self._attempt("native"))
        first = self._attempt("python")
        if not (is_timed and self.trial.has_moved and self._may_be_native(first)):
            return self._report(first)
        log.info("profiling native code")
        try:
            if self.deadline.passed:
                raise NoProfile(f"it ran out of time; {_REMEDY}")
            native = self._attempt("native")
        except (Unmeasurable, NoProfile) as error:
            return self._report(first, f" No native frames: {str(error).rstrip('.')}.")
        is_better = native.summary.is_tied or not first.summary.is_tied
        return self._report(native if native.summary.lead and is_better else first)

    @property
    def _size(self) -> float:
        return abs(math.log(self.measured.after / self.measured.before))

    @property
    def _fewest_pairs(self) -> int:
        is_plain = self.trial.has_moved and self._size >= _PLAIN_CHANGE
        return 1 if is_plain or not self.trial.benchmark.is_timed else LEAST_PAIRS

    def _may_be_native(self, first: _Attempt) -> bool:
        lead = first.summary.lead
        if first.found.edits.sources.changed_native:
            return True
        if first.summary.is_tied:
            return False
        has_packages = bool(self.session.package_changes(self.trial.before, self.trial.after))
        return has_packages or bool(lead and not lead.file)

    def _attempt(self, profiler: Profiler) -> _Attempt:
        trial, deadline, measured = self.trial, self.deadline, self.measured
        is_timed = trial.benchmark.is_timed
        usual = Deadline.after(min(_USUAL_SHARE * deadline.remaining, _USUAL_SECONDS))
        shortest, longest = _SAMPLING_SECONDS
        seconds = min(max(_EFFORT / max(self._size, 1e-9), shortest), longest)
        seconds *= _NATIVE_EFFORT if profiler == "native" else 1
        least, pairs = self._fewest_pairs, list[Stacks]()
        while True:
            started = time.monotonic()
            pairs.append(self._pair(profiler, seconds))
            taken = time.monotonic() - started
            if is_timed and not all(pairs[-1].sides):
                raise NoProfile("its timed part was too short to be sampled")
            if len(pairs) < least:
                # The first pair may have had to build.
                if deadline.passed or (
                    len(pairs) > 1 and taken * (least - len(pairs)) > deadline.remaining
                ):
                    raise NoProfile(f"it ran out of time; {_REMEDY}")
                continue
            if is_timed and len(pairs) < LEAST_PAIRS and taken < deadline.remaining:
                continue
            edits = self._edits if is_timed else self._edits_by(pairs[0])
            costs = Costs.of(pairs, edits, is_exact=not is_timed)
            costs = costs.with_totals(*measured[:2]) if pairs[0].are_shares else costs
            found = Attribution(costs, edits, measured, self._calls)
            is_known = costs.is_exact or (trial.has_moved and found.completeness >= _COMPLETE)
            if is_known or len(pairs) >= _MOST_PAIRS or usual.remaining < taken:
                summary = summarise(found, has_moved=trial.has_moved, loaded=self.census.loaded)
                return _Attempt(found, summary, pairs)

    def _pair(self, profiler: Profiler, seconds: float) -> Stacks:
        """A step of a profile may outlast the budget, but not what this benchmark should need."""
        trial, probe = self.trial, extension().probe
        call = max(self.measured[:2]) if trial.benchmark.is_timed else 0.0
        fitting = 2 * trial.seconds / max(len(trial.pairs), 1) + _MOST_SLOWDOWN * call + seconds
        task = ProfilePair(
            before=trial.before,
            after=trial.after,
            benchmark=trial.benchmark.name,
            profiler=profiler,
            probe=probe.read_text("utf-8") if probe and profiler == "census" else None,
            call_seconds=min(self.measured[:2]),
            seconds=seconds,
            timeout=math.ceil(max(min(self.deadline.remaining, trial.benchmark.timeout), fitting)),
        )
        return self.session.executor.submit(task).result()

    @cached_property
    def _edits(self) -> Edits:
        return self._edits_by(self.census)

    def _edits_by(self, pair: Stacks) -> Edits:
        commits = self.trial.before.commit, self.trial.after.commit
        return Edits(self.session.repository, *commits, pair.sources)

    @cached_property
    def _calls(self) -> Calls:
        counts: dict[tuple[str, str], list[float]] = {}
        for side, counted in enumerate(self.census.sides):
            for (index,), count in counted:
                frame = self._edits.placed(self.census.frames[index], side)
                counts.setdefault(frame[:2], [0, 0])[side] += count
        return {key: (before, after) for key, (before, after) in counts.items()}

    def _report(self, attempt: _Attempt, remark: str = "") -> Findings:
        found, benchmark = attempt.found, self.trial.benchmark
        profile = Profile(
            summary=attempt.summary.sentence + remark,
            unit=benchmark.unit,
            pairs=len(attempt.pairs),
            explained=found.explained if self.trial.has_moved else None,
            hunk=list(attempt.summary.hunk),
            flame=flame_graph(found, benchmark.name),
        )
        return Findings(found.functions(), profile, _threads(attempt.pairs))


def _threads(pairs: list[Stacks]) -> tuple[int, int] | None:
    """Give the usual numbers of busy threads, if every process of one side had more."""
    before, after = (sorted(each.threads[side] for each in pairs) for side in (0, 1))
    are_apart = before[-1] < after[0] or after[-1] < before[0]
    middle = len(pairs) // 2
    return (before[middle], after[middle]) if are_apart and before[0] and after[0] else None
