"""Styles and scripts, plotly.js among them. All come from this server, under addresses that may be cached."""

import hashlib
import mimetypes
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import FileResponse
from starlette.routing import Route

from gpuboard.errors import Problem

# A Windows registry may call scripts plain text, which a browser refuses to run.
mimetypes.add_type("text/javascript", ".js")


@cache
def asset_paths() -> dict[str, Path]:
    plotly = Path(str(distribution("plotly").locate_file("plotly/package_data/plotly.min.js")))
    return {path.name: path for path in (plotly, *(Path(__file__).parent / "static").iterdir())}


@cache
def asset_url(name: str) -> str:
    with asset_paths()[name].open("rb") as file:
        return f"/static/{name}?v={hashlib.file_digest(file, 'sha256').hexdigest()[:12]}"


async def _asset(request: Request) -> FileResponse:
    path = asset_paths().get(request.path_params["name"])
    if path is None:
        raise Problem(404, "There is no such file.")
    return FileResponse(path, headers={"Cache-Control": "public, max-age=31536000, immutable"})


# Higher levels take twice the time over plotly.js, and save a tenth.
route = Route("/static/{name}", _asset, middleware=[Middleware(GZipMiddleware, compresslevel=3)])
