"""Commit order, and asv's own settings, with a real repository at hand."""

import json

import pytest

from perfkit.tracker.git import git
from tests.support.results import Results, noisy


class Checkout:
    def __init__(self, root):
        self.root = root
        self.results = Results(root / "results")
        self.config = root / "asv.conf.json"
        git(root, "init", "-q", "-b", "main")
        self.configure()

    def configure(self, **settings):
        self.config.write_text("// A comment.\n" + json.dumps({"repo": ".", **settings}))

    def commit(self, message):
        identity = ("-c", "user.name=Ada", "-c", "user.email=ada@example.com")
        git(self.root, *identity, "commit", "-q", "--allow-empty", "-m", message)
        return git(self.root, "rev-parse", "HEAD").strip()

    def measure(self, values, start=0):
        hashes = [self.commit(f"Commit {index}") for index in range(start, start + len(values))]
        for index, (full_hash, value) in enumerate(zip(hashes, values, strict=True), start):
            self.results.write(index, {"time_x": value}, hash=full_hash)
        return hashes

    def review(self):
        return self.results.review(config=self.config)


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path)


def test_ancestry_outranks_dates(checkout):
    for value, day in ((1, 5), (2, 0), (3, 3)):
        checkout.results.write(day, {"time_x": value}, hash=checkout.commit(f"Commit {value}"))
    history = checkout.review().history
    assert history.series[0].values.tolist() == [1, 2, 3]
    assert (history.commits[0].subject, history.commits[0].author) == ("Commit 1", "Ada")


def test_the_configuration_here_applies_only_to_its_own_results(checkout, monkeypatch):
    checkout.measure([1])
    other = Results(checkout.root / "other").extend({"time_x": [1]})
    monkeypatch.chdir(checkout.root)
    assert checkout.results.history().commits[0].author == "Ada"
    assert other.history().warnings == []


def test_a_commit_that_was_rebased_away_is_named_and_left_out(checkout):
    hashes = checkout.measure([1, 2, 3])
    git(checkout.root, "update-ref", "refs/heads/main", hashes[1])
    history = checkout.review().history
    assert history.series[0].values.tolist() == [1, 2]
    assert hashes[2][:8] in history.warnings[0]


def test_a_shallow_clone_loses_no_history(checkout, tmp_path):
    checkout.measure([1, 2, 3])
    git(tmp_path, "clone", "-q", "--depth=1", tmp_path.as_uri(), "shallow")
    checkout.configure(repo="shallow")
    history = checkout.review().history
    assert (history.series[0].values.tolist(), history.warnings) == ([1, 2, 3], [])


def test_another_repository_falls_back_on_dates(checkout):
    checkout.commit("Unrelated")
    history = checkout.results.extend({"time_x": [1, 2]}).history(config=checkout.config)
    assert history.points == 2
    assert "ordered by date" in history.warnings[0]


def test_a_second_branch_has_series_of_its_own(checkout):
    checkout.measure([2, 2])
    git(checkout.root, "switch", "-qc", "release")
    checkout.measure([2, 2], start=10)
    git(checkout.root, "switch", "-q", "main")
    checkout.measure([1, 1], start=2)
    checkout.configure(branches=["main", "release"])
    series = checkout.review().history.series
    assert {each.key.environment: each.values.tolist() for each in series} == {
        "virtualenv-py3.11": [2, 2, 1, 1],
        "virtualenv-py3.11 on release": [2, 2],
    }


def test_asvs_thresholds_and_first_commits_are_honoured(checkout):
    hashes = checkout.measure(noisy((1, 6), (1.3, 6), (1.43, 6)))
    git(checkout.root, "tag", "v1", hashes[6])

    def flagged(**settings):
        checkout.configure(**settings)
        return sorted(hashes.index(alert.bad) for alert in checkout.review().alerts)

    assert flagged() == [6, 12]
    assert flagged(regressions_thresholds={".*": 0.01, "time_": 0.2}) == [6]
    assert flagged(regressions_first_commits={"time_": "v1"}) == [12]
    assert flagged(regressions_first_commits={"time_": hashes[5][:8]}) == [6, 12]
    assert flagged(regressions_first_commits={"time_": None}) == []
    assert flagged(regressions_first_commits={"time_x@main": None}) == []
    assert flagged(regressions_thresholds={"time_x@main": 0.2}, branches=["main"]) == [6]
    assert flagged(regressions_thresholds={"time_x@other": 0.2}) == [6, 12]
    assert flagged(regressions_first_commits={"other": None}) == [6, 12]


@pytest.mark.parametrize("has_repository", [True, False])
def test_commits_of_one_date_are_ordered_by_git_or_not_judged(checkout, has_repository):
    results = checkout.results.describe("track_x", perfkit={"exact": True})
    for day, measured, value in ((0, 0, 1), (1, 2, 1), (1, 1, 2), (2, 3, 2)):
        results.write(day, {"track_x": value}, hash=checkout.commit("Change"), measured=measured)
    if not has_repository:
        (checkout.root / ".git").rename(checkout.root / "away")
    now = results.review()
    assert [each.status for each in now.alerts] == ["confirmed"] * has_repository
    assert ["share their date" in each for each in now.history.warnings] == [True] * (
        not has_repository
    )
