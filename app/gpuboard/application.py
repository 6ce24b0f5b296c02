"""The application factory."""

import asyncio
import gc
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, Depends, FastAPI, Response
from fastapi_offline import FastAPIOffline

from gpuagent import report
from gpuboard import web
from gpuboard.api import admin, dashboard, findings, machines, metrics, runs, submissions, verifications
from gpuboard.api.examples import add_examples
from gpuboard.api.filters import known_parameters
from gpuboard.findings.notifying import notifying
from gpuboard.findings.watcher import Watcher
from gpuboard.http import errors
from gpuboard.http.auth import WRITING_THREADS, CurrentLab
from gpuboard.http.middleware import RequestLimits
from gpuboard.http.responses import json_response
from gpuboard.settings import Settings
from gpuboard.store import Store

ROUTERS: list[APIRouter] = [
    submissions.router,
    runs.router,
    machines.router,
    verifications.router,
    findings.router,
    metrics.router,
    admin.router,
    dashboard.router,
]


def create_app(settings: Settings) -> FastAPI:
    app = FastAPIOffline(
        title="gpuboard",
        version=version("gpuboard"),
        lifespan=_lifespan,
        dependencies=[Depends(known_parameters)],
        redoc_url=None,
        static_url="/docs/static",
        responses={"default": {"model": errors.ErrorBody, "description": "An error"}},
    )
    app.state.settings = settings
    app.state.turns = asyncio.Semaphore(WRITING_THREADS)
    app.add_api_route("/healthz", health, tags=["health"])
    app.add_api_route("/healthz", health, methods=["HEAD"], include_in_schema=False)
    for router in ROUTERS:
        app.include_router(router)
    web.install(app)
    errors.install(app, web.error_page)
    app.add_middleware(RequestLimits, settings=settings)
    _describe_runs(app)
    return app


def create_worker() -> FastAPI:
    """What uvicorn calls in each worker process."""
    app = create_app(Settings())
    # The collector would otherwise walk every imported module now and then, for tens of milliseconds.
    gc.freeze()
    # One run makes a few thousand short-lived objects, which a lower threshold would take for lasting ones.
    gc.set_threshold(10_000)
    return app


async def health(_lab: CurrentLab) -> Response:
    """200 while the database answers, else 503. It needs no token."""
    return json_response({"status": "ok", "service": "gpuboard"})


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    with Store(app.state.settings.database_url) as store:
        app.state.store = store
        store.lab()
        with notifying(store, app.state.settings), Watcher(store) as app.state.watcher:
            yield


def _describe_runs(app: FastAPI) -> None:
    """POST /runs parses its own body, so FastAPI does not know the schema."""
    generate = app.openapi

    def openapi() -> dict[str, Any]:
        document = generate()
        schemas = document["components"]["schemas"]
        if "Run" not in schemas:
            run = report.Run.model_json_schema(ref_template="#/components/schemas/Run{model}")
            schemas.update({f"Run{name}": part for name, part in run.pop("$defs").items()}, Run=run)
            add_examples(document)
        return document

    app.openapi = openapi  # type: ignore[method-assign]
