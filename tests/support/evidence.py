"""A git repository with made-up results and made-up paired runs, which are quick to produce."""

import json

from perfkit.tracker.alerts.evidence import add_evidence
from perfkit.tracker.alerts.review import record
from perfkit.tracker.git import git
from perfkit.tracker.project import load_project
from perfkit.tracker.storage.records import Bisection, Comparison, PackageChange, SeriesKey, Why
from tests.support.results import START, Results

SERIES = SeriesKey("time_x", "box", "virtualenv-py3.11")
UPGRADE = [PackageChange(name="dep", before="1.0", after="2.0")]


def comparison(ratio, benchmark="time_x", *, margin=0.005, threshold=0.03, **fields):
    verdict = "regression" if ratio > 1 else "improvement"
    fields = {
        "verdict": verdict if abs(ratio - 1) > threshold else "same",
        "interval": (ratio - margin, ratio + margin),
        "pairs": 8,
        "unit": "seconds",
        "before": [1.0, 1.01, 0.99],
        "after": [ratio, ratio * 1.01, ratio * 0.99],
        **fields,
    }
    return Comparison(benchmark=benchmark, ratio=ratio, **fields)


def bisection(good, bad, culprit, ratio, benchmark="time_x", *, packages=(), **fields):
    """Without a culprit or packages, it is one that ran out of time."""
    is_found = bool(culprit or packages)
    run = comparison(ratio, benchmark, **({} if is_found else {"verdict": "inconclusive"}))
    why = Why(commit=culprit or bad, author="Ada", message="", files=["f"], packages=packages)
    return Bisection(
        verdict="found" if is_found else "inconclusive",
        culprit=culprit,
        candidates=[],
        confidence=0.99,
        ratio=ratio,
        interval=run.interval,
        why=why if is_found else None,
        benchmark=benchmark,
        good=good,
        bad=bad,
        ends=run,
        confirmation=run if is_found else None,
        cause="environment" if packages else "commit",
        **fields,
    )


class Tracked:
    def __init__(self, root, commits=40, **config):
        self.root, self.commits, self.results = root, [], Results(root / "results")
        self.config = root / "asv.conf.json"
        self.configure(**config)
        git(root, "init", "-q", "-b", "main")
        self.rewrite(0, commits)

    def configure(self, **config):
        self.config.write_text(json.dumps({"repo": ".", "branches": ["main"], **config}))

    @property
    def project(self):
        return load_project(self.config)

    def rewrite(self, start, count=None, label="Change"):
        """Replace the commits from `start` on, as a rebase does, or add to them."""
        stream = "reset refs/heads/main\n" + (f"from {self.commits[start - 1]}\n" if start else "")
        for index in range(start, count or len(self.commits)):
            stream += (
                f"commit refs/heads/main\ncommitter Ada <a@example.org> {START + index} +0000\n"
                f"data <<.\n{label} {index}\n.\nM 644 inline f\ndata <<.\n{index}\n.\n"
            )
        git(self.root, "fast-import", "--quiet", "--force", stdin=stream)
        self.commits = git(self.root, "rev-list", "--reverse", "main").split()

    def measure(self, values, *, start=0, step=1, name="time_x", **options):
        for number, value in enumerate(values):
            index = start + number * step
            self.results.write(index, {name: value}, hash=self.commits[index], **options)
        return self

    def add(self, good, bad, found, source="anchor", series=SERIES, **options):
        with self.results.store() as store:
            ends = self.commits[good], self.commits[bad]
            return add_evidence(store, series, *ends, found, source, **options)

    def bisect(self, good, bad, culprit, ratio, source="command", series=SERIES, **fields):
        culprit = None if culprit is None else self.commits[culprit]
        found = bisection(self.commits[good], self.commits[bad], culprit, ratio, **fields)
        return self.add(good, bad, found, source, series)

    def review(self):
        return self.results.review(config=self.config)

    def regressions(self):
        return [alert for alert in self.review().alerts if alert.kind == "regression"]

    def record(self):
        with self.results.store() as store:
            return record(store, self.review())
