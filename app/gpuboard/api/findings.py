"""Findings, what admins do about them, and a machine's repair record."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated
from uuid import UUID

from fastapi import APIRouter, Depends, Query, Response
from pydantic import BaseModel, ConfigDict, Field

from gpuagent.report import Reason
from gpuboard.findings.evidence import Evidence
from gpuboard.findings.finding import Finding
from gpuboard.findings.kinds import KINDS
from gpuboard.findings.watcher import CurrentFindings
from gpuboard.http.auth import Admin, CurrentStore, CurrentWatcher, reader
from gpuboard.http.finding_filter import FindingFilter
from gpuboard.http.responses import json_response
from gpuboard.store.runs import Page
from gpuboard.views.repair_record import EpisodeView, repair_record

router = APIRouter(prefix="/api/v1", tags=["findings"], dependencies=[Depends(reader)])


class FindingParameters(FindingFilter):
    cursor: str | None = Field(None, description="The `next` of the page before")
    limit: int = Field(100, ge=1, le=1000)


class Note(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    note: Reason | None = Field(None, description="What was done about it")


class Acknowledgement(Note):
    seen: str | None = Field(None, description="The finding's `seen`. If it has worsened since, 409")


class EpisodeParameters(BaseModel):
    machine: str = Field(description="A machine's id or name")
    cursor: str | None = Field(None, pattern=r"^[0-9]{1,9}$", description="The `next` of the page before")
    limit: int = Field(100, ge=1, le=1000)


@dataclass(slots=True)
class AcknowledgementView:
    at: datetime
    by: str
    note: str | None


@dataclass(slots=True)
class FindingView:
    id: str
    kind: Annotated[str, Field(json_schema_extra={"enum": list(KINDS)})]
    summary: str
    machines: list[str]
    machine_ids: list[str]
    devices: list[int]
    cards: list[str]
    since: datetime
    effect: float | None
    cause: str | None
    run: UUID
    acknowledged: AcknowledgementView | None
    evidence: Evidence
    effects: dict[str, float]
    notes: list[AcknowledgementView]
    seen: str


@router.get("/findings", response_model=Page[FindingView])
def get_findings(watcher: CurrentWatcher, query: Annotated[FindingParameters, Query()]) -> Response:
    """What needs a person, gravest kind first. Every run stored before the request counts."""
    current = watcher.current()
    passing = sorted((f for f in query.select(current) if _cursor(f) > (query.cursor or "")), key=_cursor)
    shown = passing[: query.limit]
    following = _cursor(shown[-1]) if len(passing) > len(shown) else None
    return json_response(Page([view_finding(current, finding) for finding in shown], following))


@router.get("/findings/{finding_id}", response_model=FindingView)
def get_finding(watcher: CurrentWatcher, finding_id: str) -> Response:
    current = watcher.current()
    return json_response(view_finding(current, current.find(finding_id)))


@router.post("/findings/{finding_id}/acknowledge", response_model=FindingView)
def acknowledge(
    watcher: CurrentWatcher, token: Admin, finding_id: str, body: Acknowledgement | None = None
) -> Response:
    """Take a finding off the open list, until its fault worsens or happens again."""
    watcher.acknowledge(finding_id, token.name, body.note if body else None, body.seen if body else None)
    return get_finding(watcher, finding_id)


@router.post("/findings/{finding_id}/reopen", response_model=FindingView)
def reopen(watcher: CurrentWatcher, token: Admin, finding_id: str, body: Note | None = None) -> Response:
    """Put an acknowledged finding back on the open list."""
    watcher.remark([finding_id], "reopened", token.name, body.note if body else None)
    return get_finding(watcher, finding_id)


@router.post("/findings/{finding_id}/notes", response_model=FindingView)
def add_note(watcher: CurrentWatcher, token: Admin, finding_id: str, body: Note) -> Response:
    """Add a note, and leave the finding as it is."""
    watcher.remark([finding_id], "noted", token.name, body.note)
    return get_finding(watcher, finding_id)


@router.get("/episodes", response_model=Page[EpisodeView])
def get_episodes(
    watcher: CurrentWatcher, store: CurrentStore, query: Annotated[EpisodeParameters, Query()]
) -> Response:
    """A machine's repair record, newest first."""
    machine, start = watcher.current().context.lab.machine(query.machine), int(query.cursor or 0)
    record = repair_record(store, machine.id, query.limit + 1, start)
    following = str(start + query.limit) if len(record) > query.limit else None
    return json_response(Page(record[: query.limit], following))


def _cursor(finding: Finding) -> str:
    """An order that does not move while runs arrive."""
    return f"{list(KINDS).index(finding.kind.name):02}{finding.id}"


def view_finding(current: CurrentFindings, finding: Finding) -> FindingView:
    episode = current.episodes[finding]
    given = episode.acknowledged
    return FindingView(
        id=finding.id,
        kind=finding.kind.name,
        summary=finding.summary,
        machines=[machine.name for machine in finding.machines],
        machine_ids=[machine.id for machine in finding.machines],
        devices=[device.key for device in finding.devices],
        cards=sorted({device.card.slug for device in finding.devices}),
        since=finding.since,
        effect=finding.effect,
        cause=finding.cause,
        run=finding.run,
        acknowledged=AcknowledgementView(given.at, given.by or "", given.text) if given else None,
        evidence=finding.evidence(),
        effects=dict(finding.effects),
        notes=[AcknowledgementView(one.at, one.by or "", one.text) for one in episode.remarks if one.text],
        seen=episode.seen,
    )
