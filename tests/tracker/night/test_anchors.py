from types import SimpleNamespace

import pytest

import perfkit
from tests.support.projects import Project, counting

# The history gets one rough value a commit, while a pair's two sides share their luck.
ROUGH_SUITE = """
    import os, subject

    def track_cost():
        return subject.count() * float(os.environ["LUCK"])

    def track_other():
        return 1.5
"""


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path, ROUGH_SUITE)


@pytest.fixture
def night(project, monkeypatch):
    def run(value, luck, **options):
        monkeypatch.setenv("LUCK", str(luck))
        commit = project.commit(counting(value))
        return commit, perfkit.nightly(config=project.config, no_build=True, **options)

    return run


@pytest.mark.slow
def test_a_step_that_the_history_cannot_see_is_blamed_on_its_first_night(night):
    night(100, luck=1.3, machine="old-host")
    guilty, result = night(105, luck=0.8, machine="new-host")
    (alert,) = result.alerts
    assert (alert.status, alert.culprit, alert.ratio) == ("confirmed", guilty, pytest.approx(1.05))
    assert result.new_regressions == [alert.id]
    assert night(105, luck=0.8, machine="new-host")[1].new_regressions == []


@pytest.mark.slow
def test_what_the_budget_did_not_reach_is_named_and_paired_next_night(project, night):
    night(100, luck=1)
    short = night(110, luck=1, budget=0.001)[1]
    assert (short.unreached, short.new_regressions) == (
        ["suite.track_cost", "suite.track_other"],
        [],
    )
    later = perfkit.nightly(config=project.config, no_build=True)
    assert (later.unreached, len(later.new_regressions)) == ([], 1)


@pytest.mark.slow
def test_a_search_that_never_ends_leaves_time_for_another_in_the_same_range(tmp_path, monkeypatch):
    calls = tmp_path / "calls"
    suite = f"""
        import random, subject

        def counted():
            with open({str(calls)!r}, "a") as file:
                file.write(".")
            return subject.count()

        def track_elusive():
            return {{0: 100, 3: 200}}.get(counted(), random.lognormvariate(5, 20))

        def track_plain():
            return 100 if counted() < 3 else 104
    """
    project = Project(tmp_path / "project", suite)
    project.commit(counting(0))
    perfkit.nightly(config=project.config, no_build=True)
    guilty = [project.commit(counting(value)) for value in (1, 2, 3)][-1]
    clock = SimpleNamespace(monotonic=lambda: calls.stat().st_size)
    monkeypatch.setattr("perfkit.tracker.budget.time", clock)
    alerts = perfkit.nightly(config=project.config, no_build=True, budget=200).alerts
    assert ("suite.track_plain", guilty) in [(each.benchmark, each.culprit) for each in alerts]
