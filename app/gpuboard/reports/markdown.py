"""A report as Markdown, to paste into a forum or an issue."""

import re
from collections.abc import Iterator, Sequence

from gpuagent.report import Load
from gpuagent.units import format_rate
from gpuboard import text
from gpuboard.reports.contents import AcceptedNode, CardsPart, ReportContents
from gpuboard.views.comparison import CardComparison, ComparedCard
from gpuboard.views.scorecard import Score, Scorecard
from gpuboard.views.shown_rate import Rate

_MARKUP = re.compile(r"[\\`*_\[\]<>|&~$#]")
# Forums make mentions, links and emoji of these even when they are escaped. An invisible joiner stops that.
_AUTOMATIC = re.compile(r"[@#](?=\S)|(?<!\w):(?=[\w+-]+:)|:(?=//)|\.(?=[a-zA-Z])|www(?=\.)", re.IGNORECASE)
# At the start of a paragraph, these would begin a list.
_LIST_MARK = re.compile(r"^(\d*)([-+.)])")


def as_markdown(contents: ReportContents) -> str:
    blocks = [f"## {_plain(contents.title)}"]
    for node in contents.nodes:
        blocks += _node(node)
    if contents.cards:
        blocks += _cards(contents.cards)
    return "\n\n".join([*filter(None, blocks), contents.signature]) + "\n"


def _plain(words: str) -> str:
    escaped = _MARKUP.sub(r"\\\g<0>", " ".join(words.split()))
    return _AUTOMATIC.sub("\\g<0>\N{WORD JOINER}", escaped)


def _paragraph(words: str) -> str:
    return _LIST_MARK.sub(r"\1\\\2", _plain(words))


def _bullets(items: Sequence[str]) -> str:
    return "\n".join(f"- {_paragraph(item)}" for item in items)


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Padded, so that it also reads as plain text."""
    cells = [[_plain(cell) for cell in row] for row in (header, *rows)]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells) if rows else ""


def _cards(cards: CardsPart) -> Iterator[str]:
    comparison = cards.comparison
    yield _paragraph(cards.summary)
    yield _bullets(cards.notes)
    if len(cards.rows) > len(comparison.cards):
        yield _scorecard(cards.ranking.scorecard)
    yield _speedups(comparison)
    key = "Rates are measured and checked unless marked. ≤ marks a ceiling from the specifications."
    baseline = comparison.names[comparison.baseline]
    yield _paragraph(key + (f" Ratios are to the {baseline}." if cards.summary else ""))
    facts = [(each.name, [each.runs, each.dates, each.software, *each.machines]) for each in cards.sources]
    yield _bullets([f"{name}: {'; '.join(filter(None, parts))}." for name, parts in facts])
    yield "\n".join(
        f"- [{_plain(rate.software)}](<{rate.source}>). {_plain(rate.note or '')}" for rate in cards.published
    )


def _rate(rate: Rate, size: int | None = None) -> str:
    if rate.origin == "spec":
        return f"≤ {rate.text}"
    marks = [
        rate.origin if rate.origin != "measured" else None,
        rate.software if rate.origin == "imported" else rate.other_definition,
        f"N = {text.size_text(rate.size)}" if size and rate.size and rate.size != size else None,
        *(flag.replace("_", " ") for flag in rate.flags),
    ]
    return f"{rate.text} ({', '.join(filter(None, marks))})" if any(marks) else rate.text


def _scorecard(scorecard: Scorecard) -> str:
    def cell(score: Score) -> str:
        return _rate(score.figure) if score.figure else score.fault or "–"

    titles = [text.task_title(column.workload, column.precision) for column in scorecard.columns]
    rows = [[row.name, *map(cell, row.scores)] for section in scorecard.sections for row in section.rows]
    return _table(["Best at any size", *titles], rows)


def _speedups(comparison: CardComparison) -> str:
    cases = [case for group in comparison.groups.values() for case in group]
    # A row of nothing but ceilings is noise beside real figures.
    cases = [case for case in cases if any(entry.figure or entry.is_fault for entry in case.entries)] or cases
    rows = []
    for case in cases:
        baseline = case.entry_of(comparison.baseline).shown
        cells = (_entry(entry, baseline, case.size) for entry in case.entries)
        rows.append([case.task.title, text.size_text(case.size) if case.size else "", *cells])
    return _table(["Case", "N", *comparison.names.values()], rows)


def _entry(entry: ComparedCard, baseline: Rate | None, size: int | None) -> str:
    if not entry.shown:
        return entry.gap if entry.is_fault and entry.gap else "–"
    parts = [_rate(entry.shown, size)]
    if speedup := entry.speedup:
        divides_these = baseline and (speedup.rate, speedup.baseline_rate) == (
            entry.shown.rate,
            baseline.rate,
        )
        basis = f"at N = {text.size_text(speedup.size)}" if speedup.size else speedup.compares
        parts.append(text.times(speedup.ratio) + ("" if divides_these else f" ({basis})"))
        if speedup.with_transfers:
            parts.append(f"{text.times(speedup.with_transfers)} with transfers")
    if entry.change:
        parts.append(f"{text.times(entry.change)} the version before")
    return ", ".join(parts)


def _node(node: AcceptedNode) -> Iterator[str]:
    verified = node.verification
    yield f"### {_plain(node.name)}: {verified.verdict}"
    yield f"{_paragraph(verified.summary)} Tested on {text.day(verified.started_at)}."
    faults = [("This node", fault) for fault in verified.faults]
    faults += [(slot.slot, fault) for slot in verified.slots for fault in slot.faults]
    yield _bullets([f"{subject}: {fault.reason} {fault.advice}" for subject, fault in faults])
    loads = list(dict.fromkeys(load.name for slot in verified.slots for load in slot.loads))
    has_serials = any(slot.health and slot.health.serial for slot in verified.slots)
    rows = [
        [
            slot.slot,
            slot.name,
            slot.verdict,
            *(_load(next((load for load in slot.loads if load.name == name), None)) for name in loads),
            f"{slot.hottest_c:.0f} °C" if slot.hottest_c else "",
            f"{slot.load_watts:.0f} W" if slot.load_watts else "",
            slot.baseline or "speed was not judged",
            *[(slot.health and slot.health.serial) or ""] * has_serials,
        ]
        for slot in verified.slots
    ]
    header = ["Slot", "Card", "Verdict", *map(str.capitalize, loads), "Hottest", "Power", "Baseline"]
    yield _table(header + ["Serial"] * has_serials, rows)


def _load(load: Load | None) -> str:
    if not (load and load.rate):
        return ""
    gap = f", {text.against(load.rate / load.baseline_rate)} the baseline" if load.baseline_rate else ""
    return format_rate(load.rate, load.unit) + gap
