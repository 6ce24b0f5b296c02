"""What the ranking, comparison and card pages draw in the same way."""

from collections.abc import Callable, Sequence
from itertools import cycle

from gpuagent.report import format_rate
from gpuboard import text
from gpuboard.views.curves import Curve
from gpuboard.views.ranking_rows import Metric, RankedCard, value_text
from gpuboard.views.shown_rate import Rate
from gpuboard.web.charts import DASHES, Axis, Bar, Chart, Line, line_chart
from gpuboard.web.colours import card_colour

_MOST_SIZE_TICKS = 12


def unit_symbol(unit: str | None) -> str:
    """Such as FLOP/s for flop."""
    return format_rate(1, unit or "work").partition(" ")[2]


def rate_bar(slug: str, name: str, rate: Rate, ceiling: Rate | None = None, *, sized: bool = False) -> Bar:
    kind: str = "spec ceiling" if rate.origin == "spec" else rate.origin
    if rate.other_definition:
        kind += f" {rate.other_definition.removesuffix(' FFT')}"
    elif sized:
        kind += f", N = {text.size_text(rate.size)}" if rate.size else ", N unknown"
    details = [rate.method, *(flag.replace("_", " ") for flag in rate.flags)]
    if rate.devices and rate.spread is not None:
        details.append(f"median of {rate.devices} devices")
    if ceiling:
        details.append(f"ceiling {ceiling.text} by {ceiling.implementation}")
    return Bar(
        label=name,
        value=rate.rate,
        text=f"{kind} · {rate.text}",
        colour=card_colour(slug),
        origin=rate.origin,
        detail="; ".join(details),
        limit=ceiling.rate if ceiling else None,
        span=(rate.low, rate.high) if rate.low and rate.high and rate.spread else None,
        url=f"/cards/{slug}",
    )


def row_bar(row: RankedCard, metric: Metric) -> Bar:
    bar = rate_bar(row.card, row.name, row.figure, sized=row.group == "timed")
    if metric != "rate":
        scale = row.value / row.figure.rate * (100 if metric == "ceiling" else 1)
        bar.value = row.figure.rate * scale
        if bar.span:
            low, high = bar.span
            bar.span = low * scale, high * scale
        bar.text = bar.text.replace(row.figure.text, value_text(row.value, row.figure.unit, metric))
    return bar


def size_chart(
    title: str, curves: Sequence[Curve], name_of: Callable[[Curve], str], unit: str | None, json_url: str
) -> Chart | None:
    sizes = {size for curve in curves for size in curve.sizes}
    if len(sizes) < 2:
        return None
    lines, dashes = [], {curve.card: cycle(DASHES) for curve in curves}
    for curve in curves:
        software = text.software_text(curve.backend, curve.implementation)
        points = zip(curve.sizes, curve.rates, strict=True)
        details = [
            f"{software}, {curve.origin}; N = {size}: {format_rate(rate, unit or '')}"
            for size, rate in points
        ]
        colour, dash = card_colour(curve.card), next(dashes[curve.card])
        lines.append(
            Line(name_of(curve), curve.sizes, curve.rates, colour, curve.origin, dash=dash, details=details)
        )
    ticks = None
    if len(sizes) <= _MOST_SIZE_TICKS:
        ticks = {float(size): text.size_text(size) for size in sorted(sizes)}
    rates = [rate for curve in curves for rate in curve.rates]
    y = Axis(unit_symbol(unit), log=max(rates) > 30 * min(rates), from_zero=True)
    return line_chart(title, lines, Axis("Size N", log=True, ticks=ticks), y, json_url, names_one=True)
