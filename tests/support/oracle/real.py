"""Runs a world through the whole night, on git and asv's files. Only the machine is made up."""

import tempfile
from contextlib import contextmanager, nullcontext
from pathlib import Path
from unittest.mock import patch

import perfkit
from perfkit.tracker.builds.builder import BuildOptions
from perfkit.tracker.git import git
from perfkit.tracker.history.source import Source
from perfkit.tracker.measuring.session import open_session
from perfkit.tracker.night.run import NightPlan, run_night
from perfkit.tracker.storage.store import Store
from perfkit.tracker.suite_options import open_project
from tests.support.oracle.machine import MACHINE, SimulatedMachine
from tests.support.projects import Project


class RealTracker:
    def __init__(self, world, seed, folder):
        self._world, self._project = world, Project(folder, env_dir=".asv/env")
        self._hashes, self._names = {}, {}
        self.machine = SimulatedMachine(world, seed, self._names.__getitem__)

    def night(self, seconds=5000, **plan):
        self._push()
        plan = NightPlan(MACHINE, seconds=seconds, **plan)
        self.result = run_night(self.source.project, plan, self._session)
        return self.result.alerts

    def press_bisect(self, target):
        # The release that the figures are compared with has no such module.
        from perfkit.tracker.night.job import investigate

        with self._session() as session, Store(self.source.store_path, write=True) as store:
            return investigate(session, store, target, 600)

    def alerts(self):
        return perfkit.alerts(config=self._project.config)

    @property
    def source(self):
        return Source.of(open_project(self._project.config, {}))

    def _session(self):
        machine = nullcontext(self.machine)
        return open_session(self.source.project, BuildOptions(), lambda *_: machine, MACHINE)

    def accept(self, alert):
        perfkit.triage("accept", alert.id, config=self._project.config)

    def _push(self):
        """Write the world's new commits. A branch keeps whatever main has lost."""
        world, path = self._world, self._project.path
        for name, commit in world.commits.items():
            if name not in self._hashes:
                reverts = (
                    f"This reverts commit {self._hashes[commit.reverts]}." if commit.reverts else ""
                )
                stream = [
                    f"commit refs/heads/all/{name}",
                    f"committer Ada <a@example.org> {1_700_000_000 + len(self._hashes)} +0000",
                    f"data <<.\n{name}\n\n{reverts}\n.",
                    *(
                        f"{word} {self._hashes[at]}"
                        for word, at in zip(("from", "merge"), commit.parents, strict=False)
                    ),
                    "deleteall",
                    *(
                        f"M 644 inline {at}\ndata <<.\n{size!r}\n."
                        for at, size in commit.files.items()
                    ),
                ]
                git(path, "fast-import", "--quiet", stdin="\n".join(stream) + "\n")
                self._hashes[name] = git(path, "rev-parse", f"all/{name}").strip()
                self._names[self._hashes[name]] = name
        refs = {"heads/main": world.main} | {f"tags/{tag}": at for tag, at in world.tags.items()}
        updates = "".join(f"update refs/{ref} {self._hashes[at]}\n" for ref, at in refs.items())
        git(path, "update-ref", "--stdin", stdin=updates)


@contextmanager
def real_tracker(world, seed):
    # Drawing nine reports would take most of the time, and the oracle reads none of them.
    with tempfile.TemporaryDirectory() as folder, patch("perfkit.tracker.publish.write_report"):
        yield RealTracker(world, seed, Path(folder))
