"""The first page."""

from itertools import groupby, pairwise
from typing import Annotated, NamedTuple

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import RedirectResponse

from gpuboard.http.auth import CurrentLab, reader
from gpuboard.views.comparison import MAX_CARDS, MIN_CARDS
from gpuboard.views.ranking import Ranking, asking_prices, rank
from gpuboard.views.ranking_rows import RankedCard, RankingQuery, value_text
from gpuboard.web import links
from gpuboard.web.card_charts import row_bar, unit_symbol
from gpuboard.web.charts import Axis, Chart, Line, bar_chart, line_chart
from gpuboard.web.charts.lines import name_where_room
from gpuboard.web.colours import card_colour
from gpuboard.web.rendering import render

router = APIRouter(include_in_schema=False, dependencies=[Depends(reader)])

EXAMPLE_CARDS = ("geforce-gt-720", "geforce-gtx-580", "geforce-gtx-960m")
_CHARTED_ROWS = 10
_ENOUGH_TO_CHART = 3


class _Measure(NamedTuple):
    title: str
    axis: str
    note: str = ""


_MEASURES = {
    "rate": _Measure("Rate", "{unit}"),
    "watt": _Measure(
        "Rate per watt", "{unit} per W", "Watts are the board’s rated power, not its measured draw."
    ),
    "dollar": _Measure(
        "Rate per dollar",
        "{unit} per $",
        "An asking price comes first, then the price paid, then the launch price.",
    ),
    "ceiling": _Measure("Share of the ceiling", "%"),
}


@router.get("/")
def ranking_page(request: Request, lab: CurrentLab, query: Annotated[RankingQuery, Query()]) -> Response:
    ranking, json_url = rank(lab, query), links.json_url(request, "/ranking", RankingQuery.model_fields)
    if query.precision not in ranking.choices.precisions:  # Transfers, for one, have no fp64.
        return RedirectResponse(links.changed_url(request, precision=ranking.choices.precisions[0]))
    leaders = _leaders(ranking, query, json_url) if ranking.items else None
    charts = [leaders, _against_sms(ranking, json_url, leaders.figure["layout"]["height"])] if leaders else []
    return render(
        request,
        "ranking.html",
        ranking=ranking,
        query=query,
        asking=asking_prices(lab, query.price),
        charts=[chart for chart in charts if chart],
        measures={metric: measure.title for metric, measure in _MEASURES.items()},
        value_text=value_text,
        is_new=not lab.fleet,
        example=EXAMPLE_CARDS,
        tick_limits=(MIN_CARDS, MAX_CARDS),
    )


def _leaders(ranking: Ranking, query: RankingQuery, json_url: str) -> Chart:
    first_group = [row for row in ranking.items if row.group == ranking.items[0].group]
    rows = (first_group if len(first_group) >= _ENOUGH_TO_CHART else ranking.items)[:_CHARTED_ROWS]
    measure = _MEASURES[ranking.by]
    notes = [measure.note]
    if len({row.group for row in rows}) > 1:
        notes.append("Timings come first, then published figures, then ceilings.")
    if any(row.figure.spread for row in rows):
        notes.append("Whiskers span a card’s devices.")
    if len(ranking.items) > len(rows):
        notes.append(f"The table has all {len(ranking.items)} cards.")
    bars = [row_bar(row, ranking.by) for row in rows]
    for bar, (above, row) in zip(bars[1:], pairwise(rows), strict=True):
        bar.rule_above = row.group != above.group
    unit = measure.axis.format(unit=unit_symbol(rows[0].figure.unit))
    return bar_chart(f"{measure.title}: {query.task.title}", bars, unit, json_url, " ".join(notes).strip())


def _against_sms(ranking: Ranking, json_url: str, height: int) -> Chart | None:
    gpus = [row for row in ranking.items if row.kind == "gpu" and row.sm_count]
    rows = _enough_to_plot(gpus)
    if len({row.sm_count for row in rows}) < 2:
        return None
    rows.sort(key=lambda row: (row.architecture or "", row.sm_count, row.figure.rate))
    lines = [_family(name, list(family)) for name, family in groupby(rows, key=lambda row: row.architecture)]
    name_where_room(lines)
    title = "Rate against SM count, by architecture"
    y = Axis(unit_symbol(rows[0].figure.unit), log=True)
    caption = "A line joins the cards of one architecture, since SMs of different generations are not alike."
    return line_chart(
        title, lines, Axis("SMs or compute units", log=True), y, json_url, caption, height=max(height, 260)
    )


def _enough_to_plot(rows: list[RankedCard]) -> list[RankedCard]:
    """Timings alone when there are enough, then with published figures, and only then with ceilings."""
    for groups in (("timed",), ("timed", "published")):
        if len(chosen := [row for row in rows if row.group in groups]) >= _ENOUGH_TO_CHART:
            return chosen
    return [row for row in rows if row.group != "other_definition"]


def _family(architecture: str | None, rows: list[RankedCard]) -> Line:
    return Line(
        name=architecture or "Unlisted",
        x=[row.sm_count or 0 for row in rows],
        y=[row.figure.rate for row in rows],
        mode="lines+markers" if architecture else "markers",
        details=[f"{row.name}; {row.figure.text}, {row.figure.origin}" for row in rows],
        urls=[f"/cards/{row.card}" for row in rows],
        points=[(card_colour(row.card), row.figure.origin) for row in rows],
        in_legend=False,
    )
