"""The connection to Redis or Valkey. No message from here holds the URL's password."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from urllib.parse import parse_qs, unquote, urlsplit

from redis import Redis, exceptions

from perfkit.errors import PerfkitError

# The server keeps what a killed command left there for this long.
RETENTION_SECONDS = 24 * 3600
_BAD_URL = (
    "the queue's URL cannot be read; write it as redis://[USER:PASSWORD@]HOST[:PORT][/DB], or with "
    "rediss:// or unix://, and percent-encode any / ? # @ [ ] in the password"
)


class ServerUnreachable(PerfkitError):
    pass


@dataclass(frozen=True)
class QueueServer:
    redis: Redis = field(repr=False)
    address: str
    """The URL without the user and the password."""
    passwords: list[str] = field(repr=False)

    @contextmanager
    def explaining_errors(self) -> Iterator[None]:
        """Turn each of Redis's errors into one line with the remedy."""
        try:
            yield
        except exceptions.AuthenticationError:
            raise PerfkitError(
                f"the queue at {self.address} refuses the login; correct the URL's user or password"
            ) from None
        except exceptions.RedisError as error:
            cause = str(error).rstrip(".")
            # A server may quote a command that it does not know, password and all.
            for password in self.passwords:
                cause = cause.replace(password, "***")
            if isinstance(error, exceptions.ConnectionError | exceptions.TimeoutError):
                raise ServerUnreachable(
                    f"no queue server answers at {self.address} ({cause}); "
                    "start Redis or Valkey there, or correct the URL"
                ) from None
            raise PerfkitError(
                f"the queue at {self.address} failed: {cause}; it must be Redis 6.2 or Valkey 7.2 "
                "or newer, writable and with memory to spare"
            ) from None


def connect(url: str) -> QueueServer:
    try:
        server = _parse(url)
        with server.explaining_errors():
            server.redis.ping()
    except (ValueError, TypeError):  # Their texts may quote any part of the URL.
        raise PerfkitError(_BAD_URL) from None
    return server


def _parse(url: str) -> QueueServer:
    parts = urlsplit(url)
    place = parts.path if parts.scheme == "unix" else parts.hostname
    # A bare / ? or # cuts a password short, and its first half would pass for the host.
    if not place or "@" in parts.path + parts.query + parts.fragment:
        raise ValueError
    if parts.scheme != "unix" and not f"0{parts.path.strip('/')}".isdecimal():
        raise ValueError
    address = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
    passwords = [unquote(parts.password or ""), *parse_qs(parts.query).get("password", [])]
    # Each pending job waits for its result on a connection of its own.
    redis = Redis.from_url(url, socket_connect_timeout=5, socket_timeout=30, max_connections=10_000)
    return QueueServer(redis, address, [each for each in passwords if each])
