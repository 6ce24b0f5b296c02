"""Signing in from a browser. The cookie holds the token, so revoking the token ends the session."""

from datetime import timedelta
from typing import Annotated

from fastapi import APIRouter, Depends, Form, Query, Request, Response
from fastapi.responses import RedirectResponse

from gpuboard.http.auth import CurrentSnapshot, caller, cookie_name, find_token, public_url
from gpuboard.web.rendering import render

router = APIRouter(include_in_schema=False)
_SESSION = timedelta(days=90)


@router.get("/sign-in", dependencies=[Depends(caller)])
def sign_in_by_link(
    request: Request,
    snapshot: CurrentSnapshot,
    token: str | None = None,
    next_url: Annotated[str, Query(alias="next")] = "/",
) -> Response:
    if token is None:
        return render(request, "sign_in.html", next_url=_local(next_url), error=None)
    return sign_in(request, snapshot, token, next_url)


@router.post("/sign-in", dependencies=[Depends(caller)])
def sign_in(
    request: Request,
    snapshot: CurrentSnapshot,
    token: Annotated[str, Form()] = "",
    next_url: Annotated[str, Form(alias="next")] = "/",
) -> Response:
    found = find_token(snapshot, token)
    if found is None or (found.scope == "submit" and next_url != "/add"):
        error = (
            "That token can only submit runs. Use it under Add results."
            if found
            else "That token is unknown or was revoked."
        )
        return render(request, "sign_in.html", 403 if found else 401, next_url=_local(next_url), error=error)
    response = RedirectResponse(_local(next_url), 303)
    secure = request.url.scheme == "https" or public_url(request).startswith("https:")
    response.set_cookie(
        cookie_name(request), token.strip(), int(_SESSION.total_seconds()), secure=secure, httponly=True
    )
    return response


@router.post("/sign-out")
async def sign_out(request: Request) -> Response:
    response = RedirectResponse("/", 303)
    response.delete_cookie(cookie_name(request))
    return response


def _local(address: str) -> str:
    """A sign-in link must not lead to another site."""
    return address if address.startswith("/") and not address.startswith(("//", "/\\")) else "/"
