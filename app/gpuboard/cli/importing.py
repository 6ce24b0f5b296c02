"""`gpuboard import`"""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING, Annotated

import typer

from gpuboard.cli.common import open_store, read_settings, say, show_table
from gpuboard.text import counted

if TYPE_CHECKING:
    from gpuboard.importers.receipt import ImportedResult, ImportReceipt


def import_(
    file: Annotated[typer.FileBinaryRead, typer.Argument(help="A path, or - for standard input.")],
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show what was understood; store nothing.")
    ] = False,
    replace: Annotated[
        bool, typer.Option("--replace", help="Correct the imported timings that differ from this file's.")
    ] = False,
) -> None:
    """Load a sheet of timings, a clpeak log, a run file or an export.

    All of it is stored or nothing is, and nothing is stored twice.
    """
    from gpuboard.importers.any_file import import_file
    from gpuboard.importers.receipt import ImportReceipt, receipt_notes

    limit = read_settings().max_body_bytes
    with open_store(create=True) as store:
        outcome = import_file(store, file, max_timings_bytes=limit, dry_run=dry_run, replace=replace)
    if isinstance(outcome, ImportReceipt):
        show = _show_results if dry_run else _show_runs
        show(outcome)
        notes = receipt_notes(outcome)
        summary = _summary(outcome.added, outcome.already_stored, "result", dry_run)
    else:
        notes = outcome.notes
        summary = _summary(outcome.added, outcome.seen - outcome.added, "run", dry_run)
    for sentence in (*notes, summary):
        say(sentence)


def _show_results(receipt: ImportReceipt) -> None:
    from gpuagent.units import format_rate, format_si

    header = ("Card", "Machine", "Date", "Case", "Implementation", "Samples", "Time", "Rate", "")
    rows = [
        (
            item.card,
            item.machine,
            item.date,
            f"{item.workload} {item.precision} {item.size}",
            item.implementation,
            item.samples,
            format_si(item.seconds or 0, "s"),
            format_rate(item.rate or 0, item.unit or ""),
            "corrected" if item.replaces_seconds else "new" if item.new else "stored",
        )
        for item in receipt.items
    ]
    show_table(header, rows)


def _show_runs(receipt: ImportReceipt) -> None:
    by_run: dict[str, list[ImportedResult]] = defaultdict(list)
    for item in receipt.items:
        by_run[str(item.run)].append(item)
    rows = [
        (run, items[0].card, items[0].machine, items[0].date, len(items)) for run, items in by_run.items()
    ]
    show_table(("Run", "Card", "Machine", "Date", "Results"), rows)


def _summary(added: int, known: int, noun: str, dry_run: bool) -> str:
    already = f"; {known:,} already stored" if known else ""
    return f"{'Would add' if dry_run else 'Added'} {counted(added, noun)}{already}."
