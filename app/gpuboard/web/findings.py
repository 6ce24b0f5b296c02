"""The findings page."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import cycle
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Form, Query, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import Field

from gpuagent.report import MAX_REASON_LENGTH
from gpuboard.errors import Problem
from gpuboard.findings.evidence import Evidence, EvidencePoint
from gpuboard.findings.finding import Finding
from gpuboard.findings.kinds import KINDS
from gpuboard.findings.watcher import CurrentFindings
from gpuboard.http.auth import Admin, CurrentStore, CurrentWatcher, reader
from gpuboard.http.finding_filter import FindingFilter
from gpuboard.store.findings import result_position
from gpuboard.text import counted, listing, plural
from gpuboard.views.repair_record import finding_record
from gpuboard.web.charts import DASHES, Axis, Bar, Chart, Line, bar_chart, line_chart
from gpuboard.web.colours import NEUTRAL, card_colour
from gpuboard.web.links import url
from gpuboard.web.rendering import render

router = APIRouter(dependencies=[Depends(reader)], include_in_schema=False)

PAGE_SIZE = 10
_MACHINES_IN_LIST, _MACHINES_A_PAGE = 12, 1000
NoteField = Annotated[str, Form(max_length=MAX_REASON_LENGTH, pattern=r"^[^\x00]*$")]


class PageParameters(FindingFilter):
    page: int = Field(1, ge=1, le=1_000_000)


@router.get("/findings")
def findings_page(
    request: Request, watcher: CurrentWatcher, query: Annotated[PageParameters, Query()]
) -> Response:
    current = watcher.recent()
    passing = query.select(current)
    # Acknowledging shortens the list, perhaps to before the page that was open.
    page = min(query.page, max(1, math.ceil(len(passing) / PAGE_SIZE)))
    shown = passing[(page - 1) * PAGE_SIZE : page * PAGE_SIZE]
    counts = Counter(finding.kind for finding in query.model_copy(update={"kind": []}).select(current))
    return _render(
        request,
        current,
        shown,
        answer=_answer(current, passing, query),
        query=query,
        machines=slice(0, _MACHINES_IN_LIST),
        counts=counts,
        looks_for=listing(kind.looks_for for kind in KINDS.values()),
        page=page,
        more=len(passing) > page * PAGE_SIZE,
    )


@router.get("/findings/{finding_id}")
def finding_page(
    request: Request,
    watcher: CurrentWatcher,
    store: CurrentStore,
    finding_id: str,
    page: Annotated[int, Query(ge=1, le=1_000_000)] = 1,
    worsened: bool = False,
) -> Response:
    """One that has cleared keeps its address, since messages link to it."""
    current = watcher.recent()
    record = finding_record(store, finding_id) if finding_id.isalnum() else []
    shown = (
        [one for one in current.findings if one.id == finding_id] if record else [current.find(finding_id)]
    )
    machines = slice((page - 1) * _MACHINES_A_PAGE, page * _MACHINES_A_PAGE)
    return _render(
        request, current, shown, query=None, record=record, machines=machines, page=page, worsened=worsened
    )


@router.post("/findings/{finding_id}/acknowledge")
def acknowledge(
    watcher: CurrentWatcher,
    token: Admin,
    finding_id: str,
    note: NoteField = "",
    seen: Annotated[str, Form()] = "",
) -> Response:
    try:
        watcher.acknowledge(finding_id, token.name, note.strip() or None, seen or None)
    except Problem as problem:
        if problem.field != "seen":
            raise
        return RedirectResponse(f"/findings/{finding_id}?worsened=true", 303)
    return RedirectResponse("/findings", 303)


@router.post("/findings/{finding_id}/{verb}")
def reopen_or_add_note(
    watcher: CurrentWatcher,
    token: Admin,
    finding_id: str,
    verb: Literal["reopen", "notes"],
    note: NoteField = "",
) -> Response:
    watcher.remark(
        [finding_id], "reopened" if verb == "reopen" else "noted", token.name, note.strip() or None
    )
    return RedirectResponse(f"/findings/{finding_id}", 303)


def _run_url(request: Request, finding: Finding) -> str:
    """Opens at the samples of the case concerned."""
    case = finding.case or finding.example
    with request.app.state.store.database.read() as db:
        return url(f"/runs/{finding.run}", result=result_position(db, finding.run, case) if case else None)


def _render(
    request: Request, current: CurrentFindings, shown: Sequence[Finding], **context: object
) -> Response:
    token = request.state.token
    return render(
        request,
        "findings.html",
        200,
        entries=[(one, _chart(one), current.episodes[one], _run_url(request, one)) for one in shown],
        acknowledged_count=len(current.acknowledged),
        has_machines=bool(current.context.lab.fleet),
        may_acknowledge=token is not None and token.scope == "admin",
        **context,
    )


def _answer(current: CurrentFindings, findings: Sequence[Finding], query: FindingFilter) -> str:
    fleet = current.context.lab.fleet
    if query.acknowledged:
        return f"{counted(len(findings), 'finding')} acknowledged and not yet cleared."
    if findings:
        machines = len({machine for finding in findings for machine in finding.machines})
        kinds = Counter(finding.kind.title for finding in findings)
        parts = listing(counted(count, title) for title, count in kinds.items())
        return f"{counted(machines, 'machine')} {plural(machines, 'needs', 'need')} attention: {parts}."
    if query.kind or query.machine or query.card:
        return "No open finding matches."
    return (
        f"Nothing needs attention on {counted(len(fleet), 'machine')}."
        if fleet
        else "No machine has reported yet."
    )


def _chart(finding: Finding) -> Chart:
    evidence, address = finding.evidence(), f"/api/v1/findings/{finding.id}"
    if evidence.points:
        return bar_chart(
            evidence.title, list(map(_bar, evidence.points)), evidence.unit, address, evidence.note
        )
    lines = [
        Line(trace.name, trace.times, trace.values, card_colour(trace.card), dash=dash)
        for trace, dash in zip(evidence.traces, cycle(DASHES))
    ]
    marks = [(mark.at, mark.label) for mark in evidence.marks]
    return line_chart(evidence.title, lines, Axis(), _axis(evidence), address, evidence.note, marks, 240)


def _axis(evidence: Evidence) -> Axis:
    if evidence.unit.startswith("%"):
        return Axis(evidence.unit)
    most = max((value for trace in evidence.traces for value in trace.values), default=0)
    whole_numbers = {float(count): str(count) for count in range(6)} if most <= 5 else None
    return Axis(evidence.unit, ticks=whole_numbers, from_zero=True)


def _bar(point: EvidencePoint) -> Bar:
    colour = card_colour(point.card) if point.at_fault else NEUTRAL
    return Bar(point.name, point.value, f"{point.value:.1f}%", colour, point.origin)
