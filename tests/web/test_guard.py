import socket

import pytest

from perfkit import PerfkitError
from perfkit.web.access import Access
from perfkit.web.guard import MAX_BODY_BYTES
from tests.support.browser import chromium
from tests.support.commands import refusal
from tests.support.server import serving

TOKEN = "a-long-enough-secret"
JSON = {"Content-Type": "application/json"}
# It names no alert, so a request that passes the guard ends in 404.
WRITE = b'{"action": "accept", "id": "0123456789abc"}'


def write(server, content=WRITE, **headers):
    return server.client.post("/api/v1/triage", content=content, headers=JSON | headers).status_code


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "perf.example"])
def test_any_address_but_loopback_needs_a_token(host):
    with pytest.raises(PerfkitError, match="needs a token"):
        Access.for_address(host, None, no_token=True)
    assert Access.for_address(host, None).token
    assert Access.for_address(host, TOKEN).exposed


def test_a_short_token_and_a_taken_port_are_refused(tmp_path):
    assert "under 16" in refusal("serve", "--results", tmp_path, "--token", "short")
    assert "is empty" in refusal("serve", "--results", tmp_path, "--token", "")
    assert "is empty" in refusal("serve", "--results", tmp_path, env={"PERFKIT_TOKEN": ""})
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert "another --port" in refusal("serve", "--results", tmp_path, "--port", port)


def test_an_exposed_service_knows_addresses_and_its_own_names_only():
    access = Access.for_address("0.0.0.0", TOKEN, ["https://Perf.Example/"])
    assert access.knows_host("192.0.2.1:8750") and access.knows_host("perf.example")
    assert not access.knows_host("other.example") and not access.knows_host("")


@pytest.mark.parametrize("host", ["other.example", "localhost.other.example", "192.0.2.1", "[x"])
def test_a_foreign_host_header_can_neither_read_nor_write(server, host):
    assert server.client.get("/", headers={"Host": host}).status_code == 403
    assert write(server, Host=host) == 403


@pytest.mark.parametrize(
    ("header", "value", "status"),
    [
        ("Origin", "https://other.example", 403),
        ("Origin", "http://127.0.0.1:1", 403),
        ("Origin", "null", 403),
        ("Sec-Fetch-Site", "cross-site", 403),
        ("Sec-Fetch-Site", "same-site", 403),
        ("Content-Type", "text/plain", 415),
        ("Content-Type", "application/x-www-form-urlencoded", 415),
        ("Host", "localhost:9", 404),
    ],
)
def test_a_write_from_another_site_is_refused(server, header, value, status):
    assert write(server, **{header: value}) == status


def test_a_write_from_its_own_pages_passes(server):
    assert write(server, Origin=server.url.rstrip("/")) == 404


def test_other_sites_may_not_embed_the_pages_or_load_the_data(server):
    headers = server.client.get("/data/catalog.js").headers
    assert headers["Cross-Origin-Resource-Policy"] == "same-origin"
    assert "frame-ancestors 'none'" in headers["Content-Security-Policy"]


def test_a_body_has_a_limit_whether_or_not_it_announces_its_length(server):
    assert write(server, WRITE.ljust(MAX_BODY_BYTES)) == 404
    assert write(server, WRITE.ljust(MAX_BODY_BYTES + 1)) == 413
    assert write(server, iter([WRITE, b" " * MAX_BODY_BYTES])) == 413


@pytest.mark.parametrize("body", [b"", b"{", b"[" * 50_000, b"\xff", b'{"\\ud800": NaN}'], ids=len)
def test_a_malformed_body_is_the_clients_fault(server, body):
    assert write(server, body) in (400, 422)


def test_with_a_token_only_the_health_check_is_open(tmp_path):
    with serving("--results", tmp_path, env={"PERFKIT_TOKEN": TOKEN}) as server:
        get = server.client.get
        assert get("/healthz").status_code == 200
        assert get("/").status_code == write(server) == 401
        assert get("/", headers={"Authorization": f"Bearer {TOKEN}x"}).status_code == 401
        assert get("/", headers={"Authorization": b"Basic \xff"}).status_code == 401
        assert write(server, Authorization=f"Bearer {TOKEN}") == 404
        assert "perfkit nightly" in get("/", auth=("anyone", TOKEN)).text


def test_given_no_token_it_makes_one_and_its_link_signs_a_browser_in(tmp_path):
    with serving("--results", tmp_path, makes_token=True) as server, chromium() as browser:
        home, _, token = server.url.partition("?token=")
        assert len(token) >= 32
        page = browser.new_page()
        assert page.request.get(f"{home}api/v1/alerts").status == 401
        assert page.request.get(f"{home}api/v1/alerts?token={token}x").status == 401
        page.goto(server.url)
        assert (page.url, "perfkit nightly" in page.content()) == (home, True)
        assert page.evaluate("fetch('api/v1/alerts').then(answer => answer.status)") == 200
        assert token not in str(page.context.cookies())
