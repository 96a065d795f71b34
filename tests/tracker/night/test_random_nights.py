"""Real nights on seeded histories of slowdowns, reverts and merges, on hosts of any speed."""

import random

import pytest

import perfkit
from tests.support.projects import Project

SUITE = """
    import math, os, pathlib, subject

    def track_cost():
        files = pathlib.Path(subject.__file__).parent.glob("*.txt")
        return math.prod(float(each.read_text()) for each in files) * float(os.environ["LUCK"])
"""


class RandomHistory:
    """Each slowdown is a file with its factor, and its revert removes that file."""

    def __init__(self, path, seed):
        self.project, self.rng = Project(path, SUITE), random.Random(seed)
        self.standing, self.guilty = {}, []
        self.project.commit({"subject/__init__.py": ""})

    def slow_down(self):
        name, factor = f"subject/{len(self.guilty)}.txt", self.rng.choice([1.05, 1.08, 1.3, 2])
        self.guilty.append(self.project.commit({name: str(factor)}))
        self.standing[self.guilty[-1]] = name, factor

    def revert(self):
        name, _ = self.standing.pop(self.rng.choice(list(self.standing)))
        (self.project.path / name).unlink()
        self.project.commit()

    def add_a_day(self):
        git, rng = self.project.git, self.rng
        reverts = len(self.standing) > 1 and rng.random() < 0.6
        changes = [self.revert] if reverts else [self.slow_down] * rng.randint(1, 2)
        changes += [self.project.commit] * rng.randint(0, 2)
        if is_merged := rng.random() < 0.5:
            git("checkout", "-q", "-B", "topic")
        for change in rng.sample(changes, len(changes)):
            change()
        if is_merged:
            git("checkout", "-q", "main")
            git("merge", "-q", "--no-ff", "-m", "Merge", "topic")


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_the_open_alerts_are_the_slowdowns_that_stand(tmp_path, monkeypatch, seed):
    history, told = RandomHistory(tmp_path, seed), []
    for night in range(6):
        if night:
            history.add_a_day()
        monkeypatch.setenv("LUCK", str(history.rng.choice([0.7, 1, 1.1, 1.4])))
        result = perfkit.nightly(config=history.project.config, no_build=True)
        told += [each.culprit for each in result.alerts if each.id in result.new_regressions]
        found = [(each.culprit, round(each.ratio, 2)) for each in result.alerts if each.is_open]
        standing = [(commit, factor) for commit, (_, factor) in history.standing.items()]
        assert sorted(found, key=str) == sorted(standing, key=str)
        assert sorted(told, key=str) == sorted(history.guilty)
