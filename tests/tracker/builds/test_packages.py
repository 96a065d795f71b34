import logging
import sys

import pytest

import perfkit
from perfkit.tracker.processes import run
from perfkit.tracker.project import load_project
from tests.support.commands import perfkit_json
from tests.support.wheels import building, built_project, requiring

pytestmark = pytest.mark.slow


def changes(packages):
    return [(each.name, each.before, each.after) for each in packages]


def test_every_commit_has_the_same_packages_in_any_order_of_builds(tmp_path, index):
    for version in "123":
        index.release("dep", version)
        index.release("extra", version)
    project = built_project(tmp_path / "project", matrix={"dep": "2"}, build_cache_size=1)
    history = {
        ("dep",): {"dep": "2"},
        ("dep>=3", "extra"): {"dep": "3", "extra": "3"},
        ("dep<2", "extra<3"): {"dep": "1", "extra": "2"},
        (): {"dep": "2"},
    }
    commits = [(project.commit(requiring(*wanted)), got) for wanted, got in history.items()]
    for order in ((0, 1, 2, 3), (3, 2, 1, 0), (1, 3, 0, 2)):
        with building(project) as (builder, at):
            for commit, expected in (commits[each] for each in order):
                built = builder.build(at(commit))
                assert {
                    n: each.split()[0]
                    for n, each in built.packages.items()
                    if n in ("dep", "extra")
                } == expected
    assert len(list(load_project(project.config).work_dir.glob("wheels/*"))) == 1


def test_a_commit_that_demands_another_version_is_blamed_with_the_package(tmp_path, index):
    index.release("dep", "1.15", cost=1)
    index.release("dep", "1.16", cost=2)
    project = built_project(tmp_path / "project", matrix={"dep": "1.15"}, build_cache_size=0)
    project.write(
        {"dep.py": "COST = 99"}
    )  # It is not packaged, and must not displace the real one.
    commits = [project.commit(requiring(each)) for each in ("dep", "dep>=1.16", "dep>=1.16")]
    found = perfkit.bisect(commits[0], commits[2], config=project.config)
    assert (found.culprit, found.ratio) == (commits[1], pytest.approx(2))
    assert changes(found.why.packages) == [("dep", "1.15", "1.16")]
    gate = perfkit.compare(commits[0], commits[1], config=project.config)
    assert (gate.benchmarks[0].ratio, gate.packages) == (pytest.approx(2), found.why.packages)
    assert not list(load_project(project.config).work_dir.glob("wheels/*"))


def test_a_slower_release_between_nights_is_an_incident_and_no_commits_fault(tmp_path, index):
    index.release("dep", "1.0", cost=1)
    index.release("other", "1.0")
    project = built_project(tmp_path / "project")
    first = project.commit(requiring("dep", "other"))

    def night(status):
        return perfkit_json("nightly", cwd=project.path, status=status)

    night(0)
    index.release("dep", "2.0", cost=3)
    index.release("other", "2.0")
    (alert,) = night(1)["alerts"]
    assert (alert["status"], alert["cause"], alert["culprit"]) == ("confirmed", "environment", None)
    assert alert["packages"] == [{"name": "dep", "before": "1.0", "after": "2.0"}]
    readme = project.commit({"README": "Words"})
    assert [(each["id"], each["status"]) for each in night(0)["alerts"]] == [
        (alert["id"], "confirmed")
    ]
    (only,) = perfkit.compare(first, readme, config=project.config, measure_all=True).benchmarks
    assert (only.verdict, only.before, only.after) == ("same", [3], [3])


def test_a_packages_releases_are_bisected_round_those_that_are_broken(tmp_path, index):
    for version in ("1.0", "2.0", "3.0", "5.0", "6.0rc1", "7.0", "8.0"):
        index.release("dep", version, cost=1 if version < "6" else 4)
    index.release("dep", "4.0", requires=["nowhere"])
    index.release("dep", "4.5", source="raise ImportError('broken')")
    project = built_project(tmp_path / "project")
    project.commit(requiring("dep<3"))
    found = perfkit_json("bisect", "1.0", "8.0", "--package", "Dep", cwd=project.path, status=1)
    assert (found["culprit"], found["cause"]) == ("6.0rc1", "environment")
    assert found["why"]["packages"] == [{"name": "dep", "before": "5.0", "after": "6.0rc1"}]
    with pytest.raises(perfkit.PerfkitError, match="no release 9 of dep"):
        perfkit.compare("1.0", "9", package="dep", config=project.config)


def test_a_copy_of_the_project_from_the_index_is_refused(tmp_path, index):
    index.release("subject", "9", source="def cost(): return 1")
    project = built_project(tmp_path / "project", install_command=["pip install subject"])
    project.commit(requiring(cost="2"))
    with pytest.raises(perfkit.PerfkitError, match="comes from a package index"):
        perfkit.compare("HEAD", config=project.config)


def test_a_long_step_reports_its_progress(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("perfkit.tracker.processes.SECONDS_BETWEEN_REPORTS", 0.1)
    monkeypatch.setattr(logging.getLogger("perfkit"), "propagate", True)
    command = [sys.executable, "-uc", "print('compiling'); import time; time.sleep(1)"]
    with caplog.at_level(logging.INFO):
        run(command, {}, tmp_path, timeout=30, activity="building")
    assert "still building" in caplog.text
    assert ": compiling" in caplog.text
