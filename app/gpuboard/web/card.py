"""The page of one card."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response

from gpuagent.report import format_rate
from gpuboard import text
from gpuboard.http.auth import CurrentLab, reader
from gpuboard.tasks import Task
from gpuboard.views.card import CardQuery, CardView, view_card
from gpuboard.views.curves import Curve
from gpuboard.web import links
from gpuboard.web.card_charts import row_bar, size_chart, unit_symbol
from gpuboard.web.charts import Axis, Bar, Chart, Line, bar_chart, line_chart
from gpuboard.web.colours import card_colour
from gpuboard.web.rendering import render

router = APIRouter(include_in_schema=False, dependencies=[Depends(reader)])


@router.get("/cards/{slug}")
def card_page(slug: str, request: Request, lab: CurrentLab, query: Annotated[CardQuery, Query()]) -> Response:
    view = view_card(lab, slug, query)
    json_url = links.json_url(request, f"/cards/{slug}", CardQuery.model_fields)
    charts = [chart for draw in (_nearby, _shares, _devices, _sizes) if (chart := draw(view, json_url))]
    return render(request, "card.html", view=view, card=view.card, charts=charts)


def _nearby(view: CardView, json_url: str) -> Chart | None:
    if len(view.nearby) < 2:
        return None
    title = f"Cards nearby: {Task(view.workload, view.precision).title}"
    bars = [row_bar(row, "rate") for row in view.nearby]
    return bar_chart(title, bars, unit_symbol(view.nearby[0].figure.unit), json_url)


def _shares(view: CardView, json_url: str) -> Chart | None:
    bars: dict[str, Bar] = {}
    for row in view.figures:
        if row.figure and row.ceiling and row.share_of_ceiling:
            title, origin = Task(row.workload, row.precision).title, row.figure.origin
            label = f"{origin} · {text.percent(row.share_of_ceiling)}"
            detail = f"{row.figure.text} of {row.ceiling.text}, by {row.ceiling.implementation}"
            colour = card_colour(view.card.slug)
            bars.setdefault(
                title, Bar(title, row.share_of_ceiling * 100, label, colour, origin, detail, limit=100)
            )
    return bar_chart("Share of the ceiling", list(bars.values()), "%", json_url) if bars else None


def _devices(view: CardView, json_url: str) -> Chart | None:
    case, points = view.case, [point for point in view.devices if point.rate]
    if case is None or len(points) < 2:
        return None
    colour = card_colour(view.card.slug)
    places = range(1, len(points) + 1)
    median = Line(
        "Median", [0.5, len(points) + 0.5], [case.rate] * 2, mode="lines", dash="dot", in_legend=False
    )
    devices = Line(
        name=view.card.name,
        x=list(places),
        y=[point.rate for point in points],
        mode="markers",
        details=[f"{p.machine}; {format_rate(p.rate or 0, case.unit)}, {p.origin}" for p in points],
        urls=[
            links.device_url(p.machine_id, p.device) if p.machine_id else f"/runs/{p.last_run}"
            for p in points
        ],
        points=[(colour, point.origin) for point in points],
    )
    names = {float(place): point.machine[:14] for place, point in zip(places, points, strict=True)}
    x = Axis("Devices, slowest first", ticks=names if len(points) <= 8 else None)
    y = Axis(unit_symbol(case.unit), from_zero=True)
    return line_chart(
        "Each device", [median, devices], x, y, json_url, f"The line is the median. Timed with {case.method}."
    )


def _sizes(view: CardView, json_url: str) -> Chart | None:
    def name_of(curve: Curve) -> str:
        return f"{text.software_text(curve.backend, curve.implementation)} ({curve.origin})"

    figures = (row.figure for row in view.figures if row.workload == view.workload)
    unit = next((figure.unit for figure in figures if figure), None)
    return size_chart("Rate against size", view.curves, name_of, unit, json_url)
