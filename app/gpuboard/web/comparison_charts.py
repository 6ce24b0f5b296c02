"""The charts of a comparison. Each is None where there is nothing to draw."""

from collections.abc import Sequence

from gpuagent.definitions import WORKLOADS
from gpuagent.units import format_si
from gpuboard import text
from gpuboard.views.comparison import CardComparison, ComparedCard, ComparedTask
from gpuboard.web.card_charts import rate_bar, size_axis, size_chart, unit_symbol
from gpuboard.web.charts import Axis, Bar, Chart, Line, bar_chart, line_chart
from gpuboard.web.colours import PALETTE

_MOST_CURVES = 6


class ComparisonCharts:
    def __init__(self, comparison: CardComparison, json_url: str = "") -> None:
        self._cpu = comparison.cpu
        self._json_url = json_url
        self._names = comparison.names
        self.colours = dict(zip(self._names, PALETTE, strict=False))

    def rates(self, case: ComparedTask) -> Chart | None:
        if case.unit is None:
            return None
        bars = [self._rate_bar(entry, case) for entry in case.entries]
        chart = bar_chart(
            case.task.title, bars, unit_symbol(case.unit), self._json_url, columns=("card", "rate")
        )
        at = f"At or near N = {text.size_text(case.size)}. " if case.size else ""
        outline = "An outline or open circle is a ceiling." if any(e.ceiling for e in case.entries) else ""
        return chart.about(at + outline, **case.task._asdict())

    def _rate_bar(self, entry: ComparedCard, case: ComparedTask) -> Bar:
        name, colour, figure = self._names[entry.card], self.colours[entry.card], entry.figure
        if figure and figure.unit == case.unit and not figure.other_definition:
            return rate_bar(entry.card, name, colour, figure, entry.ceiling)
        if entry.ceiling:
            return rate_bar(entry.card, name, colour, entry.ceiling)
        return Bar(name, None, (entry.gap or "not comparable").partition(":")[0], detail=entry.gap or "")

    def sizes(self, case: ComparedTask) -> Chart | None:
        # With many cards, a second line for each would hide the first. The table has them all.
        curves = case.curves if len(case.curves) <= _MOST_CURVES else list(case.first_curves().values())
        return size_chart(case.task, curves, self._names, self.colours, case.unit, self._json_url)

    def cpu(self, case: ComparedTask) -> Chart | None:
        """The work of a user's own workload is not known here, and so neither is its time."""
        if not (self._cpu and case.against_cpu and case.workload in WORKLOADS):
            return None
        sizes, rates = [rate.size or 0 for rate in case.cpu_rates], [rate.rate for rate in case.cpu_rates]
        software = text.listed(rate.software for rate in case.cpu_rates)
        lines = [_times(case, f"{self._cpu.name}, {software}", sizes, rates, case.cpu_rates[0].origin)]
        crossings: dict[int, list[str]] = {}
        for row in case.against_cpu:
            name = self._names[row.card]
            for label, own, dash in (
                ("with transfers", row.rates_with_transfers, "solid"),
                ("kernel alone", row.rates, "dot"),
            ):
                line = _times(case, f"{name}, {label}", row.sizes, own, row.origin)
                line.colour, line.dash = self.colours[row.card], dash
                line.in_legend = dash == "solid" or not any(row.rates_with_transfers)
                lines += [line] if line.x else []
            if row.wins_from_with_transfers:
                crossings.setdefault(row.wins_from_with_transfers, []).append(name)
        marks = [
            (size, "crossover" if len(names) == len(case.against_cpu) else text.listed(names, 1))
            for size, names in crossings.items()
        ]
        x = size_axis({size for line in lines for size in line.x if isinstance(size, int)})
        title = f"{case.task.title}: time against size"
        caption = "Dotted: the kernel alone. From its upright line on, a card wins even with transfers."
        chart = line_chart(title, lines, x, Axis("Time, s", log=True), self._json_url, caption, marks)
        return chart.about("Lower is faster", **case.task._asdict())


def _times(
    case: ComparedTask, name: str, sizes: list[int], rates: Sequence[float | None], origin: str
) -> Line:
    work = WORKLOADS[case.workload].work
    seconds = {
        size: work(size, case.precision) / rate for size, rate in zip(sizes, rates, strict=True) if rate
    }
    details = [f"N = {size}: {format_si(time, 's')}, {origin}" for size, time in seconds.items()]
    return Line(name, list(seconds), list(seconds.values()), origin=origin, details=details)
