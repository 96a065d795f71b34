"""What version 1 of the tracker stored. Never edit a sample; a new version adds its own."""

import itertools
import json
import multiprocessing
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import perfkit
from perfkit.lab.tracking.description import Description
from perfkit.tracker.bisection.journal import Journal
from perfkit.tracker.builds.revision import Revision
from perfkit.tracker.measuring.tasks import MeasurePair
from perfkit.tracker.project import load_project
from perfkit.tracker.report.directory import replace_report
from perfkit.tracker.storage import tables
from perfkit.tracker.storage.store import Store, store_path

SAMPLES = Path(__file__).parent
PARENT = "47d121132494b91d7196da57b8a0a28042703f61"
CULPRIT = "c33d5ef5c278215830f454a46f7cfa6ba4d76197"


@pytest.fixture
def project(tmp_path):
    root = shutil.copytree(SAMPLES / "project-v1", tmp_path / "project")
    store = store_path(root / "results")
    store.parent.mkdir()
    with closing(sqlite3.connect(store)) as connection:
        connection.executescript((root / "store.sql").read_text())
    return load_project(root / "asv.conf.json")


def holds(read, stored):
    """Whether all that was stored has been read. What was read may have gained fields."""
    if isinstance(stored, dict):
        return isinstance(read, dict) and all(
            key in read and holds(read[key], value) for key, value in stored.items()
        )
    if isinstance(stored, list):
        return len(read) == len(stored) and all(map(holds, read, stored))
    return read == stored


def contents(path, **options):
    with Store(path, **options) as store:
        return {each.name: store.all(each) for each in tables.TABLES}


def test_every_record_of_the_store_is_read_whole(project):
    path = store_path(project.results_dir)
    with closing(sqlite3.connect(path)) as connection:
        rows = connection.execute("SELECT kind, body FROM records").fetchall()
    read = [
        json.loads(each.model_dump_json()) | {"series": list(getattr(each, "series", ()))}
        for records in contents(path, write=True).values()
        for each in records
    ]
    for kind, body in rows:
        old = json.loads(body)
        parts = old.get("decisions") or [old]
        if kind == "investigation":
            parts = [{**old, name: None} for name in ("comparison", "bisection")]
        for part in [{"bisection": old}] if kind == "bisection" else parts:
            assert any(holds(new, part) for new in read), (kind, part)


def test_reading_an_old_store_changes_nothing(project):
    path = store_path(project.results_dir)
    before = path.read_bytes()
    path.parent.chmod(0o555)
    perfkit.alerts(config=project.config_path)
    perfkit.report(config=project.config_path)
    path.parent.chmod(0o755)
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], before)


def test_a_migration_that_is_killed_at_any_statement_loses_nothing(project):
    path = store_path(project.results_dir)
    original, expected = path.read_bytes(), contents(path)

    def migrate(statements):
        # A tiny cache makes SQLite write into the file long before it commits.
        def connect(*args, **options):
            connection = real_connect(*args, **options)
            connection.execute("PRAGMA cache_size = 1")
            connection.set_trace_callback(lambda _: next(left, None) is None and os._exit(9))
            return connection

        left, real_connect, sqlite3.connect = iter(range(statements)), sqlite3.connect, connect
        Store(path, write=True)

    for statements in itertools.count():
        path.write_bytes(original)
        child = multiprocessing.get_context("fork").Process(target=migrate, args=[statements])
        child.start()
        child.join()
        assert contents(path) == contents(path, write=True) == expected
        assert not path.with_name("store-v1.sqlite").exists()
        if child.exitcode != 9:
            break
    assert (child.exitcode, statements > 40) == (0, True)


def test_alerts_keep_their_ids_and_triage(project):
    found = perfkit.alerts(config=project.config_path)
    assert {a.id: (a.status, a.culprit, a.muted) for a in found.alerts} == {
        "be64a2b252": ("accepted", CULPRIT, False),
        "6108c9f6d1": ("confirmed", CULPRIT, True),
    }


def test_the_report_still_says_why(project):
    index = perfkit.report(config=project.config_path).index
    page = (index.parent / "incidents/97e75e84c5.html").read_text()
    assert all(text in page for text in ("Count thrice", "head.scale", "Worth it"))


def test_the_settings_are_read_whole(project):
    assert holds(project.settings.model_dump(mode="json"), project.raw_config["perfkit"])


def test_a_description_is_read_whole():
    stored = json.loads((SAMPLES / "description-v1.json").read_text())
    assert holds(Description.model_validate(stored).model_dump(), stored)


def test_a_journal_is_replayed_without_measuring():
    ends = {"before": Revision(PARENT), "after": Revision(CULPRIT)}
    task = MeasurePair(**ends, benchmark="suite.track_count")
    journal = Journal(None, SAMPLES / "journal-v1.json")
    assert journal.submit(task).result()[:2] == (1, 3)


def test_a_report_s_manifest_says_which_files_may_go(tmp_path):
    (tmp_path / ".perfkit-report").mkdir()
    shutil.copy(SAMPLES / "report-manifest-v1.json", tmp_path / ".perfkit-report/manifest.json")
    for name in ("runs.html", "mine.html"):
        (tmp_path / name).touch()
    replace_report(tmp_path, [("index.html", b"")])
    assert sorted(path.name for path in tmp_path.glob("*.html")) == ["index.html", "mine.html"]
