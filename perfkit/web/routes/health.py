"""`/health`."""

import time

from fastapi import APIRouter
from pydantic import BaseModel, Field

from perfkit.tracker.health import Notice, notices
from perfkit.web.live import LiveReport


class Health(BaseModel):
    problem: str | None = Field(description="Why the last good state is being served, if it is.")
    notices: list[Notice] = Field(description="What is wrong with each machine's measuring.")


def health_routes(live: LiveReport) -> APIRouter:
    router = APIRouter(tags=["health"])

    @router.get("/health")
    def get_health() -> Health:
        """Whether the service keeps up with the results, and each machine with its nights."""
        history = live.current().contents.history
        return Health(problem=live.problem, notices=notices(history, time.time()))

    return router
