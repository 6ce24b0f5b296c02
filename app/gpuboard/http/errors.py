"""Every error becomes one shape of JSON for programs, or a page for people."""

import logging
from collections.abc import Callable
from urllib.parse import urlencode

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from gpuboard.errors import Problem, invalid
from gpuboard.http.responses import json_response
from gpuboard.store.database import OUTAGES, cause

logger = logging.getLogger(__name__)
_FOR_PROGRAMS = ("/api/", "/metrics", "/healthz")
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "60"}, 503: {"Retry-After": "5"}}


class Error(BaseModel):
    status: int
    message: str
    field: str | None
    suggestions: list[str]


class ErrorBody(BaseModel):
    error: Error


def install(app: FastAPI, error_page: Callable[[Request, Problem], Response]) -> None:
    app.state.error_page = error_page
    for kind in (Problem, HTTPException, RequestValidationError, ClientDisconnect, *OUTAGES, Exception):
        app.add_exception_handler(kind, _handle)


def respond(request: Request, problem: Problem) -> Response:
    path, query = request.scope["path"], request.scope["query_string"].decode("latin-1")
    if path.startswith(_FOR_PROGRAMS):
        response = json_response({"error": vars(problem)}, problem.status)
    elif problem.status == 401:
        back = f"{path}?{query}".rstrip("?") if request.method == "GET" else "/"
        return RedirectResponse(f"/sign-in?{urlencode({'next': back})}", 303)
    else:
        response = request.app.state.error_page(request, problem)
    response.headers.update(_HEADERS.get(problem.status, {}))
    return response


async def _handle(request: Request, error: Exception) -> Response:
    response = respond(request, _as_missing_page(request, error) or _as_problem(error))
    if isinstance(error, HTTPException):
        response.headers.update(error.headers or {})
    return response


def _as_missing_page(request: Request, error: Exception) -> Problem | None:
    """To a person, a malformed id in a page's address is a page that does not exist."""
    path = request.scope["path"]
    is_malformed = isinstance(error, RequestValidationError) and error.errors()[0]["loc"][0] == "path"
    if is_malformed and not path.startswith(_FOR_PROGRAMS):
        return Problem(404, f"There is no page at {path[:200]}. The link may have been cut short.")
    return None


def _as_problem(error: Exception) -> Problem:
    if isinstance(error, Problem):
        return error
    if isinstance(error, RequestValidationError):
        return invalid([detail | {"loc": detail["loc"][1:]} for detail in error.errors()])
    if isinstance(error, HTTPException):
        return Problem(error.status_code, f"{error.detail}.")
    if isinstance(error, ClientDisconnect):
        return Problem(400, "The connection closed before the request was complete.")
    if isinstance(error, OUTAGES):
        logger.error("The database is unavailable: %s", cause(error))
        return Problem(503, "The database is unavailable or its disk is full. Try again shortly.")
    return Problem(500, "The server met an unexpected error. Its log has the details.")
