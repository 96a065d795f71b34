"""Keeps one comment on a GitHub pull request up to date."""

import json
import os
from collections.abc import Iterator
from itertools import count
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen

from perfkit.errors import PerfkitError

MAX_COMMENT_CHARACTERS = 65_000
_PAGE_SIZE = 100
_TIMEOUT_SECONDS = 30


class Refused(PerfkitError):
    pass


def keep_comment(number: int, name: str, text: str) -> str:
    """Write the comment of this name, or replace its text. Returns its address."""
    issues = f"repos/{_variable('GITHUB_REPOSITORY')}/issues"
    marker = f"<!-- perfkit {quote(name)} -->\n"
    if len(text) > MAX_COMMENT_CHARACTERS:
        text = f"This is cut short; the job's summary has it all.\n\n{text}"
    body = {"body": (marker + text)[:MAX_COMMENT_CHARACTERS]}
    for comment in _listed(f"{issues}/{number}/comments"):
        if (comment["body"] or "").replace("\r", "").startswith(marker) and _is_ours(comment):
            return str(_call("PATCH", f"{issues}/comments/{comment['id']}", body)["html_url"])
    return str(_call("POST", f"{issues}/{number}/comments", body)["html_url"])


def _is_ours(comment: dict[str, Any]) -> bool:
    """Anyone can paste the marker. A workflow's token writes as a bot, and has no user."""
    author = comment["user"] or {}
    try:
        return bool(
            author.get("type") == "Bot" or author.get("login") == _call("GET", "user")["login"]
        )
    except Refused:
        return False


def _listed(path: str) -> Iterator[dict[str, Any]]:
    for page in count(1):
        yield from (items := _call("GET", f"{path}?per_page={_PAGE_SIZE}&page={page}"))
        if len(items) < _PAGE_SIZE:
            return


def _call(method: str, path: str, body: dict[str, str] | None = None) -> Any:
    url = f"{os.environ.get('GITHUB_API_URL', 'https://api.github.com')}/{path}"
    headers = {"Accept": "application/vnd.github+json", "Content-Type": "application/json"}
    request = Request(url, json.dumps(body).encode() if body else None, headers, method=method)
    # A redirect must not carry the token to another host.
    request.add_unredirected_header("Authorization", f"Bearer {_variable('GITHUB_TOKEN')}")
    try:
        with urlopen(request, timeout=_TIMEOUT_SECONDS) as response:
            return json.load(response)
    except (OSError, ValueError) as error:
        if isinstance(error, HTTPError) and error.code in (401, 403, 404):
            raise Refused(
                f"GitHub refused the comment ({error}); give the job `pull-requests: write`"
            ) from None
        raise PerfkitError(f"GitHub did not take the comment ({error}); run again") from None


def _variable(name: str) -> str:
    if not (value := os.environ.get(name, "").strip()):
        raise PerfkitError(f"a comment needs ${name}; set it")
    return value
