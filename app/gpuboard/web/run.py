"""The page of one run: raw samples, checks, telemetry and skips."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated
from uuid import UUID

from fastapi import APIRouter, Depends, Query, Request, Response

from gpuagent.report import Result
from gpuagent.units import format_rate, format_si
from gpuboard import catalog, text
from gpuboard.errors import Problem
from gpuboard.http.auth import CurrentLab, CurrentStore, reader
from gpuboard.lab import Lab, RunRecord
from gpuboard.store.runs import find_run
from gpuboard.tasks import HEADLINE_TASKS, Task, in_order
from gpuboard.views.run import corrections, featured_result, summarise_run, telling_result
from gpuboard.views.standing import device_title, slot_text
from gpuboard.web import links
from gpuboard.web.card_charts import unit_symbol
from gpuboard.web.charts import Axis, Chart, Line, line_chart
from gpuboard.web.charts.chart import table_of
from gpuboard.web.colours import ACCENT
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
    title = device_title(card.name, slot_text(record.run.device.pci_address or ""))
    groups = _by_task(results)
    skipped = [task for task, group in groups.items() if all(results[i].status == "skipped" for i in group)]
    return render(
        request,
        "run.html",
        summary=summarise_run(record, card.name),
        corrections=corrections(record),
        record=record,
        card=card,
        title=title,
        has_card_page=card.listed or card.slug in lab.cards,
        groups={task: group for task, group in groups.items() if task not in skipped},
        skipped={task: dict.fromkeys(results[i].reason for i in groups[task]) for task in skipped},
        headlines={task: telling_result(record, groups[task]) for task in HEADLINE_TASKS if task in groups},
        fastest_rates={task: max(results[i].rate or 0 for i in group) for task, group in groups.items()},
        shown=shown,
        history_url=None if shown is None else _history_url(lab, record, results[shown]),
        charts=[] if shown is None else _charts(record, results[shown], title),
    )


def _history_url(lab: Lab, record: RunRecord, result: Result) -> str | None:
    about = record.summary
    if about.retracted or about.origin == "reference" or about.device not in lab.devices:
        return None
    case = {**Task.of(result)._asdict(), "backend": result.backend, "size": result.size}
    return f"{links.url(links.machine_url(about.machine_id), device=about.device, **case)}#history"


def _by_task(results: Sequence[Result]) -> dict[Task, list[int]]:
    """The indices of each task's results."""

    def order(index: int) -> tuple[str, str, int]:
        return results[index].backend, results[index].implementation, results[index].size

    groups: dict[Task, list[int]] = {task: [] for task in in_order(map(Task.of, results))}
    for index in sorted(range(len(results)), key=order):
        groups[Task.of(results[index])].append(index)
    return groups


def _charts(record: RunRecord, result: Result, card: str) -> list[Chart]:
    about, task = record.summary, Task.of(result)
    software = text.software_text(result.backend, result.implementation)
    case = f"{task.title}, {software}, N = {text.size_text(result.size)}"
    subtitle = f"{case}; {card} in {about.machine}, {text.day(about.started_at)}"
    facts = {"machine": about.machine, "card": card, **task._asdict(), "size": result.size}
    facts |= {"software": software, "origin": about.origin, "run": about.id}
    drawn = (draw(result, about.origin, f"/api/v1/runs/{about.id}") for draw in (_samples, _sustained))
    return [chart.about(subtitle, **facts) for chart in drawn if chart]


def _samples(result: Result, origin: str, json_url: str) -> Chart | None:
    if not result.seconds:
        return None
    numbers = list(range(1, len(result.seconds) + 1))
    details = [format_si(seconds, "s") for seconds in result.seconds]
    samples = Line("Sample", numbers, result.seconds, ACCENT, origin, "markers", details=details)
    ends = [0.5, len(numbers) + 0.5]
    median = Line("Median", ends, [result.median_seconds] * 2, mode="lines", dash="dot", in_legend=False)
    ticks = {float(number): str(number) for number in numbers} if len(numbers) < 8 else None
    x, y = Axis("Sample", ticks=ticks), Axis("Seconds a call", from_zero=True)
    chart = line_chart(
        "Raw samples", [median, samples], x, y, json_url, "The line is the median.", height=260
    )
    return replace(chart, table=[("sample", "seconds a call"), *enumerate(result.seconds, 1)])


def _sustained(result: Result, origin: str, json_url: str) -> Chart | None:
    if not (result.work and result.unit and result.sustained and result.sustained.curve):
        return None
    curve, unit = result.sustained.curve, unit_symbol(result.unit)
    rates = [result.work / point.seconds for point in curve]
    details, records = [], []
    for point, rate in zip(curve, rates, strict=True):
        readings = {"MHz": point.clock_mhz, "W": point.power_watts, "°C": point.temperature_c}
        taken = [f"{value:.0f} {symbol}" for symbol, value in readings.items() if value is not None]
        details.append("; ".join([format_rate(rate, result.unit), *taken, *point.throttle]))
        records.append(
            {"seconds under load": point.at, "rate": rate, "unit": unit}
            | dict(zip(("clock, MHz", "power, W", "temperature, °C"), readings.values(), strict=True))
            | {"slowed by": " ".join(point.throttle)}
        )
    line = Line("Sustained", [point.at for point in curve], rates, ACCENT, origin, details=details)
    x, y = Axis("Seconds under load"), Axis(unit, from_zero=True)
    chart = line_chart("Under sustained load", [line], x, y, json_url, height=260)
    return replace(chart, table=table_of(records))
