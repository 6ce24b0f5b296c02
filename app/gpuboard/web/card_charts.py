"""What the ranking, comparison and card pages draw in the same way."""

from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from itertools import cycle

from gpuagent.units import format_rate
from gpuboard import text
from gpuboard.tasks import Task
from gpuboard.views.curves import Curve
from gpuboard.views.shown_rate import Rate
from gpuboard.web.charts import DASHES, Axis, Bar, Chart, Line, line_chart

_MOST_SIZE_TICKS = 12


@lru_cache(maxsize=64)
def unit_symbol(unit: str | None) -> str:
    """Such as FLOP/s for flop."""
    return format_rate(1, unit or "work").partition(" ")[2]


@lru_cache(maxsize=4096)
def provenance(rate: Rate) -> str:
    """Such as "1.10 TFLOP/s, measured: cuBLAS, N = 4096; median of 3 devices, spread 2.10%"."""
    notes = [rate.method, *(flag.replace("_", " ") for flag in rate.flags)]
    if rate.spread is not None:
        notes.append(f"median of {rate.devices} devices, spread {text.percent(rate.spread)}")
    return f"{rate.text}, {rate.origin}: {'; '.join(notes)}"


@lru_cache(maxsize=4096)
def rate_facts(rate: Rate) -> Mapping[str, object]:
    """The columns that a CSV gives a rate, besides its origin."""
    software = ", ".join(filter(None, (rate.software, rate.other_definition)))
    return {
        "unit": unit_symbol(rate.unit),
        "size": rate.size,
        "software": software,
        "source": rate.source,
        "note": rate.note,
    }


def rate_bar(slug: str, name: str, colour: str, rate: Rate, ceiling: Rate | None = None) -> Bar:
    kind: str = "spec ceiling" if rate.origin == "spec" else rate.origin
    if rate.other_definition:
        kind += f" {rate.other_definition.removesuffix(' FFT')}"
    elif rate.size and rate.origin != "spec":
        kind += f", N = {text.size_text(rate.size)}"
    return Bar(
        label=name,
        value=rate.rate,
        text=f"{kind} · {rate.text}",
        colour=colour,
        origin=rate.origin,
        detail=provenance(rate).partition(": ")[2],
        limit=ceiling.rate if ceiling else None,
        span=(rate.low, rate.high) if rate.low and rate.high and rate.spread else None,
        url=f"/cards/{slug}",
        facts=rate_facts(rate),
    )


def size_axis(sizes: Collection[int]) -> Axis:
    """A tick at each size, but for one that would run into the tick before it."""
    ticks: dict[float, str] = {}
    for size in sorted(sizes) if len(sizes) <= _MOST_SIZE_TICKS else ():
        if size > 1.3 * max(ticks, default=0):
            ticks[size] = text.size_text(size)
    return Axis("Size N", log=True, ticks=ticks)


def size_chart(
    task: Task,
    curves: Sequence[Curve],
    names: Mapping[str, str],
    colours: Mapping[str, str],
    unit: str | None,
    json_url: str,
) -> Chart | None:
    sizes = {size for curve in curves for size in curve.sizes}
    if len(sizes) < 2:
        return None
    lines, dashes = [], {curve.card: cycle(DASHES) for curve in curves}
    for curve in curves:
        name = text.software_text(curve.backend, curve.implementation)
        if len(names) > 1:
            name = f"{names[curve.card]}, {name}"
        if curve.origin == "imported":
            name += " (imported)"
        points = zip(curve.sizes, curve.rates, strict=True)
        details = [f"N = {size}: {format_rate(rate, unit or '')}" for size, rate in points]
        colour, dash = colours[curve.card], next(dashes[curve.card])
        line = Line(name, curve.sizes, curve.rates, colour, curve.origin, dash=dash, details=details)
        software = text.software_text(curve.backend, curve.implementation)
        line.facts = [{"card": names[curve.card], "software": software}] * len(curve.sizes)
        lines.append(line)
    rates = [rate for curve in curves for rate in curve.rates]
    y = Axis(f"Rate, {unit_symbol(unit)}", log=max(rates) > 30 * min(rates), from_zero=True)
    chart = line_chart(
        f"{task.title}: rate against size", lines, size_axis(sizes), y, json_url, names_one=True
    )
    return chart.about(text.listed(names.values()) if len(names) == 1 else "", **task._asdict())
