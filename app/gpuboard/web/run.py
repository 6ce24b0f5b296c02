"""The page of one run: raw samples, checks, telemetry and skips."""

from collections.abc import Sequence
from typing import Annotated
from uuid import UUID

from fastapi import APIRouter, Depends, Query, Request, Response

from gpuagent.report import Result, format_rate, format_si
from gpuboard import catalog
from gpuboard.errors import Problem
from gpuboard.http.auth import CurrentLab, CurrentStore, reader
from gpuboard.store.runs import find_run
from gpuboard.tasks import Task, in_order
from gpuboard.views.run import corrections, featured_result, summarise_run
from gpuboard.web.card_charts import unit_symbol
from gpuboard.web.charts import Axis, Chart, Line, line_chart
from gpuboard.web.colours import card_colour
from gpuboard.web.rendering import render

router = APIRouter(include_in_schema=False, dependencies=[Depends(reader)])


@router.get("/runs/{run_id}")
def run_page(
    run_id: UUID,
    request: Request,
    lab: CurrentLab,
    store: CurrentStore,
    result: Annotated[int | None, Query(ge=0)] = None,
) -> Response:
    record = find_run(store, lab, run_id)
    if record is None:
        raise Problem(404, f"There is no run {run_id}. It may still be in its machine’s outbox.")
    results = record.run.results
    if result is not None and result >= len(results):
        raise Problem(404, f"This run has no result {result}.", field="result")
    device = lab.devices.get(record.summary.device)
    card = device.card if device else catalog.identify(record.run.device)
    shown = featured_result(record) if result is None else result
    charts: list[Chart] = []
    if shown is not None:
        for draw in (_samples, _sustained):
            charts += draw(
                results[shown], card_colour(card.slug), record.summary.origin, f"/api/v1/runs/{run_id}"
            )
    return render(
        request,
        "run.html",
        summary=summarise_run(record, card.name),
        corrections=corrections(record),
        record=record,
        card=card,
        has_card_page=card.listed or card.slug in lab.cards,
        groups=_by_task(results),
        shown=shown,
        charts=charts,
    )


def _by_task(results: Sequence[Result]) -> dict[Task, list[int]]:
    """The indices of each task's results."""

    def order(index: int) -> tuple[str, str, int]:
        return results[index].backend, results[index].implementation, results[index].size

    groups: dict[Task, list[int]] = {task: [] for task in in_order(map(Task.of, results))}
    for index in sorted(range(len(results)), key=order):
        groups[Task.of(results[index])].append(index)
    return groups


def _samples(result: Result, colour: str, origin: str, json_url: str) -> list[Chart]:
    if not result.seconds:
        return []
    numbers = list(range(1, len(result.seconds) + 1))
    details = [format_si(seconds, "s") for seconds in result.seconds]
    samples = Line("Sample", numbers, result.seconds, colour, origin, "markers", details=details)
    ends = [0.5, len(numbers) + 0.5]
    median = Line("Median", ends, [result.median_seconds] * 2, mode="lines", dash="dot", in_legend=False)
    ticks = {float(number): str(number) for number in numbers} if len(numbers) < 8 else None
    x, y = Axis("Sample", ticks=ticks), Axis("Seconds a call", from_zero=True)
    return [line_chart("Raw samples", [median, samples], x, y, json_url, "The line is the median.")]


def _sustained(result: Result, colour: str, origin: str, json_url: str) -> list[Chart]:
    if not (result.work and result.unit and result.sustained and result.sustained.curve):
        return []
    curve = result.sustained.curve
    rates = [result.work / point.seconds for point in curve]
    details = []
    for point, rate in zip(curve, rates, strict=True):
        readings = {"MHz": point.clock_mhz, "W": point.power_watts, "°C": point.temperature_c}
        taken = [f"{value:.0f} {unit}" for unit, value in readings.items() if value is not None]
        details.append("; ".join([format_rate(rate, result.unit), *taken, *point.throttle]))
    line = Line("Sustained", [point.at for point in curve], rates, colour, origin, details=details)
    y = Axis(unit_symbol(result.unit), from_zero=True)
    return [line_chart("Under sustained load", [line], Axis("Seconds under load"), y, json_url)]
