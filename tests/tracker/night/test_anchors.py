from itertools import pairwise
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


def steps_among(commits, values):
    steps = zip(commits, pairwise(values), strict=True)
    return {at: pytest.approx(now / before) for at, (before, now) in steps if now > before}


def test_a_step_that_the_history_cannot_see_is_blamed_on_its_first_night(night):
    night(100, luck=1.3, machine="old-host")
    guilty, result = night(105, luck=0.8, machine="new-host")
    (alert,) = result.alerts
    assert (alert.status, alert.culprit, alert.ratio) == ("confirmed", guilty, pytest.approx(1.05))
    assert result.new_regressions == [alert.id]
    assert night(105, luck=0.8, machine="new-host")[1].new_regressions == []


@pytest.mark.slow
@pytest.mark.parametrize(("slow", "luck"), [(1201, 1.1), (3001, 0.9)], ids=["unseen", "seen"])
def test_a_fix_and_a_later_regression_in_one_night_do_not_hide_each_other(
    tmp_path, monkeypatch, slow, luck
):
    flag = """
    def track_flag():
        return 1 + subject.count() % 2

    track_flag.perfkit = {"exact": True}
    """
    project = Project(tmp_path, ROUGH_SUITE + flag)

    def night(luck, *values):
        monkeypatch.setenv("LUCK", str(luck))
        commits = [project.commit(counting(value)) for value in values]
        return *commits, perfkit.nightly(config=project.config, no_build=True)

    night(1.0, 1000)
    guilty, _ = night(0.9, slow)
    night(1.0, slow)
    fix, later, result = night(luck, 1000, 1100)
    found = {
        (each.culprit, each.status, each.fixed_by)
        for each in result.alerts
        if each.kind == "regression" and each.benchmark == "suite.track_cost"
    }
    assert found == {(guilty, "fixed", fix), (later, "confirmed", None)}


@pytest.mark.slow
@pytest.mark.parametrize(
    "values",
    [(110, 110, 116), (105, 105, 116), (105, 116, 123)],
    ids=["after", "before", "on both sides"],
)
def test_smaller_steps_beside_a_culprit_are_blamed_too(project, night, values):
    night(100, luck=1.3, machine="old-host")
    commits = [project.commit(counting(value)) for value in values[:-1]]
    last, result = night(values[-1], luck=0.8, machine="new-host")
    guilty = steps_among([*commits, last], (100, *values))
    assert {each.culprit: each.ratio for each in result.alerts if each.is_open} == guilty
    assert len(result.new_regressions) == len(guilty)
    assert night(values[-1], luck=0.8, machine="new-host")[1].new_regressions == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("on_main", "on_branch"),
    [(100, (110, 116)), (100, (105, 116)), (105, (105, 116))],
    ids=["after it in the branch", "before it in the branch", "on the main line"],
)
def test_a_smaller_step_beside_a_merged_culprit_is_blamed_too(project, night, on_main, on_branch):
    night(100, luck=1.3, machine="old-host")
    commits = [project.commit(counting(on_main))]
    project.git("checkout", "-q", "-b", "topic")
    commits += [project.commit(counting(value)) for value in on_branch]
    project.git("checkout", "-q", "main")
    project.commit({"notes": ""})
    project.git("merge", "-q", "--no-ff", "-m", "Merge", "topic")
    result = night(116, luck=0.8, machine="new-host")[1]
    guilty = steps_among(commits, (100, on_main, *on_branch))
    assert {each.culprit: each.ratio for each in result.alerts if each.is_open} == guilty
    assert len(result.new_regressions) == len(guilty)
    assert night(116, luck=0.8, machine="new-host")[1].new_regressions == []


@pytest.mark.slow
def test_a_branch_is_not_blamed_for_a_step_that_it_took_from_the_main_line(project, night):
    project.commit(counting(100))
    project.git("checkout", "-q", "-b", "topic")
    project.commit({"draft": ""})
    project.git("checkout", "-q", "main")
    project.commit(counting(108))
    project.commit()
    night(108, luck=1.3, machine="old-host", git_range="main~1..main")
    project.git("checkout", "-q", "topic")
    project.git("merge", "-q", "--no-ff", "-m", "Catch up", "main")
    commits = [project.commit(counting(value)) for value in (130, 138)]
    project.git("checkout", "-q", "main")
    project.git("merge", "-q", "--no-ff", "-m", "Merge", "topic")
    alerts = night(138, luck=0.8, machine="new-host")[1].alerts
    guilty = steps_among(commits, (108, 130, 138))
    assert {each.culprit: each.ratio for each in alerts if each.is_open} == guilty


def factors(**values):
    """A file for each factor of the count, so that each can be reverted alone."""
    names = ", ".join(values)
    product = " * ".join(f"{name}.N" for name in values)
    files = {f"subject/{name}.py": f"N = {value}" for name, value in values.items()}
    return files | {"subject/__init__.py": f"from . import {names}\ndef count(): return {product}"}


@pytest.mark.slow
def test_a_revert_fixes_its_own_regression_and_not_a_later_one_as_large(project, monkeypatch):
    monkeypatch.setenv("LUCK", "1")
    commits = []
    for a, b in [(100, 100), (108, 100), (108, 108), (100, 108)]:
        commits.append(project.commit(factors(a=a, b=b)))
        alerts = perfkit.nightly(config=project.config, no_build=True).alerts
    fixes = {each.culprit: each.fixed_by for each in alerts if each.kind == "regression"}
    assert fixes == {commits[1]: commits[3], commits[2]: None}


@pytest.mark.slow
@pytest.mark.parametrize("sizes", [(105, 200), (200, 105)], ids=["smaller first", "larger first"])
def test_a_run_in_a_branch_says_nothing_of_a_step_that_the_branch_lacks(
    project, monkeypatch, sizes
):
    monkeypatch.setenv("LUCK", "1")
    project.commit(factors(a=100, b=100, c=100))
    project.git("branch", "topic")
    perfkit.nightly(config=project.config, no_build=True)
    guilty = [project.commit({"subject/a.py": "N = 130"})]
    perfkit.nightly(config=project.config, no_build=True)
    project.git("checkout", "-q", "topic")
    project.commit()
    for name, size in zip("bc", sizes, strict=True):
        guilty.append(project.commit({f"subject/{name}.py": f"N = {size}"}))
    project.git("checkout", "-q", "main")
    project.git("merge", "-q", "--no-ff", "-m", "Merge", "topic")
    alerts = perfkit.nightly(config=project.config, no_build=True).alerts
    assert {each.culprit for each in alerts if each.is_open} == set(guilty)


@pytest.mark.slow
def test_a_step_that_the_history_sees_hides_no_smaller_one_before_it(project, night):
    for luck in (1, 1.1, 0.9):
        night(100, luck)
    commits = [project.commit(counting(value)) for value in (105, 105)]
    last, result = night(300, luck=1)
    guilty = steps_among([*commits, last], (100, 105, 105, 300))
    assert {each.culprit: each.ratio for each in result.alerts if each.is_open} == guilty


@pytest.mark.slow
def test_creep_adds_up_against_the_anchor(night):
    lucks = (1.0, 1.4, 0.8, 1.2, 0.9)
    nights = [night(100 * 1.009**at, luck)[1] for at, luck in enumerate(lucks)]
    assert [len(each.new_regressions) for each in nights] == [0, 0, 0, 0, 1]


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
@pytest.mark.parametrize(("noise", "nights"), [(5, 1), (30, 2)])
def test_a_confirmed_step_is_bisected_though_the_machine_has_grown_noisy(tmp_path, noise, nights):
    calls = tmp_path / "calls"
    suite = f"""
        import subject

        def track_cost():
            if subject.count() == 100:
                return 100
            with open({str(calls)!r}, "a") as file:
                call = file.tell()
                file.write(".")
            return subject.count() + ({noise} if 6 <= call < 50 else 0.01) * (-1) ** call
    """
    project = Project(tmp_path / "project", suite)
    project.commit(counting(100))
    perfkit.nightly(config=project.config, no_build=True)
    guilty = project.commit(counting(105))
    found = [perfkit.nightly(config=project.config, no_build=True).alerts for _ in range(nights)]
    assert [[(each.status, each.culprit) for each in alerts] for alerts in found] == [
        *[[("confirmed", None)]] * (nights - 1),
        [("confirmed", guilty)],
    ]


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
