from concurrent.futures import ThreadPoolExecutor

import pytest

import perfkit
from tests.support.results import Results, commit, noisy
from tests.support.server import eventually, serving
from tests.support.tracked_project import COMMITS, CULPRIT, SLOWED


@pytest.fixture
def alert(server):
    return next(each for each in server.get("alerts")["alerts"] if each["benchmark"] == SLOWED)


def test_series_are_listed_searched_and_paged(server, project):
    assert server.client.get("/healthz").json() == {"status": "ok"}
    page = server.get("series", q="TIME_", limit=3, offset=2)
    assert (page["total"], len(page["series"])) == (4, 2)
    series = server.get(f"series/{page['series'][0]['id']}")
    assert len(series["values"]) == len(series["commits"]) == COMMITS - 1
    assert series["commits"][-1] == project.commits[-1]


def test_an_alert_comes_with_its_investigation_and_its_incident(server, project, alert):
    bisection = server.get(f"alerts/{alert['id']}")["investigation"]["bisection"]
    assert bisection["culprit"] == project.commits[CULPRIT]
    assert alert["id"] in server.get("incidents")["incidents"][0]["alerts"]
    assert server.get("alerts", status="fixed") == {"total": 0, "alerts": []}


def test_the_server_and_the_command_line_see_each_others_triage(server, project, alert):
    answer = server.post("triage", action="dismiss", id=alert["id"], note="flaky").json()
    assert [each["status"] for each in answer["alerts"]] == ["dismissed"]
    stored = {each.id: each for each in perfkit.alerts(config=project.config).alerts}
    assert stored[alert["id"]].note == "flaky"
    perfkit.triage("reopen", alert["id"], config=project.config)
    assert server.get(f"alerts/{alert['id']}")["status"] == "confirmed"


def test_a_series_is_muted_and_a_point_excluded(server, project, alert):
    series = server.get(f"alerts/{alert['id']}")["series_id"]
    point = project.commits[3]
    for mute, exclude, muted, excluded in [
        ("mute", "exclude", True, [point]),
        ("unmute", "include", False, []),
    ]:
        server.post("triage", action=mute, id=alert["id"])
        server.post("triage", action=exclude, id=series, commit=point[:8])
        after = server.get(f"series/{series}")
        assert (after["muted"], after["excluded"]) == (muted, excluded)


@pytest.mark.parametrize(
    ("change", "status", "cause"),
    [
        ({"id": "0123456789abc"}, 404, "no alert or incident"),
        ({"action": "delete"}, 422, "action"),
        ({"note": "x" * 2001}, 422, "2000"),
        ({"action": "exclude"}, 409, "need a commit"),
    ],
)
def test_bad_triage_is_refused_with_its_cause(server, alert, change, status, cause):
    response = server.post("triage", **{"action": "accept", "id": alert["id"], **change})
    assert response.status_code == status
    assert cause in response.json()["detail"]


def test_only_the_reports_own_files_are_served(server):
    assert server.client.get("/figures/history.png").content.startswith(b"\x89PNG")
    assert server.client.get("/assets/%2e%2e/site.py").status_code == 404


def test_the_health_check_fails_while_the_configuration_is_broken(server, project):
    sound = project.config.read_text()
    project.config.write_text("{")
    eventually(lambda: server.client.get("/healthz").status_code == 503)
    assert server.get("series")["total"] == 8
    project.config.write_text(sound.replace('"net"', '"renamed"'))
    eventually(lambda: server.client.get("/healthz").is_success)
    assert "renamed" in server.client.get("/").text


def test_no_update_is_lost_while_clients_triage_and_results_arrive(tmp_path):
    results = Results(tmp_path / "results").extend({"time_a": noisy((1, 15), (2, 15))})
    with serving("--results", results.path) as server:
        [alert] = server.get("alerts")["alerts"]

        def visit(number):
            note = str(number)
            assert server.post("triage", action="accept", id=alert["id"], note=note).is_success
            assert server.client.get("/").is_success
            decisions = server.get(f"alerts/{alert['id']}")["decisions"]
            assert note in [each["note"] for each in decisions]

        with ThreadPoolExecutor(20) as clients:
            visits = clients.map(visit, range(60))
            for index in range(30, 35):
                results.write(index, {"time_a": 2.0})
                results.record()
            list(visits)

        detail = server.get(f"alerts/{alert['id']}")
        assert sorted(int(each["note"]) for each in detail["decisions"]) == list(range(60))
        eventually(lambda: server.get(f"series/{detail['series_id']}")["commits"][-1] == commit(34))
        assert "git repository" in server.post("jobs", alert=alert["id"]).json()["detail"]
