"""The web application: its routes, its errors and its background work."""

import asyncio
import threading
from collections.abc import AsyncIterator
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
from perfkit.web.jobs.queue import JobQueue, QueueFull
from perfkit.web.jobs.runner import Executor, Runner
from perfkit.web.live import LiveReport
from perfkit.web.repeater import Repeater
from perfkit.web.routes.alerts import alert_routes
from perfkit.web.routes.common import Problem, problems
from perfkit.web.routes.jobs import job_routes
from perfkit.web.routes.pages import page_routes
from perfkit.web.routes.series import series_routes
from perfkit.web.routes.triage import triage_routes

_STATUSES: dict[type[Exception], int] = {NotFoundError: 404, QueueFull: 429}


def create_app(live: LiveReport, access: Access, execute: Executor | None) -> FastAPI:
    """Without an executor, no job is run here."""
    queue = JobQueue(live.store_path)
    stopping = threading.Event()
    # Reading a long history again and again must not take a whole core from the nightly.
    follower = Repeater(live.follow_results, rest=lambda took: max(1.0, took))

    @asynccontextmanager
    async def background(_: FastAPI) -> AsyncIterator[None]:
        follower.start(stopping)
        runner = execute and Repeater(
            partial(Runner(queue, execute).run_next, stopping), rest=lambda _: 0.5
        ).start(stopping)
        yield
        stopping.set()
        if runner:
            await asyncio.to_thread(runner.join)

    # FastAPI's own documentation pages would load their scripts from a CDN.
    app = FastAPI(title="perfkit", version="1", docs_url=None, redoc_url=None, lifespan=background)
    app.add_middleware(Guard, access=access)
    app.add_exception_handler(PerfkitError, _refusal)
    app.add_exception_handler(RequestValidationError, _wrong_field)

    @app.get("/healthz", responses={503: {"model": Problem}})
    async def healthz() -> dict[str, str]:
        """Whether the service keeps up with the results. It needs no token."""
        if follower.problem is not None:
            raise HTTPException(503, "the results cannot be read; see the server's log")
        return {"status": "ok"}

    # The guard checks the token; this only puts it in the description.
    described = [Depends(HTTPBearer(auto_error=False))] if access.token else []
    routers = series_routes(live), alert_routes(live), triage_routes(live), job_routes(live, queue)
    for router in routers:
        app.include_router(
            router, prefix="/api/v1", dependencies=described, responses=problems(401, 403, 422)
        )
    app.include_router(page_routes(live))
    return app


async def _refusal(_: Request, error: Exception) -> JSONResponse:
    return _problem(_STATUSES.get(type(error), 409), str(error))


async def _wrong_field(_: Request, error: Exception) -> JSONResponse:
    assert isinstance(error, RequestValidationError)
    faults = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()[:5])
    return _problem(422, "; ".join(faults))


def _problem(status: int, detail: str) -> JSONResponse:
    # JSON can carry a lone surrogate, and the detail may quote it.
    return JSONResponse({"detail": detail.encode(errors="replace").decode()}, status)
