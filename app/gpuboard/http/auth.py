"""Who is calling, what they may do, and the dependencies through which a route gets the lab."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from typing import Annotated
from urllib.parse import urlsplit

from fastapi import Depends, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from gpuboard.errors import Problem
from gpuboard.findings.watcher import Watcher
from gpuboard.lab import Lab, Scope, Token
from gpuboard.store import Store
from gpuboard.store.database import LOCK_SECONDS
from gpuboard.store.snapshot import Snapshot
from gpuboard.store.tokens import hash_secret

WRITING_THREADS = 16  # Of the 40 that all requests share.
_bearer = HTTPBearer(auto_error=False, description="A token from `gpuboard token create`")


async def _store(request: Request) -> Store:
    store: Store = request.app.state.store
    return store


def _snapshot(request: Request) -> Snapshot:
    store: Store = request.app.state.store
    return store.snapshot()


async def _watcher(request: Request) -> Watcher:
    watcher: Watcher = request.app.state.watcher
    return watcher


CurrentWatcher = Annotated[Watcher, Depends(_watcher)]
CurrentStore = Annotated[Store, Depends(_store)]
CurrentSnapshot = Annotated[Snapshot, Depends(_snapshot)]


async def _lab(snapshot: CurrentSnapshot) -> Lab:
    return snapshot.lab


async def caller(
    request: Request,
    snapshot: CurrentSnapshot,
    bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)],
) -> Token | None:
    secret = bearer.credentials if bearer else None
    if secret is None and (request.method in ("GET", "HEAD") or is_same_origin(request)):
        secret = request.cookies.get(cookie_name(request))
    token = find_token(snapshot, secret) if secret else None
    request.state.token = token
    return token


CurrentLab = Annotated[Lab, Depends(_lab)]
_Caller = Annotated[Token | None, Depends(caller)]


def find_token(snapshot: Snapshot, secret: str) -> Token | None:
    return snapshot.tokens.get(hash_secret(secret.strip()))


def is_same_origin(request: Request) -> bool:
    """Browsers send cookies with other sites' forms too, so a cookie alone cannot vouch for a write."""
    if site := request.headers.get("sec-fetch-site"):
        return site == "same-origin"
    return request.headers.get("origin", "").partition("://")[2] == urlsplit(public_url(request)).netloc


def public_url(request: Request) -> str:
    return str(request.app.state.settings.url or request.base_url).rstrip("/")


def cookie_name(request: Request) -> str:
    """A browser keeps one set of cookies for all of a host's ports, so each server needs its own name."""
    return f"gpuboard_{hash_secret(public_url(request))[:12]}"


def _require(token: Token | None, scope: Scope | None) -> Token:
    if token is None:
        raise Problem(
            401,
            "The token is missing, wrong or revoked. Send one as `Authorization: Bearer TOKEN`. "
            f"On the server, `gpuboard token create NAME --scope {scope or 'submit'}` makes one.",
        )
    if scope and token.scope not in (scope, "admin"):
        raise Problem(403, f"This needs the scope {scope}, and the token {token.name!r} has {token.scope}.")
    return token


@asynccontextmanager
async def turn_to_write(request: Request) -> AsyncIterator[None]:
    """A write holds a thread while it waits for the database. Further ones wait here, so reads find one."""
    turns: asyncio.Semaphore = request.app.state.turns
    try:
        async with asyncio.timeout(LOCK_SECONDS):
            await turns.acquire()
    except TimeoutError:
        raise Problem(503, "Too many writes are waiting for the database. Try again shortly.") from None
    try:
        yield
    finally:
        turns.release()


async def reader(request: Request, token: _Caller) -> None:
    if not request.app.state.settings.public:
        _require(token, "read")


async def submitter(token: _Caller) -> Token:
    return _require(token, "submit")


async def admin(request: Request, token: _Caller) -> AsyncIterator[Token]:
    token = _require(token, "admin")
    async with nullcontext() if request.method == "GET" else turn_to_write(request):
        yield token


async def holder(token: _Caller) -> Token:
    return _require(token, None)


Submitter = Annotated[Token, Depends(submitter)]
Admin = Annotated[Token, Depends(admin)]
Holder = Annotated[Token, Depends(holder)]


async def _body(request: Request, _token: Submitter) -> AsyncIterator[bytes]:
    """Read only once the token has passed, and whatever the Content-Type says."""
    body = await request.body()  # Before the turn, which a slow sender must not hold.
    async with turn_to_write(request):
        yield body


Body = Annotated[bytes, Depends(_body)]
