"""Keeps secrets from builds and benchmarks, and out of what is said of their failures."""

import os
import re
from collections.abc import Iterator
from itertools import takewhile
from operator import eq

QUEUE_VARIABLE = "PERFKIT_QUEUE"
TOKEN_VARIABLE = "PERFKIT_TOKEN"
OWN_SECRETS = (QUEUE_VARIABLE, TOKEN_VARIABLE, "PERFKIT_NOTIFY")
MASK = "***"

_SECRET_WORDS = (
    r"token(?!iz)|secret|passw|passphrase|credential|authorization|cookie|webhook|apikey"
    r"|(?<![a-z])(?:key|pass|pat|auth|dsn|sig|signature)(?![a-z])"
)
_SECRET_NAME = re.compile(rf"{_SECRET_WORDS}|_pwd$", re.IGNORECASE)
# A shorter value is a switch or a count, and masking it would garble every message.
_MIN_SECRET_LENGTH = 6
# Messages abbreviate long values, so this much of a secret's start or end gives it away.
_TELLING_LENGTH = 12
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/\s]+(?=@)")
_URL_PARAMETER = re.compile(r"""([?&]([\w.-]{1,60})=)[^\s&"'<>]+""")
_HEADER = re.compile(r"(authorization\W{1,4}(?:basic|bearer|token) +)[\w.~+/=-]+", re.IGNORECASE)


def masked(text: str) -> str:
    """Hide the values of secret-looking variables, and the credentials in URLs and headers."""
    for secret in sorted(set(_secret_values()), key=len, reverse=True):
        text = text.replace(secret, MASK)
        if len(secret) > _TELLING_LENGTH and "://" not in secret:
            text = _mask_starts(_mask_starts(text, secret)[::-1], secret[::-1])[::-1]
    text = _URL_PARAMETER.sub(
        lambda at: at[1] + MASK if _SECRET_NAME.search(at[2]) else at[0], text
    )
    return _HEADER.sub(rf"\1{MASK}", _URL_CREDENTIALS.sub(MASK, text))


def without_credentials(url: str) -> str:
    """An ssh user is no secret, and the URL needs it."""
    return re.sub(r"^(https?://)[^/]+@", r"\1", url)


def _secret_values() -> Iterator[str]:
    for name, value in os.environ.items():
        names_a_file = value.startswith(os.sep) and os.path.exists(value)
        if (name in OWN_SECRETS or _SECRET_NAME.search(name)) and not names_a_file:
            # A key has several lines, and a list of URLs several words. Each may be quoted alone.
            parts = value.split() if name in OWN_SECRETS else value.splitlines()
            yield from (at for at in map(str.strip, parts) if len(at) >= _MIN_SECRET_LENGTH)


def _mask_starts(text: str, secret: str) -> str:
    while (start := text.find(secret[:_TELLING_LENGTH])) >= 0:
        end = start + sum(1 for _ in takewhile(bool, map(eq, text[start:], secret)))
        text = text[:start] + MASK + text[end:]
    return text
