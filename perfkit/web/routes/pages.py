"""The report's own files."""

import mimetypes

from fastapi import APIRouter, HTTPException, Response

from perfkit.web.live import LiveReport


def page_routes(live: LiveReport) -> APIRouter:
    router = APIRouter(include_in_schema=False)

    @router.api_route("/{path:path}", methods=["GET", "HEAD"])
    def page(path: str) -> Response:
        path = path or "index.html"
        snapshot = live.current()
        content = snapshot.file(path)
        if content is None and path.endswith(".html"):
            return Response(snapshot.site.moved_page(path), 404, media_type="text/html")
        if content is None:
            raise HTTPException(404, "the report has no such page; start from the front page")
        # Browsers would save Markdown rather than show it.
        media_type = None if path.endswith(".md") else mimetypes.guess_type(path)[0]
        return Response(content, media_type=media_type or "text/plain")

    return router
