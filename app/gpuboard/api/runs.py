"""Runs, their results as flat rows, and the history of one series."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from itertools import islice
from operator import attrgetter
from typing import Annotated
from uuid import UUID

import orjson
from fastapi import APIRouter, Depends, Query, Response
from msgspec.structs import asdict
from pydantic import BaseModel, Field

from gpuboard.api.filters import DeviceKey, ResultParameters, RunParameters, SizeParameter
from gpuboard.errors import Problem, unknown
from gpuboard.http.auth import CurrentLab, CurrentStore, reader
from gpuboard.http.responses import csv_response, json_response
from gpuboard.lab import DeviceRecord, HistoryPoint, RunSummary, Series
from gpuboard.store.history import series_history
from gpuboard.store.results import ResultCursor, ResultRow, iterate_results
from gpuboard.store.runs import Page, find_run, list_runs
from gpuboard.text import listing

router = APIRouter(prefix="/api/v1", tags=["runs"], dependencies=[Depends(reader)])
_CURSOR = "The `next` of the page before"


class RunPage(RunParameters):
    cursor: str | None = Field(None, pattern=r"^[0-9]{1,9}$", description=_CURSOR)
    limit: int = Field(100, ge=1, le=1000)


class ResultPage(ResultParameters):
    cursor: str | None = Field(None, pattern=r"^[0-9]{1,9}-[0-9]{1,4}$", description=_CURSOR)
    limit: int = Field(100, ge=1, le=10_000)


class HistoryParameters(BaseModel):
    """As many fields as it takes to single out one of the device's series."""

    device: DeviceKey
    workload: str
    precision: str | None = None
    size: SizeParameter | None = None
    backend: str | None = None
    implementation: str | None = None
    version: int | None = None
    origin: str | None = None
    limit: int = Field(200, ge=1, le=10_000)


@dataclass(frozen=True)
class HistoryResponse:
    device: int
    series: dict[str, str | int]
    items: list[HistoryPoint]


@router.get("/runs", response_model=Page[RunSummary])
def get_runs(store: CurrentStore, lab: CurrentLab, query: Annotated[RunPage, Query()]) -> Response:
    """Runs, the latest to arrive first."""
    return json_response(list_runs(store, lab, query.run_filter(store, lab), query.cursor, query.limit))


@router.get("/runs/{run_id}")
def get_run(store: CurrentStore, lab: CurrentLab, run_id: UUID) -> Response:
    """The run as posted, with its `card`, its believed start `dated_at`, and each `rate` and `verdict`."""
    record = find_run(store, lab, run_id)
    if record is None:
        raise Problem(404, f"There is no run {run_id}.", field="run")
    document = record.run.model_dump(exclude_unset=True)
    for shown, result, verdict in zip(document["results"], record.run.results, record.verdicts, strict=True):
        shown.update(rate=result.rate, verdict=verdict)
    added = {name: getattr(record.summary, name) for name in ("card", "origin", "received_at", "retracted")}
    filed = {"device_key": record.summary.device, "dated_at": record.summary.started_at}
    return json_response(document | added | filed)


@router.get("/results", response_model=Page[ResultRow])
def get_results(store: CurrentStore, lab: CurrentLab, query: Annotated[ResultPage, Query()]) -> Response:
    """Results as flat rows, those of the latest run to arrive first."""
    seq, _, position = (query.cursor or "").partition("-")
    start = ResultCursor(int(seq), int(position)) if query.cursor else None
    rows = iterate_results(store, lab, query.run_filter(store, lab), query.choices(store, lab), start)
    items = [row for _, row in islice(rows, query.limit)]
    following = next((f"{seq}-{position}" for (seq, position), _ in rows), None)
    return json_response(Page(items, following))


@router.get("/results.csv", response_class=Response, responses={200: {"content": {"text/csv": {}}}})
def get_results_csv(
    store: CurrentStore, lab: CurrentLab, query: Annotated[ResultParameters, Query()]
) -> Response:
    """Every result that passes the filters, streamed."""
    header = [field.name for field in fields(ResultRow)]
    rows = iterate_results(store, lab, query.run_filter(store, lab), query.choices(store, lab))
    return csv_response("results.csv", header, _cells(header, (row for _, row in rows)))


def _cells(header: list[str], rows: Iterable[ResultRow]) -> Iterator[list[object]]:
    values = attrgetter(*header)
    started_at, labels, software = map(header.index, ("started_at", "labels", "software"))
    for row in rows:
        cells = list(values(row))
        cells[started_at] = row.started_at.isoformat(timespec="microseconds")
        cells[labels], cells[software] = (
            orjson.dumps(row.labels).decode(),
            orjson.dumps(row.software).decode(),
        )
        yield cells


@router.get("/history", response_model=HistoryResponse)
def get_history(
    store: CurrentStore, lab: CurrentLab, query: Annotated[HistoryParameters, Query()]
) -> Response:
    """The latest results of one series on one device, oldest first."""
    if query.device not in lab.devices:
        raise Problem(
            404, f"There is no device {query.device}. /api/v1/machines gives the keys.", field="device"
        )
    series = _single_out(lab.devices[query.device], query)
    points = series_history(store, query.device, series, query.limit)
    return json_response(HistoryResponse(query.device, asdict(series), points))


def _single_out(device: DeviceRecord, query: HistoryParameters) -> Series:
    fitting = {*device.figures, *device.gaps}
    for name in Series.__struct_fields__:
        if (wanted := getattr(query, name)) is not None:
            offered, fitting = fitting, {series for series in fitting if getattr(series, name) == wanted}
            if not fitting:
                raise unknown(name, str(wanted), {str(getattr(series, name)) for series in offered})
    for name in Series.__struct_fields__:
        if len(values := sorted({getattr(series, name) for series in fitting})) > 1:
            choices = list(map(str, values))
            message = f"Several series fit. Give {name}: {listing(choices, 'or')}."
            raise Problem(422, message, field=name, suggestions=choices)
    return fitting.pop()
