"""What the routes share."""

import base64
from contextlib import suppress
from typing import Annotated, Any

from fastapi import Depends, Query, Request
from pydantic import BaseModel, ConfigDict, Field

Id = Annotated[str, Field(pattern=r"^[0-9a-f-]{4,64}$")]
Limit = Annotated[int, Query(ge=1, le=10_000)]
Offset = Annotated[int, Query(ge=0, le=1_000_000_000)]
DEFAULT_LIMIT = 500


def _login_name(request: Request) -> str | None:
    """The user name that a browser sent with the token."""
    scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
    with suppress(ValueError):
        if scheme.lower() == "basic":
            return base64.b64decode(credentials).partition(b":")[0].decode()[:100] or None
    return None


LoginName = Annotated[str | None, Depends(_login_name)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class ErrorBody(BaseModel):
    detail: str = Field(description="The cause and the remedy, in one line.")


_MEANINGS = {
    400: "The body is not JSON.",
    401: "The token is missing or wrong.",
    403: "The Host is foreign, or the write comes from another site.",
    404: "Nothing has this id.",
    409: "The request is well-formed, but cannot be carried out.",
    413: "The body is too large.",
    415: "The body is not declared as JSON.",
    422: "A field is wrong.",
    429: "The queue is full.",
}


def problems(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": ErrorBody, "description": _MEANINGS[status]} for status in statuses}


WRITE_PROBLEMS = problems(400, 404, 409, 413, 415)
