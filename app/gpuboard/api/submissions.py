"""The routes that a submit token may use."""

import codecs
import logging
from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, Header, Query, Request, Response
from pydantic import AwareDatetime, BaseModel

from gpuagent import report
from gpuboard.documents import parse_run
from gpuboard.errors import Problem
from gpuboard.findings.receipt import standing
from gpuboard.http.auth import Body, CurrentStore, Holder, Submitter, public_url
from gpuboard.http.responses import json_response
from gpuboard.importers.receipt import ImportReceipt
from gpuboard.importers.storing import import_timings
from gpuboard.lab import Scope
from gpuboard.store.ingest import compress, ingest

logger = logging.getLogger(__name__)
router = APIRouter(prefix="/api/v1", tags=["submit"])
_CLOCK = "The time now on the clock that dated the run. If it is wrong, the run's date is corrected"
SendersClock = Annotated[AwareDatetime | None, Header(alias=report.CLOCK_HEADER, description=_CLOCK)]


class TokenIdentity(BaseModel):
    name: str
    scope: Scope


@router.get("/token")
async def check_token(token: Holder) -> TokenIdentity:
    """The name and scope of the token that was sent."""
    return TokenIdentity(name=token.name, scope=token.scope)


@router.post(
    "/runs",
    status_code=201,
    response_model=report.Receipt,
    responses={200: {"model": report.Receipt, "description": "This run was already stored"}},
    openapi_extra={
        "requestBody": {
            "required": True,
            "content": {"application/json": {"schema": {"$ref": "#/components/schemas/Run"}}},
        }
    },
)
def post_run(
    request: Request, store: CurrentStore, token: Submitter, body: Body, clock: SendersClock = None
) -> Response:
    """Store a run. It is on disk when the answer comes, and sending it again is harmless."""
    clock_offset = clock - datetime.now(UTC) if clock else None
    document = body.removeprefix(codecs.BOM_UTF8)
    run, compressed = parse_run(document), compress(document)
    with store.change() as change:
        stored = ingest(change, run, compressed, token.key, clock_offset=clock_offset)
    if stored.new:
        logger.info(
            "Stored run %s of %r on %r, token %r", run.id, run.device.name, run.machine.name, token.name
        )
    lab = store.lab()
    receipt = report.Receipt(
        id=run.id,
        url=f"{public_url(request)}/runs/{run.id}",
        card=None,
        standing=None,
        slot=run.device.pci_address,
    )
    if device := lab.devices.get(stored.device):
        receipt.card, receipt.standing = device.card.slug, standing(lab, device, run)
    return json_response(receipt, 201 if stored.new else 200)


@router.post(
    "/imports",
    status_code=201,
    response_model=ImportReceipt,
    responses={200: {"model": ImportReceipt, "description": "A dry run, or nothing was new"}},
    openapi_extra={
        "requestBody": {
            "required": True,
            "content": {
                "text/csv": {"schema": {"type": "string"}},
                "application/octet-stream": {"schema": {"type": "string", "format": "binary"}},
            },
        }
    },
)
def post_import(
    store: CurrentStore,
    token: Submitter,
    body: Body,
    dry_run: Annotated[bool, Query(description="Show what was understood and store nothing")] = False,
    replace: Annotated[bool, Query(description="Correct the stored results that differ; for admins")] = False,
) -> Response:
    """Store timings from other software, sent as CSV, a workbook or a clpeak log."""
    if replace and token.scope != "admin":
        raise Problem(403, "Replacing retracts runs, so it needs an admin token.", field="replace")
    receipt = import_timings(store, body, dry_run=dry_run, replace=replace, token=token.key)
    return json_response(receipt, 201 if receipt.runs else 200)
