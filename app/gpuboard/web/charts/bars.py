"""Labelled rows of bars, or of dots where the values are too far apart for bars."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from gpuboard.web.charts.axes import Axis, axis_layout
from gpuboard.web.charts.chart import MARKERS, Chart, Json, hover, plain, shortened, table_of
from gpuboard.web.colours import NEUTRAL

_FILLS = {"measured": "", "reference": "/", "imported": "x", "published": "", "spec": ""}
_CLEAR = "rgba(0,0,0,0)"
# Beyond this ratio the shortest bar would vanish, and the chart becomes dots on a logarithmic axis.
_WIDEST_LINEAR_RANGE = 50
_ROW_HEIGHT = 46


@dataclass(slots=True)
class Bar:
    """`limit` is drawn as an outline, and `span` as whiskers. A bar without a value is only its texts."""

    label: str
    value: float | None
    text: str
    colour: str = NEUTRAL
    origin: str = "measured"
    detail: str = ""
    limit: float | None = None
    span: tuple[float, float] | None = None
    url: str | None = None
    facts: Mapping[str, object] = field(default_factory=dict)


def bar_chart(
    title: str,
    bars: Sequence[Bar],
    unit: str,
    json_url: str,
    caption: str = "",
    *,
    columns: tuple[str, str] = ("name", "value"),
) -> Chart:
    """One row a bar, with its label and value above it, so that it reads at any width.

    `columns` say in the CSV what the labels and the values are.
    """
    values = [value for bar in bars for value in (bar.value, bar.limit) if value]
    log = bool(values) and max(values) > _WIDEST_LINEAR_RANGE * min(values)
    axis = Axis(f"{unit}, logarithmic" if log else unit, log, from_zero=True)
    layout: Json = {
        "height": 40 + _ROW_HEIGHT * len(bars),
        "margin": {"l": 4, "r": 4, "t": 0, "b": 40},
        "barmode": "overlay",
        "showlegend": False,
        "xaxis": axis_layout(axis, values) | {"showgrid": False},
        "xaxis2": {"overlaying": "x", "range": [0, 1], "visible": False, "fixedrange": True},
        "yaxis": {"range": [len(bars) - 0.7, -0.7], "visible": False, "fixedrange": True},
    }
    data = [*(_dots(bars) if log else _bars(bars)), *_whiskers(bars), *_row_texts(bars)]
    table = table_of([_record(bar, unit, *columns) for bar in bars])
    return Chart(title, {"data": data, "layout": layout}, table, json_url, caption)


def _record(bar: Bar, unit: str, label: str, value: str) -> Json:
    record = {label: bar.label, value: bar.value, "unit": unit, "origin": bar.origin if bar.value else None}
    return {**record, **bar.facts, "ceiling": bar.limit, "detail": bar.detail}


def _values(bars: Sequence[Bar]) -> Json:
    return {
        "name": "values",
        "x": [bar.value for bar in bars],
        "y": list(range(len(bars))),
        "hovertext": [hover(bar.label, bar.text, *bar.detail.split("; ")) for bar in bars],
        "hoverinfo": "text",
        "customdata": [bar.url for bar in bars],
    }


def _whiskers(bars: Sequence[Bar]) -> list[Json]:
    spans = [(row, bar.span) for row, bar in enumerate(bars) if bar.span]
    trace = {
        "type": "scatter",
        "name": "spread",
        "mode": "lines+markers",
        "x": [end for _, span in spans for end in (*span, None)],
        "y": [row for row, _ in spans for _ in range(3)],
        "line": {"width": 1.2},
        "marker": {"symbol": "line-ns-open", "size": 6},
        "hoverinfo": "skip",
    }
    return [trace] if spans else []


def _limits(bars: Sequence[Bar]) -> Json:
    return {
        "name": "ceilings",
        "x": [bar.limit for bar in bars],
        "y": list(range(len(bars))),
        "hoverinfo": "skip",
    }


def _bars(bars: Sequence[Bar]) -> list[Json]:
    shape = {"type": "bar", "orientation": "h", "width": 0.26}
    colours = [bar.colour for bar in bars]
    outline = {"color": colours, "width": 1.2}
    fill = {
        "color": [_CLEAR if bar.origin == "spec" else bar.colour for bar in bars],
        "line": outline,
        "opacity": [0.5 if bar.origin == "published" else 1 for bar in bars],
        "pattern": {"shape": [_FILLS[bar.origin] for bar in bars], "size": 5, "solidity": 0.45},
    }
    hollow = {"color": _CLEAR, "line": outline}
    return [_limits(bars) | shape | {"marker": hollow}, _values(bars) | shape | {"marker": fill}]


def _dots(bars: Sequence[Bar]) -> list[Json]:
    shape = {"type": "scatter", "mode": "markers", "cliponaxis": False}
    marker = {"color": [bar.colour for bar in bars], "size": 12, "line": {"width": 1.5, "color": _CLEAR}}
    stems = {
        "type": "bar",
        "orientation": "h",
        "width": 0.06,
        "x": [bar.value for bar in bars],
        "y": list(range(len(bars))),
        "marker": {"color": marker["color"], "opacity": 0.45, "line": {"width": 0}},
        "hoverinfo": "skip",
    }
    return [
        stems,
        _limits(bars) | shape | {"marker": marker | {"symbol": MARKERS["spec"]}},
        _values(bars) | shape | {"marker": marker | {"symbol": [MARKERS[bar.origin] for bar in bars]}},
    ]


def _row_texts(bars: Sequence[Bar]) -> list[Json]:
    rows = [row - 0.39 for row in range(len(bars))]
    shared = {"type": "scatter", "mode": "text", "xaxis": "x2", "y": rows, "hoverinfo": "skip"}
    labels = [f"<b>{plain(shortened(bar.label))}</b>" for bar in bars]
    texts = [plain(bar.text) for bar in bars]
    return [
        shared | {"name": "labels", "x": [0] * len(bars), "text": labels, "textposition": "middle right"},
        shared | {"name": "texts", "x": [1] * len(bars), "text": texts, "textposition": "middle left"},
    ]
