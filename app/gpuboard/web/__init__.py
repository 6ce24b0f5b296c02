"""The pages: routes, Plotly figures and templates."""

from http import HTTPStatus

from fastapi import FastAPI, Request, Response

from gpuboard.errors import Problem
from gpuboard.web import assets, card, comparison, findings, links, machines, ranking, run, sign_in, upload
from gpuboard.web.rendering import render


def install(app: FastAPI) -> None:
    app.router.routes.append(assets.route)
    for module in (findings, ranking, comparison, card, machines, run, sign_in, upload):
        app.include_router(module.router)


def error_page(request: Request, problem: Problem) -> Response:
    heading = HTTPStatus(problem.status).phrase.capitalize()
    corrections = [(near, url) for near in problem.suggestions if (url := _corrected(request, problem, near))]
    return render(
        request, "error.html", problem.status, problem=problem, heading=heading, corrections=corrections
    )


def _corrected(request: Request, problem: Problem, suggestion: str) -> str | None:
    """This page's address with the mistyped name replaced."""
    field = problem.field or ""
    if typed := request.query_params.getlist(field):
        values = [suggestion if repr(value) in problem.message else value for value in typed]
        return links.changed_url(request, **{field: values})
    return {"card": f"/cards/{suggestion}", "machine": links.machine_url(suggestion)}.get(field)
