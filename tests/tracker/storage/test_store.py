import sqlite3
from contextlib import closing

import pytest

from perfkit import PerfkitError
from perfkit.tracker.storage.store import Store
from perfkit.tracker.storage.tables import BACKLOGS, DECISIONS, NIGHTS, Backlog, Decision, Night


def test_reading_creates_nothing(tmp_path):
    with Store(tmp_path / "new/store.sqlite") as store:
        assert store.all(BACKLOGS) == []
    assert list(tmp_path.iterdir()) == []


def test_a_failed_transaction_leaves_no_trace(tmp_path):
    with Store(tmp_path / "store.sqlite", write=True) as store:
        store.put(BACKLOGS, Backlog(name="kept'; --", commits=["a"]))
        with pytest.raises(ZeroDivisionError), store.transaction():
            store.put(BACKLOGS, Backlog(name="lost", commits=[]))
            raise ZeroDivisionError
        assert store.all(BACKLOGS) == [Backlog(name="kept'; --", commits=["a"])]


def test_a_newer_or_damaged_store_is_refused_and_left_alone(tmp_path):
    sqlite3.connect(tmp_path / "newer").execute("PRAGMA user_version = 99").connection.close()
    (tmp_path / "damaged").write_text("not a database" * 100)
    for name, remedy in [("newer", "upgrade perfkit"), ("damaged", "restore it")]:
        before = (tmp_path / name).read_bytes()
        with pytest.raises(PerfkitError, match=remedy):
            Store(tmp_path / name, write=True)
        assert (tmp_path / name).read_bytes() == before


@pytest.mark.parametrize("kept", [0, 100, 4096, -4096, -10])
@pytest.mark.parametrize("write", [False, True])
def test_a_store_that_was_cut_short_is_named_as_damaged(tmp_path, kept, write):
    path = tmp_path / "store.sqlite"
    with Store(path, write=True) as store:
        store.put(BACKLOGS, Backlog(name="a", commits=[]))
    path.write_bytes(cut := path.read_bytes()[:kept])
    with pytest.raises(PerfkitError, match="restore it"):
        Store(path, write=write)
    assert path.read_bytes() == cut


def test_the_log_cannot_be_rewritten(tmp_path):
    series = {"benchmark": "b", "machine": "m", "environment": "e"}
    with Store(tmp_path / "store.sqlite", write=True) as store:
        store.put(DECISIONS, Decision(**series, action="mute", by="ada", at=1))
        with pytest.raises(PerfkitError, match="append-only"):
            store.delete(DECISIONS, store.all(DECISIONS)[0])


@pytest.mark.parametrize("write", [False, True])
def test_a_column_that_a_later_release_adds_takes_its_default(tmp_path, write):
    path, night = tmp_path / "store.sqlite", Night(machine="m", started_at=1)
    with Store(path, write=True) as store:
        store.put(NIGHTS, night)
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("ALTER TABLE nights DROP COLUMN postponed")
    with Store(path, write=write) as store:
        assert store.all(NIGHTS) == [night]
