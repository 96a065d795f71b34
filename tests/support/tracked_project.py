"""A project with a git history, results and one investigated incident, full of awkward text."""

import json
import time
from dataclasses import dataclass
from pathlib import Path

from perfkit.tracker.alerts.evidence import add_evidence
from perfkit.tracker.git import git
from perfkit.tracker.storage import records
from perfkit.tracker.storage.tables import NIGHTS, RUNS, CommitRun, Night
from tests.support.results import Results, noisy

AWKWARD = (
    "=1+1 <img src=x onerror=alert(1)> \"q\" 'r' ../a/b | [l](//x) *e* `c` @you $\\bad{$ </script>"
)
MACHINE = "some-cpu-avx2-2c"
TIME, ERROR = "models.Suite.time_inference", "models.Suite.track_error"
VARIANTS = ["fp32", "bf16", "bf16-no-squash", "bf16-no-scale-skip"]
SLOWED = f"{TIME}('net', 'bf16')"
COMMITS, CULPRIT, BROKEN, UPGRADE = 30, 18, 6, 10


@dataclass
class TrackedProject:
    root: Path
    results: Results
    commits: list[str]

    @property
    def config(self):
        return self.root / "asv.conf.json"


def commit_all(root, message):
    git(root, "add", "-A")
    identity = ["-c", "user.name=Ada <b>", "-c", "user.email=ada@example.org"]
    git(root, *identity, "commit", "-q", "--allow-empty", "--no-gpg-sign", "-m", message)
    return git(root, "rev-parse", "HEAD").strip()


def tracked_project(root, **config):
    root.mkdir(parents=True, exist_ok=True)
    git(root, "init", "-q")
    settings = {"version": 1, "project": "net", "repo": ".", **config}
    (root / "asv.conf.json").write_text(json.dumps(settings))
    commits = []
    for index in range(COMMITS):
        (root / "model.py").write_text(f"BIAS = {'None' if index >= CULPRIT else '1e-9'}\n")
        commits.append(commit_all(root, AWKWARD if index == CULPRIT else f"Change {index}"))
    project = TrackedProject(root, Results(root / "results"), commits)
    _write_results(project)
    _write_records(project)
    return project


def _write_results(project):
    params = [["'net'"], [repr(variant) for variant in VARIANTS]]
    shared = {"params": params, "param_names": ["model", "variant"]}
    project.results.describe(TIME, unit="seconds", **shared)
    project.results.describe(ERROR, unit="unit", perfkit={"exact": True}, **shared)
    times = [
        noisy((0.012, COMMITS), seed=1),
        noisy((0.008, CULPRIT), (0.0104, COMMITS - CULPRIT), seed=2),
        noisy((0.0115, COMMITS), seed=3),
        noisy((0.0104, COMMITS), seed=4),
    ]
    for index, commit in enumerate(project.commits):
        if index != BROKEN:
            errors = [1e-6, 0.04 if index >= CULPRIT else 0.01, 0.04, 0.05]
            project.results.write(
                index,
                {TIME: [each[index] for each in times], ERROR: errors},
                hash=commit,
                machine=MACHINE,
                params=params,
                requirements={"torch": "2.13" if index >= UPGRADE else "2.12"},
            )


def _write_records(project):
    commits, now = project.commits, time.time()
    project.results.record()
    slowed = next(each for each in project.results.review().alerts if each.benchmark == SLOWED)
    broken = CommitRun(
        commit=commits[BROKEN],
        machine=MACHINE,
        environment="py",
        started_at=now,
        seconds=1,
        problem="SyntaxError: <broken>",
    )
    night = Night(
        machine=MACHINE, started_at=now - 90, ended_at=now, measured=commits[-2:], failed=[]
    )
    with project.results.store() as store:
        store.put(RUNS, broken)
        store.put(NIGHTS, night)
        for found in _investigation(commits):
            add_evidence(store, slowed.series, slowed.good, slowed.bad, found, "nightly")


def _investigation(commits):
    good, bad = commits[CULPRIT - 1], commits[CULPRIT]
    ends = records.Comparison(
        benchmark=SLOWED,
        verdict="regression",
        ratio=1.3,
        interval=(1.27, 1.33),
        pairs=8,
        unit="seconds",
        before=noisy((0.008, 8), noise=0.02, seed=5),
        after=noisy((0.0104, 8), noise=0.02, seed=6),
    )
    scale = {"node": "head.<scale>", "op": "scale"}
    graph = records.Details(
        precision_changes=[
            dict(**scale, before="fp32", after="bf16", rule="scale-skip", reason="off")
        ],
        conversions_gained=["quantize.3"],
        conversions_lost=[],
        time_changes=[{"node": "head.nms", "op": "nms", "before": 2e-4, "after": 26e-4}],
        divergences=[dict(**scale, error=0.4)],
    )
    bisection = records.Bisection(
        verdict="found",
        culprit=bad,
        candidates=[bad],
        confidence=0.99,
        ratio=1.3,
        interval=(1.27, 1.33),
        why=records.Why(commit=bad, author="Ada", message=AWKWARD, files=["model.py"], graph=graph),
        benchmark=SLOWED,
        good=good,
        bad=bad,
        ends=ends,
        trail=[
            records.Probe(commit=good, ratio=None, pairs=0, problem="it timed out"),
            records.Probe(commit=bad, ratio=1.29, pairs=4),
        ],
    )
    return ends, bisection
