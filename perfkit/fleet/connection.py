"""The connection to Redis or Valkey. No message from here holds the URL's password."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar
from urllib.parse import parse_qs, unquote, urlsplit

from redis import Redis, exceptions
from rq import Queue
from rq.serializers import JSONSerializer

from perfkit.errors import PerfkitError
from perfkit.fleet.messages import VERSION

PATIENCE_SECONDS = 120.0
"""How long a command under way waits for the server, or for a worker, to come back."""
KEPT_SECONDS = 24 * 3600
"""How long the server keeps what a killed command left there."""
_RETRY_SECONDS = 0.5
_NO_URL = (
    "the queue's URL cannot be read; write it as redis://[USER:PASSWORD@]HOST[:PORT][/DB], or with "
    "rediss:// or unix://, and percent-encode any / ? # @ [ ] in the password"
)

T = TypeVar("T")


class Unreachable(PerfkitError):
    pass


@dataclass(frozen=True)
class Server:
    redis: Redis = field(repr=False)
    address: str
    passwords: list[str] = field(repr=False)

    def machine_queue(self, machine: str) -> Queue:
        return self._queue(f"machine-{machine}")

    def worker_queue(self, worker: str) -> Queue:
        return self._queue(f"worker-{worker}")

    def attempt(self, action: Callable[[], T]) -> T:
        """Talk to the server, with its failures put into words."""
        try:
            return action()
        except exceptions.RedisError as error:
            raise self._explained(error) from None

    def persist(
        self, action: Callable[[], T], progress: Callable[[str], None], seconds: float | None = None
    ) -> T:
        """The same, again and again while the server is away. The action must bear repeating."""
        give_up_at = None
        while True:
            try:
                return self.attempt(action)
            except Unreachable:
                if give_up_at is None:
                    give_up_at = time.monotonic() + (seconds or PATIENCE_SECONDS)
                    progress(f"lost the queue at {self.address}; waiting for it")
                if time.monotonic() > give_up_at:
                    raise
                time.sleep(_RETRY_SECONDS)

    def _queue(self, name: str) -> Queue:
        return Queue(f"perfkit-{VERSION}-{name}", self.redis, serializer=JSONSerializer)

    def _explained(self, error: exceptions.RedisError) -> PerfkitError:
        if isinstance(error, exceptions.AuthenticationError):
            return PerfkitError(
                f"the queue at {self.address} refuses the login; correct the URL's user or password"
            )
        cause = str(error).rstrip(".")
        # A server may quote a command that it does not know, password and all.
        for password in self.passwords:
            cause = cause.replace(password, "***")
        if isinstance(error, exceptions.ConnectionError | exceptions.TimeoutError):
            return Unreachable(
                f"no queue server answers at {self.address} ({cause}); "
                "start Redis or Valkey there, or correct the URL"
            )
        return PerfkitError(
            f"the queue at {self.address} failed: {cause}; it must be Redis 6.2 or Valkey 7.2 or "
            "newer, writable and with memory to spare"
        )


def connect(url: str) -> Server:
    try:
        server = _server_at(url)
        server.attempt(server.redis.ping)
    except (ValueError, TypeError):  # Their texts may quote any part of the URL.
        raise PerfkitError(_NO_URL) from None
    return server


def replies_key(run: str) -> str:
    return f"perfkit:replies:{run}"


def _server_at(url: str) -> Server:
    parts = urlsplit(url)
    place = parts.path if parts.scheme == "unix" else parts.hostname
    # A bare / ? or # cuts a password short, and its first half would pass for the host.
    if not place or "@" in parts.path + parts.query + parts.fragment:
        raise ValueError
    if parts.scheme != "unix" and not f"0{parts.path.strip('/')}".isdecimal():
        raise ValueError
    address = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
    passwords = [unquote(parts.password or ""), *parse_qs(parts.query).get("password", [])]
    redis = Redis.from_url(url, socket_connect_timeout=5, socket_timeout=30)
    return Server(redis, address, [each for each in passwords if each])
