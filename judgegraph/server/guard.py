"""Guard: what every request passes through before a route sees it."""

import asyncio

from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.responses import RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from judgegraph.pages.rendering import link
from judgegraph.server.access import TOKEN_VARIABLE, Access
from judgegraph.server.capacity import Capacity
from judgegraph.server.refusal import Refusal, is_for_programs

MAX_BODY_BYTES = 10_000_000
_BODY_SECONDS = 60
# Beyond the cases in progress, so that pages and feedback still work under a full load.
_SPARE_REQUESTS = 100
_OPEN_TO_ALL = ("/health", "/login", "/static/style.css", "/static/pages.js")
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; "
    "connect-src 'self'; img-src data:; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "private, no-cache",
}


class Guard:
    def __init__(self, app: ASGIApp, access: Access, concurrency: int) -> None:
        self._app = app
        self._access = access
        self._requests = Capacity(concurrency + _SPARE_REQUESTS, "requests in progress")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        try:
            await self._pass_on(Request(scope, receive), send_with_headers)
        except Refusal as refusal:
            await refusal.response(scope["path"])(scope, receive, send_with_headers)
        except ClientDisconnect:
            return

    async def _pass_on(self, request: Request, send: Send) -> None:
        scope, receive = request.scope, request.receive
        self._access.check_source(request)
        if scope["path"] not in _OPEN_TO_ALL and not self._access.admits(request):
            if is_for_programs(scope["path"]) or request.method != "GET":
                needed = f"Send the server's {TOKEN_VARIABLE} as `Authorization: Bearer TOKEN`."
                raise Refusal(401, needed)
            wanted = f"{request.url.path}?{request.url.query}".rstrip("?")
            login = link("login", then=None if wanted == "/" else wanted)
            return await RedirectResponse(login, 303)(scope, receive, send)

        with self._requests.places():
            waiting: list[Message] = [{"type": "http.request", "body": await _body_of(request)}]

            async def replay() -> Message:
                return waiting.pop() if waiting else await receive()

            return await self._app(scope, replay, send)


async def _body_of(request: Request) -> bytes:
    too_large = Refusal(413, f"The body is over the limit of {MAX_BODY_BYTES:,} bytes.")
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > MAX_BODY_BYTES:
                    raise too_large
    except TimeoutError:
        raise Refusal(408, f"The body did not arrive within {_BODY_SECONDS} seconds.") from None
    return bytes(body)
