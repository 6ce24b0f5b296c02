"""Lines and points on two axes."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from gpuboard.web.charts.axes import Axis, X, axis_layout
from gpuboard.web.charts.chart import (
    MARKERS,
    RULE,
    Chart,
    Json,
    hover,
    marker_key,
    plain,
    shortened,
    table_of,
)
from gpuboard.web.colours import NEUTRAL

# The lines of one card share its colour, and differ by these.
DASHES = ("solid", "dot", "dash", "dashdot", "longdash", "longdashdot")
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

    `points` gives each its own colour and origin. `labels` gives each a name, and a prominence from 0
    (unwritten) to 7. `facts` are more columns for the CSV, which leaves out a guide such as a median.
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
    labels: Sequence[tuple[str, int]] | None = None
    facts: Sequence[Mapping[str, object]] | None = None
    is_guide: bool = False
    names_are: str = "series"  # The CSV's heading for the line's name, or for its labels.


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
    label = _RULE_LABEL | (_AT_TOP if y.log or (not y.from_zero and any(map(_falls, lines))) else {})
    layout = {
        "height": height + (12 * in_legend if has_legend else 0),
        "margin": {"l": 56, "r": 12, "t": 8, "b": 44},
        "showlegend": has_legend,
        "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom"},
        "xaxis": axis_layout(x, [value for line in lines for value in line.x] + [at for at, _ in marks]),
        "yaxis": axis_layout(y, [value for line in lines for value in line.y]),
        "shapes": [_RULE | {"x0": at, "x1": at} for at, _ in marks],
        "annotations": [
            label
            | {
                "x": math.log10(at) if x.log and isinstance(at, float | int) else at,
                "text": plain(shortened(text)),
                "hovertext": plain(text),
            }
            for at, text in marks
        ],
    }
    table = table_of([record for line in lines if not line.is_guide for record in _records(line, x, y)])
    figure = {"data": [_trace(line) for line in lines], "layout": layout}
    origins = {origin for line in lines if "markers" in line.mode for origin in _origins(line)}
    return Chart(title, figure, table, json_url, caption, key=marker_key(origins))


def _origins(line: Line) -> list[str]:
    return [origin for _, origin in line.points] if line.points else [line.origin] * len(line.x)


def _names(line: Line) -> list[str]:
    return [name for name, _ in line.labels] if line.labels else [line.name] * len(line.x)


def _records(line: Line, x: Axis, y: Axis) -> Iterator[Json]:
    for place, (name, origin) in enumerate(zip(_names(line), _origins(line), strict=True)):
        record = {
            line.names_are: name,
            "origin": origin,
            x.title or "x": line.x[place],
            y.title or "y": line.y[place],
        }
        if line.facts:
            yield {**record, **line.facts[place]}
        else:
            yield record | ({"detail": line.details[place]} if line.details else {})


def _falls(line: Line) -> bool:
    """After a fall, the room for a label is above the line."""
    return bool(line.y) and (line.y[-1] or 0) < (line.y[0] or 0)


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
        points = zip(_names(line), line.details, strict=True)
        trace |= {
            "hovertext": [hover(name, *detail.split("; ")) for name, detail in points],
            "hoverinfo": "text",
        }
    if line.points:
        trace["line"]["width"] = 1
        trace["marker"] |= {
            "color": [colour for colour, _ in line.points],
            "symbol": [MARKERS[origin] for _, origin in line.points],
            "size": 10 if len(line.x) < 60 else 6,
        }
    if line.labels:
        # The browser writes as many names as have room, the most prominent first.
        trace["meta"] = {"labels": [(plain(name), prominence) for name, prominence in line.labels]}
        trace["marker"]["size"] = [(5, 7, 7, 8)[level] if level < 4 else 10 for _, level in line.labels]
        trace["marker"]["opacity"] = [1 if level else 0.45 for _, level in line.labels]
    if line.urls:
        trace["customdata"] = line.urls
    return trace
