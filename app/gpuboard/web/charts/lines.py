"""Lines and points on two axes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gpuboard.web.charts.axes import Axis, X, axis_layout
from gpuboard.web.charts.chart import MARKERS, RULE, Chart, Json, hover, plain, shortened
from gpuboard.web.colours import NEUTRAL

# The lines of one card share its colour, and differ by these.
DASHES = ("solid", "dot", "dash", "dashdot", "longdash", "longdashdot")
_LETTER_WIDTH, _LETTER_HEIGHT = 0.018, 0.025  # As shares of an axis.
_RULE = RULE | {"yref": "paper", "y0": 0, "y1": 1}
_RULE_LABEL = {
    "yref": "paper",
    "y": 0,
    "yanchor": "bottom",
    "xanchor": "left",
    "textangle": -90,
    "showarrow": False,
}
_AT_TOP = {"y": 1, "yanchor": "top"}


@dataclass(slots=True)
class Line:
    """`details` and `urls` give each point its hover text and the page that a click opens.

    `points` gives each its own colour and origin. With `name_side`, the name stands beside the last point.
    """

    name: str
    x: Sequence[X]
    y: Sequence[float | None]
    colour: str = NEUTRAL
    origin: str = "measured"
    mode: str = "lines+markers"
    dash: str = "solid"
    details: Sequence[str] | None = None
    urls: Sequence[str] | None = None
    points: Sequence[tuple[str, str]] | None = None
    in_legend: bool = True
    name_side: str | None = None


def line_chart(
    title: str,
    lines: Sequence[Line],
    x: Axis,
    y: Axis,
    json_url: str,
    caption: str = "",
    marks: Sequence[tuple[X, str]] = (),
    height: int = 320,
    *,
    names_one: bool = False,
) -> Chart:
    """Lines or points. Each of `marks` is a labelled vertical rule, such as a driver upgrade.

    A lone line gets a legend only with `names_one`, for a title that does not say what it is.
    """
    in_legend = sum(line.in_legend for line in lines)
    has_legend = in_legend > 1 or names_one
    label = _RULE_LABEL | (_AT_TOP if not y.from_zero and any(map(_falls, lines)) else {})
    layout = {
        "height": height + (16 * in_legend if has_legend else 0),
        "margin": {"l": 56, "r": 56 if any(line.name_side for line in lines) else 12, "t": 8, "b": 44},
        "showlegend": has_legend,
        "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom"},
        "xaxis": axis_layout(x, [value for line in lines for value in line.x] + [at for at, _ in marks]),
        "yaxis": axis_layout(y, [value for line in lines for value in line.y]),
        "shapes": [_RULE | {"x0": at, "x1": at} for at, _ in marks],
        "annotations": [
            label | {"x": at, "text": plain(shortened(text)), "hovertext": plain(text)} for at, text in marks
        ],
    }
    table: list[Sequence[object]] = [("name", "origin", x.title or "x", y.title or "y", "detail")]
    for line in lines:
        origins = [origin for _, origin in line.points] if line.points else [line.origin] * len(line.x)
        details = line.details or [""] * len(line.x)
        table += [(line.name, *row) for row in zip(origins, line.x, line.y, details, strict=True)]
    return Chart(
        title, {"data": [_trace(line) for line in lines], "layout": layout}, table, json_url, caption
    )


def _falls(line: Line) -> bool:
    """After a fall, the room for a label is above the line."""
    return bool(line.y) and (line.y[-1] or 0) < (line.y[0] or 0)


def name_where_room(lines: Sequence[Line]) -> None:
    """For two logarithmic axes. Longer lines come first, and a name that would cover anything is left out."""
    logs = [np.log(np.array([line.x, line.y], dtype=float)).T for line in lines]
    extent = np.ptp(np.vstack(logs), axis=0) + 0.5
    occupied = np.vstack(logs) / extent
    for line, points in sorted(zip(lines, logs, strict=True), key=lambda pair: -len(pair[0].x)):
        half_width = len(line.name) * _LETTER_WIDTH / 2
        for side, direction in (("right", 1), ("left", -1)):
            middle = points[-1] / extent + [direction * (half_width + _LETTER_WIDTH), 0]
            is_inside = middle[0] - half_width > occupied[:, 0].min()
            covers_a_point = (abs(occupied - middle) < (half_width, _LETTER_HEIGHT)).all(axis=1).any()
            if is_inside and not covers_a_point:
                line.name_side = side
                occupied = np.vstack([occupied, middle + np.outer((-1, 0, 1), (half_width, 0))])
                break


def _trace(line: Line) -> Json:
    trace: Json = {
        "type": "scatter",
        "name": plain(line.name),
        "x": line.x,
        "y": line.y,
        "mode": line.mode,
        "line": {"color": line.colour, "width": 2, "dash": line.dash},
        "marker": {
            "color": line.colour,
            "size": 8 if len(line.x) < 60 else 5,
            "symbol": MARKERS[line.origin],
        },
        "showlegend": line.in_legend,
        "hoverinfo": "x+y+name",
        "cliponaxis": False,
    }
    if line.details:
        trace |= {
            "hovertext": [hover(line.name, *detail.split("; ")) for detail in line.details],
            "hoverinfo": "text",
        }
    if line.points:
        trace["line"]["width"] = 1
        trace["marker"] |= {
            "color": [colour for colour, _ in line.points],
            "symbol": [MARKERS[origin] for _, origin in line.points],
            "size": 10 if len(line.x) < 60 else 6,
        }
    if line.name_side:
        trace["mode"] += "+text"
        trace["text"] = [""] * (len(line.x) - 1) + [f" {plain(line.name)} "]
        trace |= {"textposition": f"middle {line.name_side}", "textfont": {"size": 11}}
    if line.urls:
        trace["customdata"] = line.urls
    return trace
