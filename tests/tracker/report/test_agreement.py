"""Random lives of a project, in which every view must agree and nothing may be lost."""

import random
import re
from contextlib import suppress

import pytest
from fastapi.testclient import TestClient

import perfkit
from perfkit.tracker.history.source import Source
from perfkit.tracker.night.needs import Scope, needs
from perfkit.tracker.publish import close_night, record_bisection, recorded_night
from perfkit.tracker.report import site
from perfkit.web.access import Access
from perfkit.web.app import create_app
from perfkit.web.live import LiveReport
from tests.support.evidence import SERIES, Tracked, bisection, comparison

NAMES = ("time_x", "time_y", "time_z")
STEPS = 14


class Life:
    """A project whose true levels are known, so that its paired runs can tell the truth."""

    def __init__(self, root, seed):
        self.random = random.Random(seed)
        self.tracked = Tracked(root, 12)
        self.truth = [dict.fromkeys(NAMES, 1.0) for _ in range(12)]
        self.measured = set()
        self.links, self.notes, self.culprits = {}, {}, set()
        self.measure(range(12))
        self.restart()

    def measure(self, indices):
        for index in indices:
            noise = self.random.lognormvariate
            values = {name: level * noise(0, 0.004) for name, level in self.truth[index].items()}
            if self.random.random() < 0.15 and index >= 12:
                values[self.random.choice(NAMES)] *= 1.7
            self.tracked.results.write(index, values, hash=self.tracked.commits[index])
            self.measured.add(index)

    def ratio(self, name, good, bad):
        return self.truth[bad][name] / self.truth[good][name]

    def restart(self):
        self.live = LiveReport(Source.of(self.tracked.project))
        app = create_app(self.live, Access(), None)
        self.client = TestClient(app, base_url="http://localhost")

    def night(self):
        tracked, start = self.tracked, len(self.truth)
        for _ in range(4):
            levels = dict(self.truth[-1])
            if self.random.random() < 0.3:
                for name in self.random.sample(NAMES, self.random.choice([1, 2])):
                    levels[name] = levels[name] * 1.5 if self.random.random() < 0.7 else 1.0
            self.truth.append(levels)
        tracked.rewrite(start, start + 4)
        self.measure([start + self.random.randrange(3), start + 3])
        with (
            tracked.results.store() as store,
            recorded_night(tracked.project, store, "box", 60) as night,
        ):
            now = tracked.review()
            for due in needs(now, now.series, Scope())[: self.random.randrange(3)]:
                if {due.good, due.bad} <= set(tracked.commits):
                    ends, name = (
                        [*map(tracked.commits.index, (due.good, due.bad))],
                        due.series.benchmark,
                    )
                    run = comparison(self.ratio(name, *ends), name)
                    tracked.add(*ends, run, "nightly", due.series)
            close_night(tracked.project, store, night, tracked.review())

    def bisect(self):
        commits, name = self.tracked.commits, self.random.choice(NAMES)
        steps = [at for at in range(1, len(commits)) if self.ratio(name, at - 1, at) > 1]
        if steps:
            at = self.random.choice(steps)
            culprit = commits[at] if self.random.random() < 0.8 else None
            good = commits[at - self.random.randint(1, 4)]
            found = bisection(good, commits[min(at + 2, len(commits) - 1)], culprit, 1.5, name)
            record_bisection(self.tracked.project, SERIES._replace(benchmark=name), found)
            self.culprits |= {(name, culprit)} if culprit else set()

    def cancel_a_job(self):
        if incidents := [each for each in self.tracked.review().incidents if each.is_open]:
            job = self.client.post("/api/v1/jobs", json={"alert": incidents[0].id}).json()
            if "id" in job:
                assert self.client.post(f"/api/v1/jobs/{job['id']}/cancel", json={}).is_success

    def decide(self):
        now = self.tracked.review()
        if not (targets := [each.id for each in (*now.alerts, *now.incidents)]):
            return
        action = self.random.choice(["accept", "dismiss", "reopen", "mute", "unmute"])
        target, note = self.random.choice(targets), f"Note {self.random.random()}"
        if self.random.random() < 0.5:
            answer = self.client.post(
                "/api/v1/triage", json={"action": action, "id": target, "note": note}
            )
            concerned = [each["id"] for each in answer.json().get("alerts", [])]
        else:
            concerned = []
            with suppress(perfkit.PerfkitError):
                done = perfkit.triage(action, target, note=note, config=self.tracked.config)
                concerned = [each.id for each in done.alerts]
        if "mute" not in action:
            for alert in concerned:
                self.notes.setdefault(alert, []).append(note)

    def rebase(self):
        start = len(self.truth) - self.random.randint(1, 4)
        self.tracked.rewrite(start, label=f"Rebased {self.random.random()}")
        self.check()
        self.measure(sorted(index for index in self.measured if index >= start))

    def check(self):
        config = self.tracked.config
        self.live.follow_results()
        found, now = perfkit.alerts(config=config), self.tracked.review()
        served = self.client.get("/api/v1/alerts").json()["alerts"]
        assert served == [alert.model_dump(mode="json") for alert in found.alerts]

        out = perfkit.report(config=config).index.parent
        count = sum(alert.is_open for alert in found.alerts)
        headline = f"{count} open regression" if count else "No open regression"
        for name in ("index.html", "summary.md"):
            assert headline in (out / name).read_text()
            assert headline in self.client.get(f"/{name}").text

        incident_of = {a.id: each.id for each in found.incidents for a in each.alerts}
        for incident in found.incidents:
            path = f"incidents/{incident.id}.html"
            self.links.setdefault(path, set()).update(each.benchmark for each in incident.alerts)
            if joined := re.search(r'url=(\w+\.html)"', (out / path).read_text()):
                assert incident.kind == "improvement"
                path = f"incidents/{joined[1]}"
            for page in ((out / path).read_text(), self.client.get(f"/{path}").text):
                for alert in incident.alerts:
                    row = re.search(f'data-alert="{alert.id}".*?</tr>', page, re.DOTALL)[0]
                    assert alert.kind == "improvement" or f">{alert.status}<" in row
        for path, benchmarks in self.links.items():
            for read in (lambda at: (out / at).read_text(), lambda at: self.client.get(at).text):
                page = read(path)
                if moved := re.search(r'url=(\w+\.html)"', page):
                    page = read(f"incidents/{moved[1]}")
                assert any(name in page for name in benchmarks)

        for alert, notes in self.notes.items():
            page = (out / f"incidents/{incident_of[alert]}.html").read_text()
            if joined := re.search(r'url=(\w+\.html)"', page):
                page = (out / "incidents" / joined[1]).read_text()
            assert all(note in page for note in notes)
        named = {(alert.benchmark, alert.culprit) for alert in found.alerts if alert.culprit}
        assert named == {each for each in self.culprits if each[1] in self.tracked.commits}
        assert len(now.entries) >= len(incident_of) == len(found.alerts)


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, 8))]
)
def test_all_views_agree_and_nothing_is_lost(tmp_path, monkeypatch, seed):
    # Figures and a process for each reading would take most of the time.
    monkeypatch.setattr(site, "render", lambda *_: b"")
    monkeypatch.setattr("perfkit.web.live._read_in_child", perfkit.web.live._read)
    life = Life(tmp_path, seed)
    steps = [life.night, life.bisect, life.decide, life.cancel_a_job, life.rebase, life.restart]
    for step in [life.night] * 2 + life.random.choices(steps, [4, 3, 3, 1, 1, 1], k=STEPS):
        step()
        life.check()
    assert life.links
