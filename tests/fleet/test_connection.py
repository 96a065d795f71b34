import socket

import pytest

import perfkit
from perfkit.errors import PerfkitError
from perfkit.fleet.connection import connect
from tests.support.commands import refusal
from tests.support.fleet import RedisServer


@pytest.fixture
def dead_port():
    """Ours, so that nobody else listens there."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("redis://:sesame@{at}", "no queue server answers at redis://127.0.0.1:"),
        ("redis://ada:open@sesame@{at}/2", "no queue server answers"),
        ("rediss://{at}?password=sesame", "no queue server answers"),
        ("unix://:sesame@{folder}/redis.sock", "no queue server answers"),
        ("redis://:sesame/x@{at}", "percent-encode"),
        ("redis://:sesame#x@{at}", "percent-encode"),
        ("redis://:sesame?x@{at}", "percent-encode"),
        ("redis://:[sesame@{at}", "percent-encode"),
        ("redis://127.0.0.1:sesame", "cannot be read"),
        ("redis://{at}/sesame", "cannot be read"),
        ("redis://{at}?sesame=1", "cannot be read"),
        ("http://:sesame@{at}", "cannot be read"),
        (":sesame@{at}", "cannot be read"),
    ],
)
def test_a_url_that_fails_is_explained_without_its_password(dead_port, tmp_path, url, cause):
    with pytest.raises(PerfkitError, match=cause) as caught:
        connect(url.format(at=f"127.0.0.1:{dead_port}", folder=tmp_path))
    assert "sesame" not in str(caught.value)
    assert caught.value.__suppress_context__


def test_a_wrong_password_and_a_missing_one_are_told(tmp_path):
    with RedisServer(tmp_path) as server:
        for login in (":guess@", ""):
            with pytest.raises(PerfkitError, match="refuses the login"):
                connect(f"redis://{login}127.0.0.1:{server.port}")


def test_a_worker_without_a_server_ends_with_one_line(dead_port):
    line = refusal("worker", "--queue", f"redis://:sesame@127.0.0.1:{dead_port}")
    assert "start Redis or Valkey" in line
    assert "a worker needs a queue" in refusal("worker")


def test_a_machine_cannot_be_chosen_without_a_queue():
    with pytest.raises(PerfkitError, match="add --queue"):
        perfkit.bisect("a", "b", machine="arm")
