"""The part of a machine's page that shows its latest verification."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from gpuagent.baselines import ARITHMETIC, MEMORY
from gpuboard import text
from gpuboard.views.standing import slot_text
from gpuboard.views.verification import NodeVerification, VerifiedSlot
from gpuboard.web.card_charts import unit_symbol
from gpuboard.web.charts import Axis, Chart, Line, line_chart
from gpuboard.web.colours import PALETTE, distinct_colour

# Of one chart, shared among its lines. The JSON has them all.
_MOST_POINTS = 400
_SECONDS = Axis("Seconds into the test")


@dataclass(frozen=True)
class VerificationPanel:
    node: NodeVerification
    charts: list[Chart]


def panel_of(node: NodeVerification, json_url: str = "", machine: str = "") -> VerificationPanel:
    charts = [
        _rate_chart(node.slots, ARITHMETIC, json_url),
        _rate_chart(node.slots, MEMORY, json_url),
        _sensor_chart(node.slots, "Temperature", "temperature_c", Axis("°C"), json_url),
        _sensor_chart(node.slots, "Power", "power_watts", Axis("W", from_zero=True), json_url),
    ]
    cards = text.listed(slot.name for slot in node.slots)
    subtitle = f"{cards}{f' in {machine}' if machine else ''}, verified on {text.day(node.started_at)}"
    facts = ({"machine": machine} if machine else {}) | {"date": node.started_at.date()}
    return VerificationPanel(node, [chart.about(subtitle, **facts) for chart in charts if chart])


def _rate_chart(slots: Sequence[VerifiedSlot], name: str, json_url: str) -> Chart | None:
    if not (lines := _lines(slots, "rate", name)):
        return None
    loads = [load for slot in slots for load in slot.loads if load.name == name]
    # Where the slots have baselines of their own, the table gives each one's gap.
    if len(baselines := {load.baseline_rate for load in loads} - {None}) == 1:
        times = [point.at for load in loads for point in load.curve]
        ends = [min(times), max(times)]
        lines.append(Line("Baseline", ends, [*baselines] * 2, mode="lines", dash="dot", is_guide=True))
    y = Axis(unit_symbol(loads[0].unit), from_zero=True)
    setups = text.listed(load.setup for load in loads)
    title = f"{name.capitalize()} rate ({setups})"
    return line_chart(title, lines, _SECONDS, y, json_url, height=_height(lines), names_one=True)


def _sensor_chart(
    slots: Sequence[VerifiedSlot], title: str, field: str, y: Axis, json_url: str
) -> Chart | None:
    if not (lines := _lines(slots, field)):
        return None
    marks = [
        (load.curve[0].at, load.name) for load in max((slot.loads for slot in slots), key=len) if load.curve
    ]
    return line_chart(title, lines, _SECONDS, y, json_url, marks=marks, height=_height(lines), names_one=True)


def _height(lines: Sequence[Line]) -> int:
    """A slot's label is short, so the legend needs half of the room that a chart adds for it."""
    return max(230 - 6 * len(lines), 0)


def _lines(slots: Sequence[VerifiedSlot], field: str, load_name: str | None = None) -> list[Line]:
    """A reading of each slot, through one load or all."""
    lines, sharing = [], Counter(slot.slot for slot in slots)
    for number, slot in enumerate(slots):
        loads = [load for load in slot.loads if load_name in (None, load.name)]
        points = [(load, point) for load in loads for point in load.curve if getattr(point, field)]
        if points := points[:: math.ceil(len(points) * len(slots) / _MOST_POINTS) or 1]:
            label = slot_text(slot.slot) + (f" #{slot.device}" if sharing[slot.slot] > 1 else "")
            line = Line(
                name=label if slot.verdict == "pass" else f"{label} ({slot.verdict})",
                x=[point.at for _, point in points],
                y=[getattr(point, field) for _, point in points],
                colour=PALETTE[number] if len(slots) <= len(PALETTE) else distinct_colour(number),
                mode="lines" if len(points) > 1 else "markers",
                facts=[
                    {"card": slot.name, "load": load.setup if load_name else load.name} for load, _ in points
                ],
                names_are="slot",
            )
            lines.append(line)
    return lines
