"""Refusal: an answer that is no result, as JSON for a program and as a page for a browser."""

from http import HTTPStatus

from starlette.responses import HTMLResponse, JSONResponse, Response

from judgegraph.pages.rendering import render
from judgegraph.schema.errors import NotFound, StoreError

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}


class Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.message = message.encode(errors="replace").decode()

    def response(self, path: str) -> Response:
        headers = _HEADERS.get(self.status)
        if is_for_programs(path):
            return JSONResponse({"detail": self.message}, self.status, headers)
        page = render("problem", title=HTTPStatus(self.status).phrase, message=self.message)
        return HTMLResponse(page, self.status, headers)


def refusal_for(error: Exception) -> Refusal:
    """For a `ConfigError`, or for what is a refusal already."""
    if isinstance(error, Refusal):
        return error
    if isinstance(error, StoreError):
        return Refusal(503, str(error))
    return Refusal(404 if isinstance(error, NotFound) else 422, str(error))


def is_for_programs(path: str) -> bool:
    return path.startswith(("/v1/", "/health", "/openapi.json"))
