"""A store of version 2, with what perfkit said of it then. Never edit a sample."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import perfkit
from perfkit.tracker.git import git
from perfkit.tracker.storage.store import store_path

SAMPLE = Path(__file__).parent / "project-v2"


def test_every_id_culprit_decision_and_link_holds(tmp_path):
    root = shutil.copytree(SAMPLE, tmp_path / "project")
    git(root, "init", "-q", "-b", "main")
    git(root, "fast-import", "--quiet", stdin=(root / "history.fi").read_text())
    store, config = store_path(root / "results"), root / "asv.conf.json"
    store.parent.mkdir()
    with closing(sqlite3.connect(store)) as connection:
        connection.executescript((root / "store.sql").read_text())
    said = json.loads((root / "said.json").read_text())

    now = {each.id: each for each in perfkit.alerts(config=config).alerts}
    assert all(now[each["id"]].culprit == each["culprit"] for each in said["alerts"])
    changed = [
        (each["status"], now[each["id"]].status, round(now[each["id"]].remaining, 2))
        for each in said["alerts"]
        if each["kind"] == "regression" and now[each["id"]].status != each["status"]
    ]
    # This 15% was never undone. It was called fixed when another commit was.
    assert changed == [("fixed", "accepted", 1.15)]
    pages = perfkit.report(config=config).index.parent / "incidents"
    assert all((pages / f"{each}.html").exists() for each in said["incidents"])
