"""A chart's axes, with ticks that suit the values on them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from gpuboard.web.charts.chart import Json, plain

X = float | datetime

_MOST_LOG_TICKS = 7


@dataclass(frozen=True)
class Axis:
    title: str = ""
    log: bool = False
    ticks: dict[float, str] | None = None
    from_zero: bool = False


def axis_layout(axis: Axis, values: Sequence[X | None]) -> Json:
    layout: Json = {"title": {"text": plain(axis.title)}, "fixedrange": True}
    if times := [value for value in values if isinstance(value, datetime)]:
        # Left to itself, Plotly spreads a first run over an axis of two milliseconds.
        padding = max((max(times) - min(times)) / 30, timedelta(hours=1))
        return layout | {"type": "date", "range": [min(times) - padding, max(times) + padding]}
    numbers = [value for value in values if value and not isinstance(value, datetime)] or [1]
    low, high = min(numbers), max(numbers)
    layout["tickformat"] = "~g" if 0.01 <= high < 10_000 and not (axis.log and low < 0.001) else "~s"
    if axis.log:
        margin = max(0.08 * math.log10(high / low), 0.1)
        start, end = math.log10(low) - margin, math.log10(high) + margin
        layout |= {"type": "log", "range": [start, end], "tickvals": _log_ticks(start, end)}
    else:
        layout |= {"type": "linear", "rangemode": "tozero" if axis.from_zero else "normal"}
    if axis.ticks:
        layout |= {"tickvals": list(axis.ticks), "ticktext": [plain(text) for text in axis.ticks.values()]}
    return layout


def _log_ticks(start: float, end: float) -> list[float]:
    """The finest round steps that leave room for their labels. Plotly's own crowd a short axis."""
    decades = range(math.floor(start), math.ceil(end))
    for steps in ((1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8), (1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,)):
        ticks = [
            step * 10.0**decade
            for decade in decades
            for step in steps
            if start <= math.log10(step) + decade <= end
        ]
        if len(ticks) <= _MOST_LOG_TICKS:
            return ticks
    return ticks[:: math.ceil(len(ticks) / _MOST_LOG_TICKS)]
