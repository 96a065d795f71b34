"""What version 1 of the tracker stored. Never edit a sample; a new version adds its own."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import perfkit
from perfkit.lab.tracking.description import Description
from perfkit.tracker.alerts.records import ALERT_LOGS, DELIVERIES, SERIES_LOGS, SIGHTINGS
from perfkit.tracker.bisection.journal import Journal
from perfkit.tracker.project import load_project
from perfkit.tracker.report.directory import replace_report
from perfkit.tracker.storage.store import Store, store_path
from perfkit.tracker.storage.tables import BACKLOGS, BISECTIONS, INVESTIGATIONS, NIGHTS, RUNS
from perfkit.web.jobs.queue import JOBS

SAMPLES = Path(__file__).parent
TABLES = [RUNS, BACKLOGS, NIGHTS, INVESTIGATIONS, BISECTIONS]
TABLES += [SIGHTINGS, ALERT_LOGS, SERIES_LOGS, DELIVERIES, JOBS]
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
        return all(key in read and holds(read[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(read) == len(stored) and all(map(holds, read, stored))
    return read == stored


def test_every_record_of_the_store_is_read_whole(project):
    path = store_path(project.results_dir)
    with closing(sqlite3.connect(path)) as connection:
        rows = connection.execute("SELECT kind, key, body FROM records").fetchall()
    tables = {table.name: table for table in TABLES}
    assert {kind for kind, _, _ in rows} == tables.keys()
    with Store(path) as store:
        for kind, key, body in rows:
            read = json.loads(store.get(tables[kind], key).model_dump_json())
            assert holds(read, json.loads(body)), (kind, key)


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
    journal = Journal(None, SAMPLES / "journal-v1.json")
    assert journal.pair(PARENT, CULPRIT, "suite.track_count") == (1, 3)


def test_a_report_s_manifest_says_which_files_may_go(tmp_path):
    (tmp_path / ".perfkit-report").mkdir()
    shutil.copy(SAMPLES / "report-manifest-v1.json", tmp_path / ".perfkit-report/manifest.json")
    for name in ("runs.html", "mine.html"):
        (tmp_path / name).touch()
    replace_report(tmp_path, [("index.html", b"")])
    assert sorted(path.name for path in tmp_path.glob("*.html")) == ["index.html", "mine.html"]
