"""The part of a machine's page that shows its latest verification."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import attrgetter

from gpuagent.baselines import ARITHMETIC, MEMORY
from gpuagent.report import Load, LoadPoint
from gpuboard.store import Store
from gpuboard.views.verification import NodeVerification, VerifiedSlot, latest_verification
from gpuboard.web import links
from gpuboard.web.card_charts import unit_symbol
from gpuboard.web.charts import Axis, Chart, Line, line_chart
from gpuboard.web.colours import distinct_colour

# Of one chart, shared among its lines. The JSON has them all.
_MOST_POINTS = 640
_SECONDS = Axis("Seconds into the test")


@dataclass(frozen=True)
class VerificationPanel:
    node: NodeVerification
    charts: list[Chart]


def verification_panel(store: Store, machine_id: str) -> VerificationPanel | None:
    node = latest_verification(store, machine_id)
    return panel_of(node, links.machine_url(machine_id, "/api/v1/verification")) if node else None


def panel_of(node: NodeVerification, json_url: str = "") -> VerificationPanel:
    charts = [
        _rate_chart(node.slots, ARITHMETIC, json_url),
        _rate_chart(node.slots, MEMORY, json_url),
        _sensor_chart(node.slots, "Temperature", "temperature_c", Axis("°C"), json_url),
        _sensor_chart(node.slots, "Power", "power_watts", Axis("W", from_zero=True), json_url),
    ]
    return VerificationPanel(node, [chart for chart in charts if chart])


def _rate_chart(slots: Sequence[VerifiedSlot], name: str, json_url: str) -> Chart | None:
    def chosen(load: Load) -> bool:
        return load.name == name

    if not (lines := _lines(slots, chosen, attrgetter("rate"))):
        return None
    loads = [load for slot in slots for load in slot.loads if chosen(load)]
    # Where the slots have baselines of their own, the table gives each one's gap.
    if len(baselines := {load.baseline_rate for load in loads} - {None}) == 1:
        times = [point.at for load in loads for point in load.curve]
        lines.append(Line("Baseline", [min(times), max(times)], [*baselines] * 2, mode="lines", dash="dot"))
    y = Axis(unit_symbol(loads[0].unit), from_zero=True)
    return line_chart(f"{name.capitalize()} rate", lines, _SECONDS, y, json_url, height=220)


def _sensor_chart(
    slots: Sequence[VerifiedSlot], title: str, field: str, y: Axis, json_url: str
) -> Chart | None:
    lines = _lines(slots, lambda _: True, attrgetter(field))
    if not lines:
        return None
    marks = [
        (load.curve[0].at, load.name) for load in max((slot.loads for slot in slots), key=len) if load.curve
    ]
    return line_chart(title, lines, _SECONDS, y, json_url, marks=marks, height=220)


def _lines(
    slots: Sequence[VerifiedSlot], chosen: Callable[[Load], bool], value: Callable[[LoadPoint], float | None]
) -> list[Line]:
    lines = []
    for number, slot in enumerate(slots):
        points = [point for load in filter(chosen, slot.loads) for point in load.curve if value(point)]
        if points := points[:: math.ceil(len(points) * len(slots) / _MOST_POINTS) or 1]:
            x, y = [point.at for point in points], [value(point) for point in points]
            mode = "lines" if len(points) > 1 else "markers"
            lines.append(Line(slot.slot, x, y, distinct_colour(number), mode=mode))
    return lines
