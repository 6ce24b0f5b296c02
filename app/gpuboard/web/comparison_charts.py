"""The charts of a comparison. Each is None where there is nothing to draw."""

from gpuboard import text
from gpuboard.tasks import Task
from gpuboard.views.comparison import Case, Comparison, Entry
from gpuboard.views.contrasts import Curve, Penalties
from gpuboard.web.card_charts import rate_bar, size_chart, unit_symbol
from gpuboard.web.charts import Bar, Chart, bar_chart
from gpuboard.web.colours import card_colour


class ComparisonCharts:
    def __init__(self, comparison: Comparison, json_url: str) -> None:
        self._comparison = comparison
        self._json_url = json_url
        self._names = {card.slug: card.name for card in comparison.cards}

    def _name(self, slug: str, origin: str, detail: str = "") -> str:
        return self._names[slug] + detail + ("" if origin == "measured" else f" ({origin})")

    def rates(self, case: Case) -> Chart | None:
        if case.unit is None:
            return None
        bars = [self._rate_bar(entry, case) for entry in case.entries]
        # A figure under another definition must not pass for its card's result, so it follows the others.
        bars += [
            rate_bar(entry.card, self._names[entry.card], entry.figure)
            for entry in case.entries
            if entry.figure and entry.figure.other_definition
        ]
        at = f", N = {text.size_text(case.size)}" if case.size else ""
        return bar_chart(f"{_title(case)}{at}", bars, unit_symbol(case.unit), self._json_url)

    def _rate_bar(self, entry: Entry, case: Case) -> Bar:
        name, figure = self._names[entry.card], entry.figure
        if figure and figure.unit == case.unit and not figure.other_definition:
            return rate_bar(entry.card, name, figure, entry.ceiling, sized=figure.size != case.size)
        if entry.ceiling:
            return rate_bar(entry.card, name, entry.ceiling)
        return Bar(name, None, (entry.gap or "not comparable").partition(":")[0], detail=entry.gap or "")

    def penalty(self) -> Chart | None:
        bars = [bar for penalties in self._comparison.fp64_penalty if (bar := self._penalty_bar(penalties))]
        caption = "Shorter is better. An outline is the specified ratio, with fp64 tensor cores if any."
        return (
            bar_chart("GEMM: slow-down in fp64", bars, "fp32 rate ÷ fp64 rate", self._json_url, caption)
            if bars
            else None
        )

    def _penalty_bar(self, penalties: Penalties) -> Bar | None:
        name, colour = self._names[penalties.card], card_colour(penalties.card)
        specified = penalties.specified_matrix or penalties.specified
        for seen in penalties.observed:
            if seen.workload == "gemm":
                label = f"{seen.origin} · {text.times(seen.ratio)}"
                return Bar(name, seen.ratio, label, colour, seen.origin, seen.method, limit=specified)
        return Bar(name, specified, f"spec · {text.times(specified)}", colour, "spec") if specified else None

    def sizes(self, case: Case) -> Chart | None:
        def name_of(curve: Curve) -> str:
            software = text.software_text(curve.backend, curve.implementation)
            return self._name(curve.card, curve.origin, "" if curve in firsts.values() else f", {software}")

        firsts = {curve.card: curve for curve in reversed(case.curves)}
        # With many cards, a second line for each would hide the first. The table has them all.
        curves = case.curves if len(case.curves) <= 6 else list(firsts.values())[::-1]
        title = f"{_title(case)}: rate against size"
        return size_chart(title, curves, name_of, case.unit, self._json_url)

    def backends(self, case: Case) -> Chart | None:
        on_cuda = {curve.card for curve in case.curves if curve.backend == "cuda" and curve.ratio is None}
        bars: dict[str, Bar] = {}
        for curve in case.curves:
            is_own_opencl = curve.backend == "opencl" and curve.origin != "imported"
            if is_own_opencl and curve.ratio and curve.card in on_cuda:
                bars.setdefault(curve.card, self._share_bar(curve, curve.ratio))
        title = f"{_title(case)}: OpenCL against CUDA"
        return bar_chart(title, list(bars.values()), "% of the CUDA rate", self._json_url) if bars else None

    def _share_bar(self, curve: Curve, share: float) -> Bar:
        label = f"{curve.origin} · {text.percent(share)}"
        detail = f"{text.software_text(curve.backend, curve.implementation)}, N = {curve.ratio_size}"
        name, colour = self._names[curve.card], card_colour(curve.card)
        return Bar(name, share * 100, label, colour, curve.origin, detail, limit=100)

    def cpu(self, case: Case) -> Chart | None:
        bars = []
        for row in case.against_cpu:
            whole, kernel = row.speedup_with_transfers, row.speedup
            label = (
                f"{text.times(whole)} with, {text.times(kernel)} without"
                if whole
                else f"{text.times(kernel)} without"
            )
            detail = f"over {row.over} at N = {row.size}, {row.origin}"
            colour = card_colour(row.card)
            name = self._name(row.card, row.origin)
            bars.append(Bar(name, whole, label, colour, row.origin, detail, limit=kernel))
        title = f"{_title(case)}: over the CPU"
        caption = "Filled: with allocation and transfers. Open: the kernel alone."
        return bar_chart(title, bars, "speed-up", self._json_url, caption) if bars else None


def _title(case: Case) -> str:
    return Task(case.workload, case.precision).title
