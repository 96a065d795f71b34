"""A night loses a worker in mid-job, and then its server."""

import json
import subprocess
import sys

import psutil
import pytest

import perfkit
from perfkit.tracker.storage.store import Store, store_path
from perfkit.tracker.storage.tables import RUNS
from tests.support.fleet import RedisServer, workers
from tests.support.projects import HELD_SUITE, Project, counting
from tests.support.server import eventually


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.slow
def test_each_commit_still_has_exactly_one_result(tmp_path):
    project = Project(tmp_path / "project", HELD_SUITE.format(folder=str(tmp_path)))
    expected = {project.commit(counting(value)): value for value in (3, 2, 1)}
    (tmp_path / "hold").touch()
    with RedisServer(tmp_path) as server, workers(server, tmp_path / "workers") as (victim, other):
        command = [sys.executable, "-m", "perfkit", "nightly", "--no-build", "--json"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        night = subprocess.Popen([*command, "--queue", server.url], cwd=project.path, **pipes)
        try:
            eventually(lambda: len(list(tmp_path.glob("waiting-*"))) == 2)
            orphans = psutil.Process(victim.process.pid).children(recursive=True)
            victim.process.kill()
            server.kill()
            eventually(lambda: all(map(has_ended, orphans)))
            # The survivor finishes while there is no server to take its reply.
            (tmp_path / "hold").unlink()
            eventually(lambda: "lost the queue" in other.log.read_text())
            server.start()
            output, told = night.communicate(timeout=120)
        finally:
            night.kill()

    assert night.returncode == 0, told
    assert "lost the queue" in told
    assert "sesame" not in told + other.log.read_text()
    assert json.loads(output)["measured"] == list(expected)
    with Store(store_path(project.results)) as store:
        assert sorted(run.commit for run in store.all(RUNS)) == sorted(expected)
    history = perfkit.history(config=project.config)
    assert list(zip(history["commit"], history["value"], strict=True)) == list(expected.items())
