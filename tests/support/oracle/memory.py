"""Runs a world through the night's loop with neither git nor result files, many times as fast."""

import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np

from perfkit.tracker.alerts.review import record, review
from perfkit.tracker.alerts.triage import decide
from perfkit.tracker.bisection.journal import Journal
from perfkit.tracker.budget import Deadline
from perfkit.tracker.builds.revision import Revision
from perfkit.tracker.git import Commit
from perfkit.tracker.history.line import Line
from perfkit.tracker.history.series import Event, History, Series
from perfkit.tracker.history.timeline import Timeline
from perfkit.tracker.measuring.session import Session
from perfkit.tracker.night.investigation import Investigator, work_through
from perfkit.tracker.night.needs import Need, Scope, Why, needs
from perfkit.tracker.night.upgrades import UpgradeCheck
from perfkit.tracker.selection import Selection
from perfkit.tracker.storage.records import PackageChange, SeriesKey
from perfkit.tracker.storage.store import Store
from perfkit.tracker.suite_options import open_project
from tests.support.oracle.machine import (
    BENCHMARK,
    ENVIRONMENT,
    MACHINE,
    SECONDS_A_COMMIT,
    SimulatedMachine,
)
from tests.support.oracle.world import World

KEY = SeriesKey(BENCHMARK, MACHINE, ENVIRONMENT)


@dataclass
class MemoryRepository:
    world: World

    def find(self, commit):
        return commit if commit in self.world.commits else None

    def parents(self, commit):
        return self.world.commits[commit].parents

    def is_ancestor(self, older, newer):
        return older in self.world.ancestors(newer)

    def first_parents(self, tip, after):
        held, line = set(self.world.ancestors(after)), []
        while tip and tip not in held:
            line.append(tip)
            tip = next(iter(self.parents(tip)), None)
        return line[::-1]

    def commits(self, names):
        return {name: Commit(name) for name in names}

    def changed_files(self, commit, since=None):
        return [*filter(None, [self.world.commits[commit].edit])]


class MemoryTimeline(Timeline):
    def later_edits(self, commit):
        world = self.repository.world
        edit, files = world.commits[commit].edit, world.commits[commit].files
        line = world.ancestors(world.main)
        later = [world.commits[at] for at in line if edit and world.commits[at].edit == edit]
        return {
            each.name: edit not in each.files
            and world.commits[each.parents[0]].files.get(edit) == files.get(edit)
            for each in later[::-1]
            if each.name != commit and commit in world.ancestors(each.name)
        }


class MemoryTracker:
    def __init__(self, world, seed, folder):
        self._world, self._folder, self.machine = world, folder, SimulatedMachine(world, seed)
        (folder / "asv.conf.json").write_text('{"version": 1, "project": "subject", "repo": "."}')
        self._project = open_project(folder / "asv.conf.json", {})
        self.store = Store(folder / "store.sqlite", write=True)
        self.store._run("PRAGMA synchronous = OFF")
        self._points, self._review = {}, None
        """Each measured commit's value, with the suite's version and the package's release."""

    def night(self, seconds=5000, tags=False):
        if tags:
            return self._review.alerts  # A release aside is a matter for the real night.
        world, trunk, self._history = self._world, self._world.trunk(), None
        start = next((at for at in trunk[::-1] if at in self._points), trunk[0])
        repository = MemoryRepository(world)
        session = Session(self._project, repository, self.machine, self.machine.matrix, MACHINE)
        investigator = Investigator(session, self.store, self._review_now)

        def due():
            waiting = [Need(Why.COMMITS)] * any(at not in self._points for at in trunk)
            keys = [KEY] if self._points else []
            return [
                *waiting,
                Need(Why.LOCK),
                *needs(self._review_now(), keys, Scope(trunk[-1], start)),
            ]

        def meet(batch, deadline):
            if batch[0].why == Why.COMMITS:
                return self._measure(
                    [at for at in (trunk[-1], *trunk) if at not in self._points], deadline
                )
            if batch[0].why != Why.LOCK:
                return investigator.meet(batch, deadline)
            check = UpgradeCheck(session, self.store, self._review_now(), Selection())
            check.check_lock(Revision(trunk[-1], ENVIRONMENT), deadline)
            return [] if deadline.passed else batch

        left = work_through(due, meet, Deadline.after(seconds))
        investigator.postpone([need for need in left if need.why == Why.ANCHOR])
        record(self.store, self._review_now())
        return self._review.alerts

    def accept(self, alert):
        decide(self.store, self._review, "accept", [alert], by="Ada")

    def journal(self, session, good, bad):
        return Journal(
            self.machine,
            self._folder / f"{good.commit}-{bad.commit}-{self._world.suite_version}.json",
        )

    def _measure(self, commits, deadline):
        for index, commit in enumerate(dict.fromkeys(commits)):
            is_first = not index and commit == self._world.main
            if is_first or deadline.remaining > SECONDS_A_COMMIT:
                self.machine.seconds += SECONDS_A_COMMIT
                value = self.machine.value(Revision(commit))
                self._points[commit] = value, self._world.suite_version, self._world.release
                self._history = None
        return []

    def _review_now(self):
        self._history = self._history or self._read()
        self._review = review(self._history, self.store, previous=self._review)
        return self._review

    def _read(self):
        world = self._world
        graph = {name: each.parents for name, each in world.commits.items()}
        measured = [at for at in Line(graph, [world.main]).order if at in self._points]
        points, events = [self._points[at] for at in measured], []
        for at, (old, new) in enumerate(pairwise(points), 1):
            if old[1] != new[1]:
                events.append(Event(at, "benchmark", "the benchmark's code changed"))
            if old[2] != new[2]:
                change = PackageChange(name="dep", before=old[2], after=new[2])
                events.append(Event(at, "dependency", "dep", (change,)))
        series = Series(
            KEY,
            np.arange(len(points), dtype=np.int32),
            np.array([value for value, *_ in points]),
            events=tuple(events),
            latest_machine=MACHINE,
            latest_environment=ENVIRONMENT,
        )
        commits, repository = [*map(Commit, measured)], SimpleNamespace(world=world)
        timeline = MemoryTimeline(commits, repository, graph, tips={"": world.main})
        return History(timeline, [series] if points else [])


@contextmanager
def memory_tracker(world, seed):
    with tempfile.TemporaryDirectory() as folder:
        tracker = MemoryTracker(world, seed, Path(folder))
        with (
            tracker.store,
            patch("perfkit.tracker.night.investigation.open_journal", tracker.journal),
        ):
            yield tracker
