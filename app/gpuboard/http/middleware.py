"""What every request passes before it reaches a route, and the headers on every answer."""

import time
from collections import Counter

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gpuboard.errors import Problem
from gpuboard.http.errors import respond
from gpuboard.settings import Settings

SMALL_BODY_BYTES = 64 * 1024
_LARGE_BODY_PATHS = ("/api/v1/runs", "/api/v1/imports", "/add")
_POLICY = (
    b"default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
    b"base-uri 'none'; form-action 'self'; frame-ancestors 'none'; object-src 'none'"
)
# Swagger UI starts from an inline script. Its page shows nothing that a user has posted.
_DOCS_POLICY = _POLICY + b"; script-src 'self' 'unsafe-inline'"
_HEADERS = [(b"x-content-type-options", b"nosniff"), (b"referrer-policy", b"same-origin")]


class RequestLimits:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._settings = settings
        self._own_hosts = {"localhost", "127.0.0.1", "::1", settings.host.lower()}
        if settings.url and settings.url.host:
            self._own_hosts.add(settings.url.host.strip("[]"))
        self._minute = 0
        self._requests = Counter[str]()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        request = Request(scope)
        limit = self._settings.max_body_bytes if scope["path"] in _LARGE_BODY_PATHS else SMALL_BODY_BYTES
        problem = self._refusal(request)
        answer = respond(request, problem) if problem else self._app
        await answer(scope, _capped(request, receive, limit), _with_headers(send, scope["path"]))

    def _refusal(self, request: Request) -> Problem | None:
        # A page from another site can reach a loopback server by pointing its own name at 127.0.0.1.
        if self._settings.on_loopback and _host_name(request) not in self._own_hosts:
            message = (
                "This server does not answer to that host name. Set GPUBOARD_URL to the address you use."
            )
            return Problem(421, message, field="Host")
        if self._count(request) > self._settings.requests_per_minute:
            return Problem(429, f"The limit is {self._settings.requests_per_minute:,} requests a minute.")
        if "\0" in request.scope["path"] or b"%00" in request.scope["query_string"]:
            return Problem(400, "The address holds a NUL character.")
        return None

    def _count(self, request: Request) -> int:
        minute = _this_minute()
        if minute != self._minute:
            self._minute, self._requests = minute, Counter()
        address = request.client.host if request.client else ""
        self._requests[address] += 1
        return self._requests[address]


def _this_minute() -> int:
    return int(time.monotonic() // 60)


def _host_name(request: Request) -> str:
    host = request.headers.get("host", "").lower()
    return host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]


def _capped(request: Request, receive: Receive, limit: int) -> Receive:
    received = 0

    def check(size: int) -> None:
        if size > limit:
            raise HTTPException(413, f"The body is larger than the limit of {limit:,} bytes")

    async def receive_within_limit() -> Message:
        nonlocal received
        check(int(request.headers.get("content-length", 0)))
        message = await receive()
        received += len(message.get("body", b""))
        check(received)
        return message

    return receive_within_limit


def _with_headers(send: Send, path: str) -> Send:
    policy = (b"content-security-policy", _DOCS_POLICY if path == "/docs" else _POLICY)

    async def send_with_headers(message: Message) -> None:
        if message["type"] == "http.response.start":
            message["headers"] = [*message.get("headers", ()), policy, *_HEADERS]
            # What a browser kept, its Back button would show after signing out.
            MutableHeaders(scope=message).setdefault("cache-control", "no-store")
        await send(message)

    return send_with_headers
