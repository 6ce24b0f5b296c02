"""The charts beside the scorecard, and its CSV."""

from gpuboard import text
from gpuboard.tasks import Task
from gpuboard.views.ranking import Ranking
from gpuboard.views.ranking_rows import RankedCard
from gpuboard.web.card_charts import provenance, rate_facts, unit_symbol
from gpuboard.web.charts import Axis, Chart, Line, line_chart
from gpuboard.web.charts.chart import table_of
from gpuboard.web.colours import ACCENT, NEUTRAL, PALETTE

_OFFER = PALETTE[1]


def ranking_charts(ranking: Ranking, json_url: str = "") -> list[Chart]:
    rows = [row for row in ranking.items if row.group != "other_definition"]
    charts = (_against_price(rows, json_url), _against_sms(rows, json_url))
    task = Task(ranking.workload, ranking.precision)
    return [chart.about(task.title, **task._asdict()) for chart in charts if chart]


def scorecard_table(ranking: Ranking) -> Chart:
    columns = ranking.scorecard.columns
    records = [
        {
            "card": row.name,
            "workload": column.workload,
            "precision": column.precision,
            "rate": score.figure.rate,
            "origin": score.figure.origin,
            **rate_facts(score.figure),
        }
        for section in ranking.scorecard.sections
        for row in section.rows
        for column, score in zip(columns, row.scores, strict=True)
        if score.figure
    ]
    return Chart("Scorecard", {}, table_of(records), "")


def _against_price(rows: list[RankedCard], json_url: str) -> Chart | None:
    priced = {row.card: row.price.dollars for row in rows if row.price}
    rows = [row for row in rows if row.card in priced]
    if not rows:
        return None
    best = sorted((row for row in rows if row.on_frontier), key=lambda row: priced[row.card])
    has_offers = any(row.is_offer for row in rows)
    ceilings = [row for row in best if row.group == "spec" and not has_offers]
    figures = [row for row in best if row not in ceilings]
    lines = [
        Line(
            name,
            [priced[r.card] for r in on],
            [r.board_rate for r in on],
            colour,
            mode="lines",
            dash=dash,
            is_guide=True,
        )
        for name, on, colour, dash in (
            ("Best ceilings", ceilings, NEUTRAL, "dot"),
            ("Best value", figures, _OFFER if has_offers else ACCENT, "solid"),
        )
        if len(on) > 1
    ]
    cards = _cards(rows, [priced[row.card] for row in rows], [row.board_rate for row in rows])
    cards.facts = [{**rate_facts(row.figure), "price_basis": row.price and row.price.basis} for row in rows]
    caption = "No cheaper card beats one on the line."
    x, y = (
        Axis("Asking, paid or launch price, $", log=True),
        Axis(f"Rate of the board, {unit_symbol(rows[0].figure.unit)}", log=True),
    )
    return line_chart("Rate against price", [*lines, cards], x, y, json_url, caption, height=330)


def _against_sms(rows: list[RankedCard], json_url: str) -> Chart | None:
    rows = [row for row in rows if row.kind == "gpu" and row.sm_count and row.group != "spec"]
    if len({row.sm_count for row in rows}) < 2:
        return None
    cards = _cards(rows, [row.sm_count or 0 for row in rows], [row.figure.rate for row in rows])
    x, y = Axis("SMs or compute units", log=True), Axis(f"Rate, {unit_symbol(rows[0].figure.unit)}", log=True)
    return line_chart("Rate against SM count", [cards], x, y, json_url, height=260)


def _cards(rows: list[RankedCard], x: list[float], y: list[float]) -> Line:
    def colour(row: RankedCard) -> str:
        return _OFFER if row.is_offer else ACCENT if row.figure.origin == "measured" else NEUTRAL

    def detail(row: RankedCard) -> str:
        price = f"; {text.dollars(row.price.dollars)} {row.price.basis}" if row.price else ""
        return provenance(row.figure).replace(": ", "; ", 1) + price

    def prominence(row: RankedCard) -> int:
        return 4 * (colour(row) != NEUTRAL) + 2 * row.on_frontier + (row.group != "spec")

    return Line(
        "Cards",
        x,
        y,
        mode="markers",
        details=[detail(row) for row in rows],
        urls=[f"/cards/{row.card}" for row in rows],
        points=[(colour(row), row.figure.origin) for row in rows],
        labels=[(row.name, prominence(row)) for row in rows],
        facts=[rate_facts(row.figure) for row in rows],
        names_are="card",
        in_legend=False,
    )
