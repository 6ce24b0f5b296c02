"""The chart of one case over time. A result without a rate is marked on the time axis."""

from dataclasses import replace

from gpuagent.units import format_rate
from gpuboard import text
from gpuboard.figures import COUNTED
from gpuboard.lab import Lab
from gpuboard.tasks import Task
from gpuboard.views.history import PastResult
from gpuboard.views.machine import MachineDetail
from gpuboard.views.standing import device_title
from gpuboard.web.card_charts import unit_symbol
from gpuboard.web.charts import Axis, Chart, Line, line_chart
from gpuboard.web.charts.chart import marker_key, table_of
from gpuboard.web.colours import ACCENT, NEUTRAL

_MARKED_CHANGES = 20
_RESULTS, _LEFT_OUT, _ELSEWHERE = "Results", "Left out of rankings", "In other machines"
_TWINS = "Its twins’ median now"
# The colour and symbol of each kind of point, in the legend's order. None leaves the origin's symbol.
_STYLES = {
    _RESULTS: (ACCENT, None),
    _LEFT_OUT: (NEUTRAL, "diamond-open"),
    _ELSEWHERE: (NEUTRAL, None),
    "Skipped": (NEUTRAL, "circle-open"),
    "Failed": ("#e8772e", "triangle-down"),
    "Wrong": ("#e5484d", "x"),
    _TWINS: (NEUTRAL, "square-open"),  # Beside a first result, which leaves no room for a line.
}


def history_chart(view: MachineDetail, lab: Lab, json_url: str) -> Chart | None:
    history = view.history
    if not (history and history.points and view.device):
        return None
    device, unit = lab.devices[view.device], unit_symbol(history.unit) if history.unit else ""
    lines = [
        Line(
            name=kind,
            x=[point.at for point in points],
            y=[point.rate or 0 for point in points],
            colour=colour,
            origin=device.origin,
            mode="lines+markers" if kind == _RESULTS else "markers",
            details=[_detail(point, history.unit) for point in points],
            urls=[f"/runs/{point.run}?result={point.result}" for point in points],
        )
        for kind, (colour, _) in _STYLES.items()
        if (points := [point for point in history.points if _kind(point) == kind])
    ]
    if history.twins_rate:
        ends = [history.points[0].at, history.points[-1].at]
        mode = "lines" if ends[0] < ends[1] else "markers"
        lines.append(Line(_TWINS, ends, [history.twins_rate] * 2, mode=mode, dash="dot"))

    task = Task(history.workload, history.precision)
    software = text.software_text(history.backend, history.implementation)
    marks = [(change.at, ", ".join(change.what)) for change in history.changes[-_MARKED_CHANGES:]]
    chart = line_chart(
        f"{task.title}, {software}, N = {text.size_text(history.size)}",
        lines,
        Axis("Time, UTC"),
        Axis(unit, from_zero=True),
        json_url,
        marks=marks,
        height=280,
        names_one=lines[0].name != _RESULTS,
    )
    for line, trace in zip(lines, chart.figure["data"], strict=True):
        if symbol := _STYLES[line.name][1]:
            trace["marker"] |= {"symbol": symbol, "size": 11}
    if not any(value for line in lines for value in line.y):
        chart.figure["layout"]["yaxis"]["visible"] = False

    records = [
        {
            "machine": point.elsewhere or view.name,
            "started at": point.at,
            "rate": point.rate,
            "unit": unit,
            "verdict": point.verdict,
            "flags": " ".join(point.flags),
            "reason": point.reason,
            "run": point.run,
        }
        for point in history.points
    ]
    card = device_title(device.card.name, view.slots[device.key])
    return replace(chart, table=table_of(records), key=marker_key([device.origin])).about(
        f"{card} in {view.name}",
        card=card,
        **task._asdict(),
        size=history.size,
        software=software,
        origin=device.origin,
    )


def _kind(point: PastResult) -> str:
    if point.verdict in ("skipped", "failed", "wrong"):
        return point.verdict.capitalize()
    if point.elsewhere:
        return _ELSEWHERE
    return _RESULTS if point.verdict in COUNTED else _LEFT_OUT


def _detail(point: PastResult, unit: str | None) -> str:
    where = f" in {point.elsewhere}" if point.elsewhere else ""
    outcome = format_rate(point.rate, unit or "work") if point.rate else (point.reason or "")[:100]
    return "; ".join((f"{point.at:%Y-%m-%d %H:%M} UTC{where}", outcome, point.verdict, *point.flags))
