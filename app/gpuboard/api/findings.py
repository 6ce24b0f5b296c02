"""Findings, and acknowledging them."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, get_args
from uuid import UUID

from fastapi import APIRouter, Depends, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from gpuagent.report import Reason
from gpuboard.api.filters import chosen_cards, require_known
from gpuboard.findings.finding import Evidence, Finding, Kind
from gpuboard.findings.watcher import Board, Watcher
from gpuboard.http.auth import Admin, reader
from gpuboard.http.responses import json_response
from gpuboard.store.runs import Page

router = APIRouter(prefix="/api/v1", tags=["findings"], dependencies=[Depends(reader)])


async def _watcher(request: Request) -> Watcher:
    watcher: Watcher = request.app.state.watcher
    return watcher


CurrentWatcher = Annotated[Watcher, Depends(_watcher)]


class FindingFilter(BaseModel):
    kind: list[str] = Field([], max_length=100, description=", ".join(get_args(Kind)))
    machine: list[str] = Field([], max_length=100, description="A machine's id or name")
    card: list[str] = Field([], max_length=100, description="A card's slug")
    acknowledged: bool = Field(False, description="List the acknowledged findings instead of the open ones")

    def select(self, board: Board) -> list[Finding]:
        lab = board.survey.lab
        require_known("kind", self.kind, get_args(Kind))
        cards = chosen_cards(lab, self.card)
        machines = {machine for name in self.machine for machine in lab.machines_called(name)}
        return [
            finding
            for finding in board.findings
            if (finding in board.acknowledged) == self.acknowledged
            and (not self.kind or finding.kind in self.kind)
            and (not machines or not machines.isdisjoint(finding.machines))
            and (not cards or any(device.card.slug in cards for device in finding.devices))
        ]


class FindingParameters(FindingFilter):
    cursor: str | None = Field(None, description="The `next` of the page before")
    limit: int = Field(100, ge=1, le=1000)


class Note(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    note: Reason | None = Field(None, description="What was done about it")


@dataclass(slots=True)
class AcknowledgementView:
    at: datetime
    by: str
    note: str | None


@dataclass(slots=True)
class FindingView:
    id: str
    kind: Kind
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


@router.get("/findings", response_model=Page[FindingView])
def get_findings(watcher: CurrentWatcher, query: Annotated[FindingParameters, Query()]) -> Response:
    """What needs a person, gravest kind first. Every run stored before the request counts."""
    board = watcher.board()
    passing = sorted((f for f in query.select(board) if _place(f) > (query.cursor or "")), key=_place)
    shown = passing[: query.limit]
    following = _place(shown[-1]) if len(passing) > len(shown) else None
    return json_response(Page([_view(board, finding) for finding in shown], following))


@router.get("/findings/{finding_id}", response_model=FindingView)
def get_finding(watcher: CurrentWatcher, finding_id: str) -> Response:
    board = watcher.board()
    return json_response(_view(board, board.find(finding_id)))


@router.post("/findings/{finding_id}/acknowledge", response_model=FindingView)
def acknowledge(watcher: CurrentWatcher, token: Admin, finding_id: str, body: Note | None = None) -> Response:
    """Take a finding off the open list, until its fault happens again."""
    board = watcher.acknowledge(finding_id, token.name, body.note if body else None)
    return json_response(_view(board, board.find(finding_id)))


def _place(finding: Finding) -> str:
    """An order that does not move while runs arrive."""
    return f"{get_args(Kind).index(finding.kind):02}{finding.id}"


def _view(board: Board, finding: Finding) -> FindingView:
    given = board.acknowledged.get(finding)
    return FindingView(
        id=finding.id,
        kind=finding.kind,
        summary=finding.summary,
        machines=[machine.name for machine in finding.machines],
        machine_ids=[machine.id for machine in finding.machines],
        devices=[device.key for device in finding.devices],
        cards=sorted({device.card.slug for device in finding.devices}),
        since=finding.since,
        effect=finding.effect,
        cause=finding.cause,
        run=finding.run,
        acknowledged=AcknowledgementView(given.at, given.by, given.note) if given else None,
        evidence=finding.evidence(),
    )
