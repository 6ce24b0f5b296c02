"""The page of one card."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response

from gpuagent.definitions import DOUBLE, SINGLE
from gpuagent.units import format_rate
from gpuboard.http.auth import CurrentLab, reader
from gpuboard.tasks import TRAINING_TASK, Task
from gpuboard.views.card import CardQuery, CardView, view_card
from gpuboard.web import links
from gpuboard.web.card_charts import rate_bar, size_chart, unit_symbol
from gpuboard.web.charts import Axis, Chart, Line, bar_chart, line_chart
from gpuboard.web.colours import ACCENT, NEUTRAL
from gpuboard.web.rendering import render
from gpuboard.web.roofline_chart import roofline_chart

router = APIRouter(include_in_schema=False, dependencies=[Depends(reader)])

_MOST_PLOTTED = 100
_TILED = (
    *(Task(name, SINGLE) for name in ("gemm", "fft", "pi", "copy")),
    Task("gemm", DOUBLE),
    TRAINING_TASK,
)


@router.get("/cards/{slug}")
def card_page(slug: str, request: Request, lab: CurrentLab, query: Annotated[CardQuery, Query()]) -> Response:
    view = view_card(lab, slug, query)
    json_url = links.json_url(request, f"/cards/{slug}", CardQuery.model_fields)
    charts = [chart for draw in (_roofline, _nearby, _sizes, _devices) if (chart := draw(view, json_url))]
    tiled = {*_TILED, Task(view.workload, view.precision)}
    return render(request, "card.html", view=view, card=view.card, charts=charts, tiled=tiled)


def _roofline(view: CardView, json_url: str) -> Chart | None:
    return roofline_chart(view.card.name, view.roofline, json_url, view.precision) if view.roofline else None


def _nearby(view: CardView, json_url: str) -> Chart | None:
    if len(view.nearby) < 2:
        return None
    task, unit = Task(view.workload, view.precision), unit_symbol(view.nearby[0].figure.unit)
    bars = [
        rate_bar(r.card, r.name, ACCENT if r.card == view.card.slug else NEUTRAL, r.figure)
        for r in view.nearby
    ]
    return bar_chart("Cards nearby", bars, unit, json_url, columns=("card", "rate")).about(
        task.title, **task._asdict()
    )


def _sizes(view: CardView, json_url: str) -> Chart | None:
    card, figures = view.card, (row.figure for row in view.figures if row.workload == view.workload)
    unit = next((figure.unit for figure in figures if figure), None)
    task = Task(view.workload, view.precision)
    return size_chart(task, view.curves, {card.slug: card.name}, {card.slug: ACCENT}, unit, json_url)


def _devices(view: CardView, json_url: str) -> Chart | None:
    case, rated = view.case, [point for point in view.devices if point.rate and point.in_place]
    if case is None or len(rated) < 2:
        return None
    # Of many devices, the slowest matter one by one, and the rest only as a curve.
    step = len(rated) // _MOST_PLOTTED + 1
    shown = {n + 1: point for n, point in enumerate(rated) if n < _MOST_PLOTTED // 2 or n % step == 0}
    points = shown.values()
    median = Line(
        "Median",
        [0.5, len(rated) + 0.5],
        [case.rate] * 2,
        mode="lines",
        dash="dot",
        in_legend=False,
        is_guide=True,
    )
    devices = Line(
        name=view.card.name,
        x=list(shown),
        y=[point.rate for point in points],
        mode="markers",
        details=[f"{p.machine}; {format_rate(p.rate or 0, case.unit)}, {p.origin}" for p in points],
        urls=[
            links.device_url(p.machine_id, p.device) if p.machine_id else f"/runs/{p.last_run}"
            for p in points
        ],
        names_are="card",
        points=[(ACCENT, point.origin) for point in points],
        facts=[{"machine": point.machine, "slot": point.slot, "device": point.device} for point in points],
    )
    names = {float(place): point.machine[:14] for place, point in shown.items()}
    x = Axis("Place, slowest first", ticks=names if len(shown) <= 8 else None)
    y = Axis(f"Rate, {unit_symbol(case.unit)}", from_zero=True)
    thinned = f" Beyond the slowest {_MOST_PLOTTED // 2}, one device in {step} is drawn." if step > 1 else ""
    chart = line_chart("Each device", [median, devices], x, y, json_url, f"The line is the median.{thinned}")
    task = Task(view.workload, view.precision)
    return chart.about(f"{view.card.name}, {task.title}, {case.method}", **task._asdict(), size=case.size)
