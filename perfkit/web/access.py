"""Who may talk to the service: the address that it binds, its host names and its token."""

import base64
import hmac
import secrets
import socket
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from ipaddress import ip_address
from typing import Self
from urllib.parse import urlsplit

from perfkit.errors import PerfkitError

MIN_TOKEN_LENGTH = 16
_MAKE_A_TOKEN = "give none, so that one is made, or the output of `openssl rand -hex 24`"


@dataclass(frozen=True)
class Access:
    token: str | None = field(default=None, repr=False)
    exposed: bool = False
    """Bound to more than loopback."""
    names: frozenset[str] = frozenset()
    """Host names, besides localhost, by which the service is reached."""

    @classmethod
    def for_address(
        cls, host: str, token: str | None, names: Iterable[str] = (), *, no_token: bool = False
    ) -> Self:
        """Given no token, it makes one, since every user of a machine can reach its loopback."""
        exposed = not _is_loopback(host)
        if no_token and exposed:
            raise PerfkitError(
                f"serving on {host!r} lets other machines in, which needs a token; "
                "leave out --no-token"
            )
        if no_token and token:
            raise PerfkitError("--no-token contradicts --token or PERFKIT_TOKEN; leave one out")
        if not no_token:
            token = secrets.token_hex(24) if token is None else token
            if len(token) < MIN_TOKEN_LENGTH:
                problem = f"has under {MIN_TOKEN_LENGTH} characters" if token else "is empty"
                raise PerfkitError(f"the token {problem}; {_MAKE_A_TOKEN}")
        own = [host, socket.gethostname()] if exposed else []
        return cls(token or None, exposed, frozenset(map(_host_name, [*own, *names])) - {""})

    def knows_host(self, header: str) -> bool:
        """A foreign name that resolves to us is how a hostile page would get round the browser."""
        name = _host_name(header)
        return name in self.names or _is_loopback(name) or (self.exposed and _is_address(name))

    def is_own_origin(self, origin: str, host: str) -> bool:
        # A proxy may rewrite Host, and leave Origin as the name that the user typed.
        address = origin.partition("://")[2].lower()
        return address == host.lower() or address in self.names

    @property
    def cookie(self) -> tuple[str, str]:
        """What a browser keeps once it has followed the link. It does not give the token away."""
        name, value = (
            hmac.new((self.token or "").encode(), part, "sha256").hexdigest()
            for part in (b"name", b"value")
        )
        return f"perfkit-{name[:8]}", value

    def is_token(self, offered: str) -> bool:
        return bool(self.token and hmac.compare_digest(offered.encode(), self.token.encode()))

    def accepts(self, authorization: str, cookies: Mapping[str, str]) -> bool:
        if self.token is None:
            return True
        name, value = self.cookie
        has_cookie = hmac.compare_digest(cookies.get(name, "").encode(), value.encode())
        return has_cookie or hmac.compare_digest(_offered_token(authorization), self.token.encode())


def _offered_token(authorization: str) -> bytes:
    """Scripts send it as a bearer token; browsers, as the password of any user."""
    scheme, _, credentials = authorization.partition(" ")
    if scheme.lower() == "bearer":
        return credentials.strip().encode("latin-1")
    try:
        return base64.b64decode(credentials).partition(b":")[2]
    except ValueError:
        return b""


def _host_name(address: str) -> str:
    try:
        return urlsplit(address if "://" in address else f"//{address}").hostname or ""
    except ValueError:
        return ""


def _is_address(name: str) -> bool:
    try:
        ip_address(name)
    except ValueError:
        return False
    return True


def _is_loopback(name: str) -> bool:
    return name.lower() == "localhost" or (_is_address(name) and ip_address(name).is_loopback)
