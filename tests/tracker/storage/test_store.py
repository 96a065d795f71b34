import sqlite3

import pytest

from perfkit import PerfkitError
from perfkit.tracker.storage.records import Backlog
from perfkit.tracker.storage.store import Store
from perfkit.tracker.storage.tables import BACKLOGS


def test_reading_creates_nothing(tmp_path):
    with Store(tmp_path / "new/store.sqlite") as store:
        assert store.all(BACKLOGS) == {}
    assert list(tmp_path.iterdir()) == []


def test_a_failed_transaction_leaves_no_trace(tmp_path):
    with Store(tmp_path / "store.sqlite", create=True) as store:
        store.put(BACKLOGS, "kept'; --", Backlog(commits=["a"]))
        with pytest.raises(ZeroDivisionError), store.transaction():
            store.put(BACKLOGS, "lost", Backlog(commits=[]))
            raise ZeroDivisionError
        assert store.all(BACKLOGS) == {"kept'; --": Backlog(commits=["a"])}


def test_a_newer_or_damaged_store_is_refused_and_left_alone(tmp_path):
    sqlite3.connect(tmp_path / "newer").execute("PRAGMA user_version = 99").connection.close()
    (tmp_path / "damaged").write_text("not a database" * 100)
    for name, remedy in [("newer", "upgrade perfkit"), ("damaged", "restore it")]:
        before = (tmp_path / name).read_bytes()
        with pytest.raises(PerfkitError, match=remedy):
            Store(tmp_path / name, create=True)
        assert (tmp_path / name).read_bytes() == before
