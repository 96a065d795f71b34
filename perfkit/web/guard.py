"""The checks that every request passes before it reaches a route."""

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from perfkit.web.access import Access

MAX_BODY_BYTES = 64 * 1024
_TOO_LARGE = f"the body is over {MAX_BODY_BYTES // 1024} KiB; send less"
_RESPONSE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    # Or any site could load the data files as scripts, and read them.
    "Cross-Origin-Resource-Policy": "same-origin",
    # Back would otherwise show a page as it was before a decision.
    "Cache-Control": "no-store",
}


class Guard:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app = app
        self._access = access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        refusal = self._refusal(scope["method"], scope["path"], Headers(scope=scope))
        return await (refusal or self._app)(scope, _limited(receive), _with_headers(send))

    def _refusal(self, method: str, path: str, headers: Headers) -> JSONResponse | None:
        if not self._access.knows_host(headers.get("host", "")):
            return _refuse(403, "unknown Host; start perfkit serve with --allow-host for it")
        if path != "/healthz" and not self._access.accepts(headers.get("authorization", "")):
            refusal = _refuse(401, "send the token, as a bearer token or as the password")
            refusal.headers["WWW-Authenticate"] = 'Basic realm="perfkit", charset="UTF-8"'
            return refusal
        if method in ("GET", "HEAD"):
            return None
        if self._is_cross_site(headers):
            return _refuse(403, "another site may not write; use the service's own pages")
        if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return _refuse(413, _TOO_LARGE)
        # No form can send this type, and no foreign script may without our consent.
        media_type = headers.get("content-type", "").partition(";")[0].strip().lower()
        if method == "POST" and media_type != "application/json":
            return _refuse(415, "send JSON, with `Content-Type: application/json`")
        return None

    def _is_cross_site(self, headers: Headers) -> bool:
        if "sec-fetch-site" in headers:
            return headers["sec-fetch-site"] != "same-origin"
        origin = headers.get("origin")
        return origin is not None and not self._access.is_own_origin(origin, headers["host"])


def _refuse(status: int, detail: str) -> JSONResponse:
    return JSONResponse({"detail": detail}, status)


def _limited(receive: Receive) -> Receive:
    """A chunked body announces no length, so it is counted as it comes."""
    size = 0

    async def counting() -> Message:
        nonlocal size
        message = await receive()
        size += len(message.get("body", b""))
        if size > MAX_BODY_BYTES:
            raise HTTPException(413, _TOO_LARGE)
        return message

    return counting


def _with_headers(send: Send) -> Send:
    async def sending(message: Message) -> None:
        if message["type"] == "http.response.start":
            MutableHeaders(scope=message).update(_RESPONSE_HEADERS)
        await send(message)

    return sending
