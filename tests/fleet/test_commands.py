"""Real commands, through a real Redis server and two real workers."""

import random
import re
import shutil

import psutil
import pytest

import perfkit
from perfkit.cpu import this_cpu
from perfkit.tracker.project import load_project
from tests.support.commands import perfkit as command
from tests.support.fleet import RedisServer, workers
from tests.support.projects import COUNTER_SUITE, TIME_SUITE, Project, counting
from tests.support.results import Results
from tests.support.server import eventually, serving

NOSY_SUITE = f"""{COUNTER_SUITE}
    import os
    assert "PERFKIT_QUEUE" not in os.environ
"""
# Each commit between the ends waits until another of them has been reached.
MEETING_SUITE = """
    import pathlib, time
    import subject

    def track_count():
        folder = pathlib.Path({folder!r})
        if subject.INDEX not in (0, 6):
            (folder / f"probe-{{subject.INDEX}}").touch()
            while len(list(folder.glob("probe-*"))) < 2:
                time.sleep(0.05)
        return 1 if subject.INDEX < 5 else 2

    track_count.perfkit = {{"exact": True}}
    track_count.timeout = 30

    def describe_benchmark(name, *params):
        precision = "fp32" if subject.INDEX < 5 else "bf16"
        return {{"version": 1, "nodes": [{{"name": "n", "op": "add", "precision": precision}}]}}
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as started:
        yield started


@pytest.fixture(scope="module")
def two_workers(server, tmp_path_factory):
    with workers(server, tmp_path_factory.mktemp("fleet") / "workers") as started:
        yield started
    assert [each.process.returncode for each in started] == [0, 0]
    assert not server.client.keys("perfkit:worker:*")


def values(config):
    return perfkit.history(config=config).set_index("commit")["value"].to_dict()


@pytest.mark.slow
def test_a_nightly_gives_the_alerts_that_it_gives_in_process(server, two_workers, tmp_path):
    project = Project(tmp_path / "fleet", NOSY_SUITE)
    commits = [project.commit(counting(value)) for value in (5, "(", 5, 9)]
    alone = shutil.copytree(project.path, tmp_path / "alone") / "asv.conf.json"
    expected = perfkit.nightly("main", config=alone, no_build=True)

    queue = {"PERFKIT_QUEUE": server.url}
    done = command("nightly", "main", "--no-build", cwd=project.path, env=queue)
    assert done.returncode == 1, done.stderr
    assert "3 commits measured, 1 commit failed" in done.stdout
    assert perfkit.alerts(config=project.config).alerts == expected.alerts
    assert [(each.status, each.culprit) for each in expected.alerts] == [("confirmed", commits[3])]
    assert values(project.config) == values(alone)
    assert all("running the suite" in worker.log.read_text() for worker in two_workers)
    assert two_workers[0].directory != two_workers[1].directory
    assert not list(load_project(project.config).work_dir.glob("*/project")), (
        "nothing is built here"
    )

    written = [path for path in project.path.rglob("*") if path.is_file()]
    texts = [path.read_bytes() for path in (*written, *(worker.log for worker in two_workers))]
    assert not any(b"sesame" in text for text in (*texts, (done.stdout + done.stderr).encode()))
    assert not server.client.keys("perfkit:pack:*") + server.client.keys("rq:job:*")


@pytest.mark.slow
def test_the_working_tree_of_a_shallow_clone_is_compared(server, two_workers, tmp_path):
    timed = TIME_SUITE.replace("subject.work()", "subject.count()")
    origin = Project(tmp_path / "origin")
    origin.commit(counting(0))
    origin.commit(counting(1))
    origin.git("clone", "-q", "--depth=1", origin.path.as_uri(), str(tmp_path / "shallow"))
    project = Project(
        tmp_path / "shallow", perfkit={"series": [{"match": "time", "threshold": 99}]}
    )
    project.write({"subject/new.py": "N = 2", "benchmarks/timed.py": timed})
    project.write(counting("__import__('subject.new').new.N"))
    (project.path / "benchmarks/in-two-parts.bin").write_bytes(random.Random(0).randbytes(5 << 20))
    before = project.state()

    result = perfkit.compare("HEAD", config=project.config, no_build=True, queue=server.url)
    counted, time = result.benchmarks
    assert (counted.verdict, counted.ratio) == ("regression", 2)
    assert (time.benchmark, time.verdict) == ("timed.time_work", "same")
    assert project.state() == before


@pytest.mark.slow
def test_a_bisection_probes_two_commits_at_once(server, two_workers, tmp_path):
    """The suite is kept apart from the repository, and the job comes from the service."""
    subject = Project(tmp_path / "subject")
    commits = [subject.commit({"subject/__init__.py": f"INDEX = {at}"}) for at in range(7)]
    suite = Project(
        tmp_path / "suite", MEETING_SUITE.format(folder=str(tmp_path)), repo="../subject"
    )
    shutil.rmtree(suite.path / ".git")
    results = Results(suite.results).describe("suite.track_count", perfkit={"exact": True})
    for at, value in [(0, 1), (6, 2)]:
        results.write(at, {"suite.track_count": value}, hash=commits[at], machine=this_cpu().kind)

    options = ("--config", suite.config, "--no-build", "--queue", server.url)
    # The service is so on another kind of CPU, and the job must go to the alert's.
    with serving(*options, env={"ONEDNN_MAX_CPU_ISA": "SSE41"}) as service:
        job = service.post("jobs", alert=service.get("alerts")["alerts"][0]["id"]).json()
        children = eventually(psutil.Process(service.process.pid).children)
        assert not any("sesame" in " ".join(child.cmdline()) for child in children)
        done = eventually(lambda: (now := service.get(f"jobs/{job['id']}"))["ended_at"] and now)

    assert done["problem"] is None
    assert done["result"]["culprit"] == commits[5]
    assert not any(probe["problem"] for probe in done["result"]["trail"])
    assert [each["after"] for each in done["result"]["why"]["graph"]["precision_changes"]] == [
        "bf16"
    ]
    assert "sesame" not in str(done)


def test_a_job_that_always_fails_is_reported_after_three_tries(server, two_workers, tmp_path):
    project = Project(tmp_path, environment_type="no-such-tool")
    project.commit(counting(1))
    told = []
    with pytest.raises(perfkit.PerfkitError, match=r"failed 3 times.*no-such-tool"):
        perfkit.nightly(config=project.config, queue=server.url, progress=told.append)
    assert len(set(re.findall(r"failed on (\S+), and is tried again", "\n".join(told)))) == 2
    assert not project.results.exists()


def test_a_pack_beyond_the_limit_is_refused(server, two_workers, tmp_path, monkeypatch):
    monkeypatch.setattr("perfkit.fleet.packs.MAX_PACK_BYTES", 100)
    project = Project(tmp_path)
    project.commit(counting(77))
    with pytest.raises(perfkit.PerfkitError, match="a clone made with --depth"):
        perfkit.compare("HEAD", config=project.config, queue=server.url)


def test_a_kind_of_machine_without_workers_is_named(server, two_workers, tmp_path, monkeypatch):
    monkeypatch.setattr("perfkit.fleet.executor.START_SECONDS", 0)
    project = Project(tmp_path)
    with pytest.raises(perfkit.PerfkitError, match=r"no worker for arm-4c .* one of: \S+-\d+c$"):
        perfkit.compare("HEAD", config=project.config, queue=server.url, machine="arm-4c")
