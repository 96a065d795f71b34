"""What the routes share."""

from typing import Annotated, Any

from fastapi import Query
from pydantic import BaseModel, ConfigDict, Field

Id = Annotated[str, Field(pattern=r"^[0-9a-f-]{4,64}$")]
Limit = Annotated[int, Query(ge=1, le=10_000)]
Offset = Annotated[int, Query(ge=0, le=1_000_000_000)]
DEFAULT_LIMIT = 500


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
