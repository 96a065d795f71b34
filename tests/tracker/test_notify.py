import json
import logging
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import perfkit
from perfkit.tracker.notify import Message, notify
from perfkit.tracker.project import load_project
from perfkit.tracker.storage.tables import NIGHTS, Night
from tests.support.profiled import SENTENCE, slowed_project
from tests.support.results import Results, noisy


class Inbox(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        is_down = any(text in self.path + message["message"] for text in self.server.down)
        if not is_down:
            self.server.messages.append((self.path, message))
        self.send_response(500 if is_down else 200)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def inbox(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Inbox) as server:
        server.messages, server.down = [], set()
        server.url = f"json://ada:hunter2@127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def results(tmp_path):
    results = Results(tmp_path / "results")
    for name in ("track_a", "track_b"):
        results.describe(name, perfkit={"exact": True})
    return results.extend({"track_a": [1, 3], "track_b": [1, 2]})


@pytest.fixture
def night(results, tmp_path, monkeypatch):
    def night(*urls, variable=""):
        monkeypatch.setenv("PERFKIT_NOTIFY", variable)
        settings = {"notify": urls, "report_url": "https://example.com/perf"}
        config = tmp_path / "asv.conf.json"
        config.write_text(json.dumps({"repo": ".", "project": "lab", "perfkit": settings}))
        results.record()
        with results.store() as store:
            return notify(load_project(config), store, results.review())

    return night


def test_one_message_an_incident_and_destination(results, inbox, night):
    for _ in range(2):
        assert night(f"{inbox.url}/a", variable=f"{inbox.url}/b {inbox.url}/a") == []
    assert [path for path, _ in inbox.messages] == ["/a", "/b"]
    message = inbox.messages[0][1]
    assert message["title"].startswith("lab: 2 regressions at ")
    assert "track_a on box: 3×, 1 → 3" in message["message"]
    assert "https://example.com/perf" in message["message"]
    results.extend({"track_a": [9], "track_b": [2]}, start=2)
    night(f"{inbox.url}/a")
    assert len(inbox.messages) == 3


def test_a_failed_delivery_is_retried_and_leaks_no_secret(inbox, night, caplog, capfd, tmp_path):
    caplog.set_level(logging.DEBUG)
    urls = "nonsense://hunter2", f"{inbox.url}/hunter2", f"{inbox.url}/up"
    inbox.down.add("/hunter2")
    unknown, failed = night(*urls)
    assert "URL 1 is unknown" in unknown
    assert "URL 2 did not take" in failed
    inbox.down.clear()
    assert night(*urls) == [unknown]
    assert [path for path, _ in inbox.messages] == ["/up", "/hunter2"]
    assert "hunter2" not in "".join([unknown, failed, caplog.text, *capfd.readouterr()])
    assert b"hunter2" not in (tmp_path / "results.perfkit" / "store.sqlite").read_bytes()


def test_nobody_is_told_of_suspicions_or_muted_series(results, inbox, night):
    perfkit.triage("mute", "track_", results=results.path)
    results.extend({"time_x": noisy((1, 8), (2, 4))}, start=2)
    assert [alert.benchmark for alert in results.review().alerts if alert.is_open] == ["time_x"]
    assert (night(inbox.url), inbox.messages) == ([], [])


def test_without_apprise_the_remedy_is_named(inbox, night, monkeypatch):
    monkeypatch.setitem(sys.modules, "apprise", None)
    assert night() == []
    assert "pip install apprise" in night(inbox.url)[0]


def test_a_refused_incident_holds_back_no_other(results, inbox, night):
    results.extend({"track_a": [3], "track_b": [3]}, start=2)
    inbox.down.add("track_a")
    assert len(night(inbox.url)) == 1
    assert ["2 → 3" in message["message"] for _, message in inbox.messages] == [True]


@pytest.mark.parametrize(("title_limit", "body_limit"), [(250, 1024), (0, 280), (0, 160)])
@pytest.mark.parametrize("length", [120, 5000])
def test_a_message_is_cut_to_fit_and_keeps_its_last_line(title_limit, body_limit, length):
    message = Message(
        "id", "t" * 300, ["\x1b" + "x" * length] * 30, ["Report", "Triage: accept id"]
    )
    title, body = message.fitted(title_limit, body_limit)
    assert len(body if title_limit else f"{title}\r\n{body}") <= body_limit
    assert body.endswith("Triage: accept id")
    assert "\x1b" not in body


def test_a_run_of_failed_nights_is_told_once(results, inbox, night):
    perfkit.triage("mute", "track_", results=results.path)
    for at, problem in enumerate(["no branch", "no branch", None, "no disk"], start=1_700_200_000):
        with results.store() as store:
            store.put(NIGHTS, Night(machine="box", started_at=at, ended_at=at, problem=problem))
        night(inbox.url)
    assert [
        message["message"].splitlines()[0].split(". ")[-1] for _, message in inbox.messages
    ] == ["no branch", "no disk"]


def test_a_culprits_message_says_why(tmp_path, inbox):
    project, *_ = slowed_project(tmp_path, perfkit={"notify": [inbox.url]})
    perfkit.nightly("main", config=project.config, no_build=True)
    ((_, message),) = inbox.messages
    assert f"Why: {SENTENCE}" in message["message"]
