"""The web application: its routes, its errors and its background work."""

import asyncio
import logging
import threading
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial

from fastapi import Depends, FastAPI, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer

from perfkit.errors import PerfkitError
from perfkit.tracker.alerts.triage import NotFoundError
from perfkit.web.access import Access
from perfkit.web.guard import Guard
from perfkit.web.jobs import JobQueue, JobRunner, QueueFull
from perfkit.web.live import LiveReport
from perfkit.web.routes.alerts import alert_routes
from perfkit.web.routes.common import ErrorBody, problems
from perfkit.web.routes.health import health_routes
from perfkit.web.routes.jobs import job_routes
from perfkit.web.routes.pages import page_routes
from perfkit.web.routes.series import series_routes
from perfkit.web.routes.triage import triage_routes

_log = logging.getLogger("uvicorn.error")
_STATUSES: dict[type[Exception], int] = {NotFoundError: 404, QueueFull: 429}


def create_app(live: LiveReport, access: Access, runner: JobRunner | None) -> FastAPI:
    """Without a runner, no job is run here."""
    queue = JobQueue(live.store_path)
    stopping = threading.Event()

    def follow_results() -> None:
        took = 0.0
        # Reading a long history again and again must not take a whole core from the nightly.
        while not stopping.wait(max(1.0, took)):
            began = time.monotonic()
            live.problem = _attempt(live.follow_results, live.problem)
            took = time.monotonic() - began

    def run_jobs() -> None:
        problem = None
        while runner and not stopping.wait(0.5):
            problem = _attempt(partial(runner.run_next, stopping), problem)

    @asynccontextmanager
    async def background(_: FastAPI) -> AsyncIterator[None]:
        threading.Thread(target=follow_results, daemon=True).start()
        jobs = threading.Thread(target=run_jobs, daemon=True)
        jobs.start()
        yield
        stopping.set()
        await asyncio.to_thread(jobs.join)

    # FastAPI's own documentation pages would load their scripts from a CDN.
    app = FastAPI(title="perfkit", version="1", docs_url=None, redoc_url=None, lifespan=background)
    app.add_middleware(Guard, access=access)
    app.add_exception_handler(PerfkitError, _refusal)
    app.add_exception_handler(RequestValidationError, _wrong_field)

    @app.get("/healthz", responses={503: {"model": ErrorBody}})
    async def healthz() -> dict[str, str]:
        """Whether the service keeps up with the results. It needs no token."""
        if live.problem is not None:
            raise HTTPException(503, "the results cannot be read; see the server's log")
        return {"status": "ok"}

    # The guard checks the token; this only puts it in the description.
    described = [Depends(HTTPBearer(auto_error=False))] if access.token else []
    routers = (
        health_routes(live),
        series_routes(live),
        alert_routes(live),
        triage_routes(live),
        job_routes(live, queue),
    )
    for router in routers:
        app.include_router(
            router, prefix="/api/v1", dependencies=described, responses=problems(401, 403, 422)
        )
    app.include_router(page_routes(live))
    return app


def _attempt(work: Callable[[], None], last_problem: str | None) -> str | None:
    """Return what went wrong, and log it if it is new. The next attempt may go better."""
    try:
        work()
    except Exception as error:
        if str(error) != last_problem:
            _log.warning("%s", error, exc_info=not isinstance(error, PerfkitError))
        return str(error)
    return None


async def _refusal(_: Request, error: Exception) -> JSONResponse:
    return _problem(_STATUSES.get(type(error), 409), str(error))


async def _wrong_field(_: Request, error: Exception) -> JSONResponse:
    assert isinstance(error, RequestValidationError)
    faults = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()[:5])
    return _problem(422, "; ".join(faults))


def _problem(status: int, detail: str) -> JSONResponse:
    # JSON can carry a lone surrogate, and the detail may quote it.
    return JSONResponse({"detail": detail.encode(errors="replace").decode()}, status)
