"""The charts of a comparison. Each is None where there is nothing to draw."""

from gpuboard import text
from gpuboard.tasks import DEFAULT_TASK
from gpuboard.views.backends import OF_ONE_VENDOR, PORTABLE
from gpuboard.views.comparison import CardComparison, ComparedCard, ComparedTask
from gpuboard.views.curves import Curve
from gpuboard.views.precision_ratio import PrecisionRatios
from gpuboard.web.card_charts import rate_bar, size_chart, unit_symbol
from gpuboard.web.charts import Bar, Chart, bar_chart
from gpuboard.web.colours import card_colour


class ComparisonCharts:
    def __init__(self, comparison: CardComparison, json_url: str) -> None:
        self._comparison = comparison
        self._json_url = json_url
        self._names = {card.slug: card.name for card in comparison.cards}

    def _name(self, slug: str, origin: str, detail: str = "") -> str:
        return self._names[slug] + detail + ("" if origin == "measured" else f" ({origin})")

    def rates(self, case: ComparedTask) -> Chart | None:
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
        return bar_chart(f"{case.task.title}{at}", bars, unit_symbol(case.unit), self._json_url)

    def _rate_bar(self, entry: ComparedCard, case: ComparedTask) -> Bar:
        name, figure = self._names[entry.card], entry.figure
        if figure and figure.unit == case.unit and not figure.other_definition:
            return rate_bar(entry.card, name, figure, entry.ceiling, sized=figure.size != case.size)
        if entry.ceiling:
            return rate_bar(entry.card, name, entry.ceiling)
        return Bar(name, None, (entry.gap or "not comparable").partition(":")[0], detail=entry.gap or "")

    def penalty(self) -> Chart | None:
        bars = [bar for ratios in self._comparison.fp64_penalty if (bar := self._penalty_bar(ratios))]
        caption = "Shorter is better. An outline is the specified ratio, with fp64 tensor cores if any."
        title = f"{text.workload_title(DEFAULT_TASK.workload)}: slow-down in fp64"
        return bar_chart(title, bars, "fp32 rate ÷ fp64 rate", self._json_url, caption) if bars else None

    def _penalty_bar(self, ratios: PrecisionRatios) -> Bar | None:
        name, colour = self._names[ratios.card], card_colour(ratios.card)
        specified = ratios.specified_matrix or ratios.specified
        for seen in ratios.observed:
            if seen.workload == DEFAULT_TASK.workload:
                label = f"{seen.origin} · {text.times(seen.ratio)}"
                return Bar(name, seen.ratio, label, colour, seen.origin, seen.method, limit=specified)
        return Bar(name, specified, f"spec · {text.times(specified)}", colour, "spec") if specified else None

    def sizes(self, case: ComparedTask) -> Chart | None:
        def name_of(curve: Curve) -> str:
            software = text.software_text(curve.backend, curve.implementation)
            return self._name(
                curve.card, curve.origin, "" if curve is firsts[curve.card] else f", {software}"
            )

        firsts = case.first_curves()
        # With many cards, a second line for each would hide the first. The table has them all.
        curves = case.curves if len(case.curves) <= 6 else list(firsts.values())
        title = f"{case.task.title}: rate against size"
        return size_chart(title, curves, name_of, case.unit, self._json_url)

    def backends(self, case: ComparedTask) -> Chart | None:
        """Each card's portable backend as a share of its vendor's own."""
        firsts = case.first_curves()
        bars: dict[str, Bar] = {}
        portable, native = [], []
        for curve in case.curves:
            first = firsts[curve.card]
            is_portable = curve.backend in PORTABLE and curve.origin != "imported"
            if is_portable and curve.ratio and first.backend in OF_ONE_VENDOR:
                bars.setdefault(curve.card, self._share_bar(curve, curve.ratio))
                portable.append(text.backend_title(curve.backend or ""))
                native.append(text.backend_title(first.backend or ""))
        if not bars:
            return None
        title = f"{case.task.title}: {text.listed(portable)} against {text.listed(native)}"
        return bar_chart(title, list(bars.values()), f"% of the {text.listed(native)} rate", self._json_url)

    def _share_bar(self, curve: Curve, share: float) -> Bar:
        label = f"{curve.origin} · {text.percent(share)}"
        detail = f"{text.software_text(curve.backend, curve.implementation)}, N = {curve.ratio_size}"
        name, colour = self._names[curve.card], card_colour(curve.card)
        return Bar(name, share * 100, label, colour, curve.origin, detail, limit=100)

    def cpu(self, case: ComparedTask) -> Chart | None:
        bars = []
        for row in case.against_cpu:
            whole, kernel = row.speedup_with_transfers, row.speedup
            label = f"{text.times(kernel)} without"
            if whole:
                label = f"{text.times(whole)} with, {label}"
            detail = f"over {row.over} at N = {row.size}, {row.origin}"
            colour = card_colour(row.card)
            name = self._name(row.card, row.origin)
            bars.append(Bar(name, whole, label, colour, row.origin, detail, limit=kernel))
        title = f"{case.task.title}: over the CPU"
        caption = "Filled: with allocation and transfers. Open: the kernel alone."
        return bar_chart(title, bars, "speed-up", self._json_url, caption) if bars else None
