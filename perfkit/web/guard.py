"""The checks that every request passes before it reaches a route."""

from urllib.parse import quote, urlencode

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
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
        answer = self._own_answer(Request(scope))
        return await (answer or self._app)(scope, _limited(receive), _with_headers(send))

    def _own_answer(self, request: Request) -> Response | None:
        method, path, headers = request.method, request.scope["path"], request.headers
        if not self._access.knows_host(headers.get("host", "")):
            return _refuse(403, "unknown Host; start perfkit serve with --allow-host for it")
        is_linked = self._access.is_token(request.query_params.get("token", ""))
        if is_linked and method == "GET" and "text/html" in headers.get("accept", ""):
            return self._sign_in(request)
        is_known = self._access.accepts(headers.get("authorization", ""), request.cookies)
        if not (is_known or is_linked or path == "/healthz"):
            remedy = "or send its token as a bearer token or as the password"
            refusal = _refuse(401, f"open the link that perfkit serve printed, {remedy}")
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

    def _sign_in(self, request: Request) -> Response:
        """Trade the link's token for a cookie, so that it does not stay in the address bar."""
        # A proxy may serve the pages under any prefix, so the new address is relative.
        page = quote(request.scope["path"].rpartition("/")[2])
        query = urlencode([at for at in request.query_params.multi_items() if at[0] != "token"])
        response = RedirectResponse(f"./{page}{query and f'?{query}'}", 303)
        response.set_cookie(*self._access.cookie, httponly=True, samesite="lax")
        return response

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
