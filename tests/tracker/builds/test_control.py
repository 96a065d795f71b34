"""A failed build is held against a commit only if another commit still builds."""

import pytest

import perfkit
from perfkit.tracker.builds.revision import Unmeasurable
from tests.support.commands import perfkit as command
from tests.support.projects import Project
from tests.support.wheels import building, costing, packaged, pytest_project


@pytest.fixture
def project(tmp_path):
    """Its build fails while the file `down` exists, unless that is hidden by pip's cache."""
    build = f'{{ [ ! -e {tmp_path}/down ] || [ -z "$PIP_NO_CACHE_DIR" ]; }} && sh compile'
    settings = {"build": build, "command": "cat cost", "value": r"\d+"}
    return Project(tmp_path / "project", perfkit=settings)


def commit(project, compile):
    return project.commit({"compile": compile, "cost": "1"})


def stage_of_failure(builder, revision):
    with pytest.raises(Unmeasurable) as caught:
        builder.build(revision)
    return caught.value.stage


def test_a_failure_is_held_only_once_there_is_a_control(project):
    good, broken = commit(project, "true"), commit(project, "false")
    with building(project) as (builder, at):
        assert stage_of_failure(builder, at(broken)) == "setup"
        builder.build(at(good))
        assert stage_of_failure(builder, at(broken)) == "build"


def test_a_control_is_built_without_its_caches(project, tmp_path):
    good, broken = commit(project, "true"), commit(project, "false")
    with building(project) as (builder, at):
        builder.build(at(good))
        (tmp_path / "down").touch()
        with pytest.raises(perfkit.PerfkitError, match="built before, and no longer does"):
            builder.build(at(broken))


def test_a_failure_that_passes_is_no_failure(project, tmp_path):
    good = commit(project, "true")
    flaky = commit(project, f"[ -e {tmp_path}/tried ] || ! touch {tmp_path}/tried")
    with building(project) as (builder, at):
        assert builder.build_pair(at(good), at(flaky))[1].revision == at(flaky)


@pytest.mark.slow
def test_a_night_finds_its_control_among_tonights_commits_or_earlier_ones(project):
    good, broken = commit(project, "true"), commit(project, "false")
    night = perfkit.nightly("main", config=project.config)
    assert (night.measured, night.failed) == ([good], [broken])
    later = commit(project, "false # still")
    assert perfkit.nightly(config=project.config).failed == [later]


@pytest.mark.slow
def test_a_commit_is_measured_once_the_index_is_back(tmp_path, index):
    index.release("dep", "1.0")
    project = pytest_project(tmp_path / "project", "pip install .")
    with index.served():
        for files in (packaged(requires=["dep"]) | costing(), {"README": "Words"}):
            newest, index.is_down = project.commit(files), True
            done = command("nightly", cwd=project.path)
            assert (done.returncode, "No matching distribution" in done.stderr) == (2, True)
            index.is_down = False
            night = perfkit.nightly(config=project.config)
            assert (night.measured, night.failed, night.alerts) == ([newest], [], [])
