import subprocess

import pytest

import perfkit
from tests.support.commands import perfkit as command
from tests.support.commands import perfkit_json, refusal
from tests.support.projects import COUNTER_SUITE, TIME_SUITE, Project, counting, working


def bisect(project, good, bad, **options):
    return perfkit.bisect(good, bad, config=project.config, no_build=True, **options)


def test_a_slower_commit_is_named_with_its_author_and_files(tmp_path):
    project = Project(tmp_path, TIME_SUITE)
    good = project.commit(working(50_000))
    project.commit()
    guilty = project.commit(working(300_000), "Be thorough\n\nAt length.")
    project.commit()
    before = project.state()
    found = perfkit_json("bisect", good, "HEAD", "--no-build", cwd=tmp_path, status=1)
    assert (found["verdict"], found["culprit"], found["candidates"]) == ("found", guilty, [guilty])
    assert found["interval"][0] > 1
    assert [each["function"] for each in found["why"].pop("functions")] == ["work"]
    assert found["why"].pop("profile")["summary"].startswith("work, which was edited, takes")
    assert found["why"] == {
        "commit": guilty,
        "author": "Ada",
        "message": "Be thorough\n\nAt length.",
        "files": ["subject/__init__.py"],
        "graph": None,
        "packages": [],
        "kernels": [],
        "threads": None,
    }
    assert project.state() == before


def test_nothing_is_blamed_when_nothing_changed(tmp_path):
    project = Project(tmp_path)
    good = project.commit(counting(3))
    project.commit(counting(9))
    project.commit(counting(3))
    found = perfkit_json("bisect", good, "HEAD", "--no-build", cwd=tmp_path)
    assert (found["verdict"], found["culprit"], found["candidates"]) == ("no-change", None, [])


def test_it_takes_the_benchmark_that_moved_most_and_says_what_is_left(tmp_path):
    mild = "\n    def track_a(): return 100 + subject.count()\n    track_a.perfkit = {'exact': 1}"
    project = Project(tmp_path, COUNTER_SUITE + mild)
    commits = [project.commit(counting(value)) for value in (10, 10, 12, 12, 36, 36)]
    done = command("bisect", commits[0], commits[-1], "--no-build", cwd=tmp_path)
    assert f"found {commits[4][:8]}" in done.stdout
    assert "suite.track_count 3×" in done.stdout
    assert "left unexplained between the ends: +20%" in done.stdout
    steps = done.stdout.partition("steps, the largest first:\n")[2].splitlines()
    assert [each.split()[:2] for each in steps] == [
        [commits[4][:8], "3×"],
        [commits[2][:8], "+20%"],
    ]


@pytest.fixture
def merged(tmp_path):
    """main: start, other, merge, after. The merged branch: first, guilty, last."""
    project = Project(tmp_path)
    commits = {"start": project.commit(counting(1))}
    project.git("checkout", "-q", "-b", "topic")
    commits |= {"first": project.commit({"a": ""}), "guilty": project.commit(counting(2))}
    project.commit({"b": ""})
    project.git("checkout", "-q", "main")
    commits["other"] = project.commit({"c": ""})
    project.git("merge", "-q", "--no-ff", "-m", "Merge", "topic")
    project.commit()
    return project, commits


@pytest.mark.slow
@pytest.mark.parametrize("good", ["start", "other", "first"])
def test_it_descends_into_the_guilty_merge(merged, good):
    project, commits = merged
    assert bisect(project, commits[good], "main").culprit == commits["guilty"]


@pytest.mark.parametrize("way", ["good is in the branch", "the branch caught up"])
def test_a_larger_step_that_the_good_end_already_has_is_not_blamed(tmp_path, way):
    project = Project(tmp_path)
    project.commit(counting(100))
    project.git("branch", "topic")
    if way == "the branch caught up":
        good = project.commit(counting(200))
        project.git("checkout", "-q", "topic")
        project.commit({"a": ""})
        project.git("merge", "-q", "--no-ff", "-m", "Catch up", "main")
    else:
        project.git("checkout", "-q", "topic")
        good = project.commit(counting(200))
    guilty = project.commit(counting(220))
    project.git("checkout", "-q", "main")
    project.git("merge", "-q", "--no-ff", "-m", "Merge", "topic")
    assert bisect(project, good, "main").culprit == guilty


def test_a_merge_of_two_harmless_sides_is_itself_the_culprit(tmp_path):
    project = Project(tmp_path)
    both = "from . import a, b\ndef count(): return 1 + a.N * b.N"
    start = project.commit(
        {"subject/__init__.py": both, "subject/a.py": "N=0", "subject/b.py": "N=0"}
    )
    project.git("checkout", "-q", "-b", "topic")
    project.commit({"subject/a.py": "N=1"})
    project.git("checkout", "-q", "main")
    project.commit({"subject/b.py": "N=1"})
    project.git("merge", "-q", "--no-ff", "-m", "Merge", "topic")
    found = bisect(project, start, "main")
    assert found.culprit == project.git("rev-parse", "main")
    assert "comes with the merge" in found.note


@pytest.mark.slow
def test_a_culprit_that_hides_among_broken_commits_is_inconclusive(tmp_path):
    project = Project(tmp_path)
    commits = [project.commit(counting(value)) for value in (1, 1, "(", "1/0", 2, 2)]
    found = perfkit_json("bisect", commits[0], "HEAD", "--no-build", cwd=tmp_path, status=3)
    assert (found["culprit"], found["candidates"]) == (None, commits[2:5])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "reason"), [("1 / 0", "ZeroDivisionError"), ("__import__('time').sleep(99)", "timed")]
)
def test_the_first_of_the_last_twelve_failing_commits_is_named(tmp_path, fault, reason):
    project = Project(tmp_path, default_benchmark_timeout=2.5)
    commits = [project.commit(counting(1 if index < 20 else fault)) for index in range(32)]
    found = bisect(project, commits[0], commits[-1])
    assert (found.verdict, found.culprit, found.ratio) == ("found", commits[20], None)
    assert reason in found.failure
    assert len(found.trail) <= 5


def test_a_good_end_on_a_release_branch_starts_from_the_merge_base(merged):
    project, commits = merged
    done = command("bisect", commits["other"], "topic", "--no-build", cwd=project.path)
    assert done.stdout.startswith(f"found {commits['guilty'][:8]}")
    assert f"began at the merge base, {commits['start'][:8]}" in done.stdout


def test_a_fix_that_only_the_release_branch_has_is_not_called_no_change(tmp_path):
    project = Project(tmp_path)
    base = project.commit(counting(5))
    project.git("checkout", "-q", "-b", "release")
    fixed = project.commit(counting(1))
    project.git("checkout", "-q", "main")
    found = bisect(project, fixed, project.commit({"a": ""}))
    assert (found.verdict, found.merge_base) == ("inconclusive", base)
    assert f"perfkit bisect {base[:8]} {fixed[:8]}" in found.note


@pytest.mark.slow
@pytest.mark.parametrize(("moment", "is_known"), [("likeliest", False), ("profiling", True)])
def test_an_interrupted_bisection_tells_what_it_knows(tmp_path, moment, is_known):
    project = Project(tmp_path, TIME_SUITE)
    commits = [project.commit(working(each)) for each in (5_000, 5_001, 5_002, 50_000, 50_001)]
    told = []

    def interrupt(line):
        if moment in line:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        bisect(project, commits[0], commits[-1], progress=interrupt, update=told.append)
    [known] = told
    assert known.culprit == (commits[3] if is_known else None)
    assert commits[3] in known.candidates and commits[1] not in known.candidates
    assert known.why.author == "Ada" if is_known else "interrupted" in known.note


@pytest.mark.slow
def test_wrong_ends_get_their_remedy(merged, tmp_path_factory):
    project, commits = merged

    def message(*refs, cwd=project.path):
        return refusal("bisect", *refs, "--no-build", cwd=cwd)

    assert "swap them" in message("main", commits["start"])
    assert "check its spelling" in message("v9", "main")
    assert "are one commit" in message("main", "HEAD")
    shallow = tmp_path_factory.mktemp("shallow")
    subprocess.run(["git", "clone", "-q", "--depth=1", project.path.as_uri(), shallow], check=True)
    assert "git fetch --unshallow" in message("HEAD~2", "HEAD", cwd=shallow)


@pytest.mark.slow
def test_a_failure_that_has_been_mended_is_not_replayed(tmp_path):
    data = tmp_path / "data"
    source = f"def count():\n    return int(open({str(data)!r}).read())\n"
    project = Project(tmp_path / "project")
    good = project.commit(counting(1))
    guilty = project.commit({"subject/__init__.py": source})
    bad = project.commit(counting(2))
    assert perfkit.bisect(good, bad, config=project.config, no_build=True).culprit is None
    data.write_text("2")
    assert perfkit.bisect(good, bad, config=project.config, no_build=True).culprit == guilty
