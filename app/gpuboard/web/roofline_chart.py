"""A card's roofline."""

from gpuagent.definitions import HEADLINE_PRECISIONS, PRECISIONS, TENSOR_PRECISIONS, Precision
from gpuboard import text
from gpuboard.tasks import TRAINING_TASK
from gpuboard.views.profiles import CEILING_SIZE
from gpuboard.views.roofline import Roofline
from gpuboard.web.card_charts import rate_facts
from gpuboard.web.charts import Axis, Chart, Line, line_chart
from gpuboard.web.colours import PALETTE

_COLOURS = dict(zip(PRECISIONS, PALETTE, strict=False))


def roofline_chart(name: str, roofline: Roofline, json_url: str = "", precision: Precision = "") -> Chart:
    """In fp32, fp64 and one precision of the tensor cores, since their roofs would hide each other."""
    shown = (*HEADLINE_PRECISIONS, precision if precision in TENSOR_PRECISIONS else TRAINING_TASK.precision)
    roofs = [roof for roof in roofline.roofs if roof.precision in shown] or roofline.roofs
    bandwidth, points = roofline.bandwidth, [point for point in roofline.points if point.precision in shown]
    ridges = [roof.figure.rate / bandwidth.rate for roof in roofs]
    intensities = [*ridges, *(point.intensity for point in points)]
    left, right = min(intensities) / 4, max(intensities) * 4
    lines = [
        Line(
            f"{roof.precision}{' tensor' if roof.tensor else ''}: {roof.figure.text} ({roof.figure.origin})",
            [ridge, right],
            [roof.figure.rate] * 2,
            _COLOURS[roof.precision],
            roof.figure.origin,
            mode="lines",
            names_are="roof",
            dash="dot" if roof.tensor else "dash" if roof.figure.origin == "spec" else "solid",
        )
        for roof, ridge in zip(roofs, ridges, strict=True)
    ]
    slope = [left, max(ridges)]
    memory = Line(
        f"memory: {bandwidth.text} ({bandwidth.origin})", slope, [x * bandwidth.rate for x in slope]
    )
    memory.origin, memory.mode, memory.names_are = bandwidth.origin, "lines", "roof"
    memory.dash = "dash" if bandwidth.origin == "spec" else "solid"
    lines.append(memory)
    if points:
        placed = Line(
            "Workloads",
            [point.intensity for point in points],
            [point.figure.rate for point in points],
            mode="markers",
            details=[
                f"{point.figure.text}, {point.figure.origin}; {point.figure.method}" for point in points
            ],
            points=[(_COLOURS[point.precision], point.figure.origin) for point in points],
            labels=[(f"{text.workload_title(point.workload)} {point.precision}", 4) for point in points],
            facts=[rate_facts(point.figure) for point in points],
            in_legend=False,
            names_are="workload",
        )
        lines.append(placed)
    caption = "Under the slope, memory limits a workload; under a flat roof, arithmetic does."
    x, y = Axis("Operations a byte of memory traffic", log=True), Axis("Operations a second", log=True)
    chart = line_chart("Roofline", lines, x, y, json_url, caption, height=360, names_one=True)
    is_timed = any(point.figure.origin != "spec" for point in points)
    return chart.about(
        f"{name}. Workloads at {'their largest size' if is_timed else f'N = {CEILING_SIZE}'}", card=name
    )
