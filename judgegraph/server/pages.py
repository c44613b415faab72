"""What the routes of the web pages have in common."""

from typing import Annotated, Any

from fastapi import Path, Query
from starlette.responses import HTMLResponse, RedirectResponse

from judgegraph.pages.rendering import render

_LARGEST = 2**53
RowId = Annotated[int, Path(ge=0, le=_LARGEST)]
Place = Annotated[int | None, Query(ge=0, le=_LARGEST)]


def page(name: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    return HTMLResponse(render(name, **values), status)


def go_to(address: str) -> RedirectResponse:
    """After a form, so that loading the page again does not send it twice."""
    return RedirectResponse(address, 303)
