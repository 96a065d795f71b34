import json
import math

import pytest

from perfkit.errors import PerfkitError
from perfkit.tracker.data_branch import contents
from perfkit.tracker.data_branch.remote import RemoteBranch
from perfkit.tracker.data_branch.sync import DataBranch, NoHistory
from perfkit.tracker.project import load_project
from perfkit.tracker.storage import tables
from perfkit.tracker.storage.records import Comparison
from perfkit.tracker.storage.store import Store, store_path
from tests.support.projects import Project, counting

SERIES = {"benchmark": "b", "machine": "m", "environment": "e"}


class Clone:
    def __init__(self, source, path):
        source.git("clone", "-q", source.path, path)
        self.project, self.branch = load_project(path / "asv.conf.json"), DataBranch("perf", path)
        self.result = self.project.results_dir / "m/c-e.json"

    def store(self):
        return Store(store_path(self.project.results_dir), write=True)

    def put(self, table, **fields):
        with self.store() as store:
            return store.put(table, table.record(**fields))

    def all(self, table):
        with self.store() as store:
            return store.all(table)

    def decide(self, action, at):
        self.put(tables.DECISIONS, **SERIES, action=action, by="ada", at=at)

    def measure(self, **rows):
        self.result.parent.mkdir(parents=True, exist_ok=True)
        self.result.write_text(
            json.dumps({"result_columns": ["result", "params"], "results": rows})
        )

    def push(self):
        self.branch.push(self.project, "Add", may_start=True)


@pytest.fixture
def origin(tmp_path):
    project = Project(tmp_path / "origin")
    project.commit(counting(1))
    return project


@pytest.fixture
def clones(origin, tmp_path):
    return [Clone(origin, tmp_path / name) for name in "abc"]


def test_the_loser_of_a_race_keeps_both_sides_records(clones, monkeypatch):
    first, second, reader = clones
    monkeypatch.setattr(contents, "PART_BYTES", 40_000)
    alert = SERIES | {"id": "x", "good": "g", "bad": "h", "kind": "regression", "shape": "step"}
    for name, clone in [("one", first), ("two", second)]:
        found = Comparison.without_pairs("b", name)
        fields = {"good": "g", "bad": name, "source": "nightly", "comparison": found}
        clone.put(tables.LINKS, alert=name, evidence=clone.put(tables.EVIDENCE, **SERIES, **fields))
        clone.put(tables.ALERTS, **alert, before=1, after=2, incident=name, raised=name == "one")
        clone.put(tables.BACKLOGS, name="m", commits=[name])
    first.measure(own=[[1], []], shared=[[2, math.nan], [["p", "q"]]])
    second.measure(other=[[3], []], shared=[[math.nan, 4], [["p", "q"]]])

    def after_the_first(branch, commit):
        monkeypatch.setattr(RemoteBranch, "push", push)
        first.push()
        push(branch, commit)

    push = RemoteBranch.push
    monkeypatch.setattr(RemoteBranch, "push", after_the_first)
    second.push()

    reader.branch.pull(reader.project)
    about = {each.id: each.bad for each in reader.all(tables.EVIDENCE)}
    links = {each.alert: about[each.evidence] for each in reader.all(tables.LINKS)}
    assert (len(about), links) == (2, {"one": "one", "two": "two"})
    (stored,) = reader.all(tables.ALERTS)
    assert (stored.raised, sorted(stored.incidents)) == (True, ["one", "two"])
    assert sorted(reader.all(tables.BACKLOGS)[0].commits) == ["one", "two"]
    rows = json.loads(reader.result.read_text())["results"]
    assert {name: row[0] for name, row in rows.items()} == {
        "own": [1],
        "other": [3],
        "shared": [2, 4],
    }


def test_every_clone_agrees_on_the_last_decision_even_with_a_slow_clock(clones):
    first, second, _ = clones
    first.decide("mute", at=20)
    second.decide("unmute", at=10)
    first.push()
    second.push()
    second.decide("unmute", at=5)
    second.push()
    first.push()
    for clone in (first, second):
        assert [each.at for each in clone.all(tables.DECISIONS)] == [10, 20, 5]


def test_a_stale_clone_undoes_nothing_and_an_emptied_one_deletes_nothing(origin, clones):
    first, stale, _ = clones
    first.put(tables.BACKLOGS, name="m", commits=["c"])
    first.measure(own=[[1], []])
    first.push()
    stale.push()
    first.put(tables.BACKLOGS, name="m", commits=[])
    first.measure(own=[[2], []])
    first.push()
    tip = origin.git("rev-parse", "perf")
    stale.push()
    assert stale.all(tables.BACKLOGS)[0].commits == []
    stale.result.unlink()
    store_path(stale.project.results_dir).unlink()
    stale.push()
    assert origin.git("rev-parse", "perf") == tip
    assert stale.result.read_text() == first.result.read_text()


def test_it_neither_starts_afresh_nor_writes_to_a_branch_of_code(origin, clones):
    clone, before = clones[0], origin.git("show-ref")
    with pytest.raises(NoHistory, match="--new-data-branch"):
        clone.branch.push(clone.project, "Add")
    with pytest.raises(PerfkitError, match="main is no data branch"):
        DataBranch("main", clone.project.root).push(clone.project, "Add", may_start=True)
    moved = origin.path.rename(origin.path.with_name("moved"))
    with pytest.raises(PerfkitError, match="cannot fetch"):
        clone.push()
    moved.rename(origin.path)
    assert origin.git("show-ref") == before


def test_a_refused_push_says_so_and_the_next_makes_up_for_it(origin, clones):
    first, reader, _ = clones
    (hook := origin.path / ".git/hooks/pre-receive").write_text(
        "#!/bin/sh\necho Read only.\nexit 1"
    )
    hook.chmod(0o755)
    first.decide("mute", at=1)
    with pytest.raises(PerfkitError, match=r"cannot push .* Read only"):
        first.push()
    hook.unlink()
    first.push()
    reader.branch.pull(reader.project)
    assert len(reader.all(tables.DECISIONS)) == 1
    assert not origin.git("-C", first.project.root, "status", "--porcelain")
