"""Adding results in the browser. The page sends a file twice: to show what it holds, and to store it."""

from fastapi import APIRouter, Request, Response

from gpuboard.documents import count_values
from gpuboard.errors import Problem
from gpuboard.http.auth import Body, CurrentStore, Submitter
from gpuboard.importers.formats import kind_of
from gpuboard.importers.receipt import receipt_notes
from gpuboard.importers.run_file import import_runs
from gpuboard.importers.storing import import_timings
from gpuboard.lab import Token
from gpuboard.store import Store
from gpuboard.web.rendering import render

router = APIRouter(include_in_schema=False)
# Agents wait while a run file is stored.
MAX_RUNS = 100
MAX_FILE_VALUES = 2_000_000


@router.get("/add")
def upload_page(request: Request, _token: Submitter) -> Response:
    return render(request, "upload.html", max_bytes=request.app.state.settings.max_body_bytes)


@router.post("/add")
def upload(
    request: Request,
    store: CurrentStore,
    token: Submitter,
    body: Body,
    confirm: bool = False,
    replace: bool = False,
) -> Response:
    try:
        outcome = _import(store, token, body, confirm, replace)
    except Problem as problem:
        return render(request, "upload_outcome.html", problem.status, problem=problem)
    return render(request, "upload_outcome.html", 200, problem=None, stored=confirm, **outcome)


def _import(store: Store, token: Token, content: bytes, confirm: bool, replace: bool) -> dict[str, object]:
    kind = kind_of(content)
    if kind == "export":  # It holds tokens and prices, which no submitter may set.
        raise Problem(422, "This is the export of a lab. Load it on the server, with gpuboard import.")
    if kind == "runs":
        if count_values(content) > MAX_FILE_VALUES:
            raise Problem(413, f"The file has over {MAX_FILE_VALUES:,} values. Send it with gpuagent submit.")
        runs = import_runs(store, content, dry_run=not confirm, token=token.key, most=MAX_RUNS)
        return {"runs": runs, "results": [], "notes": []}
    # An admin is shown the corrections, and they are made only if the button named them.
    replace = token.scope == "admin" and (replace or not confirm)
    receipt = import_timings(store, content, dry_run=not confirm, replace=replace, token=token.key)
    return {"runs": [], "results": receipt.items, "notes": receipt_notes(receipt)}
