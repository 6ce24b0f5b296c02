"""`gpuboard import`"""

from __future__ import annotations

import codecs
from collections.abc import Iterable
from itertools import chain
from typing import TYPE_CHECKING, Annotated

import typer

from gpuboard.cli.common import count, open_store, read_settings, say, show_table
from gpuboard.errors import Problem

if TYPE_CHECKING:
    from gpuboard.store import Change, Store
    from gpuboard.timings.importing import ImportReceipt

_GLANCE = 4096


def import_(
    file: Annotated[typer.FileBinaryRead, typer.Argument(help="A path, or - for standard input.")],
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show what was understood; store nothing.")
    ] = False,
) -> None:
    """Load a CSV of timings, a run file or an export.

    All of it is stored or nothing is, and nothing is stored twice.
    """
    from gpuboard.store import archive

    limit = read_settings().max_body_bytes
    start = (file.read(_GLANCE) + file.readline()).removeprefix(codecs.BOM_UTF8)
    first = start.lstrip().partition(b"\n")[0].strip()
    with open_store(create=True) as store:
        if not first.startswith(b"{"):
            _import_timings(store, start + file.read(limit + 1), limit, dry_run)
            return
        load = archive.load_export if archive.MARK.encode() in first[:40] else _load_runs
        # A single run, as one would post it, may be spread over lines.
        lines = chain(start.splitlines(), file) if first.endswith(b"}") else [start + file.read()]
        with store.change(settings=True, dry_run=dry_run) as change:
            added, seen = load(change, lines)
    say(_summary(added, seen - added, "run", dry_run))


def _load_runs(change: Change, lines: Iterable[bytes]) -> tuple[int, int]:
    from gpuboard.documents import parse_run
    from gpuboard.store.ingest import compress, ingest

    added = seen = 0
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                added += ingest(change, parse_run(line), compress(line)).new
            except Problem as problem:
                raise Problem(422, f"Line {number}: {problem}") from None
            seen += 1
    return added, seen


def _import_timings(store: Store, content: bytes, limit: int, dry_run: bool) -> None:
    from gpuboard.timings.importing import import_timings

    if len(content) > limit:
        raise Problem(413, f"The file is larger than the limit of {limit:,} bytes. Split it.")
    receipt = import_timings(store, content, dry_run=dry_run)
    if dry_run:
        _show_timings(receipt)
    if receipt.ignored_columns:
        say(f"Columns that were not read: {', '.join(map(repr, receipt.ignored_columns))}.")
    if receipt.unknown_cards:
        say(f"Cards that are new to the catalogue and the lab: {', '.join(receipt.unknown_cards)}.")
    if lines := [str(item.line) for item in receipt.items if item.impossible]:
        say(f"Faster than the card can be, so kept out of rankings: line {', '.join(lines)}.")
    say(_summary(receipt.added, receipt.already_stored, "result", dry_run))


def _show_timings(receipt: ImportReceipt) -> None:
    from gpuagent.report import format_rate, format_si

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
            "new" if item.new else "stored",
        )
        for item in receipt.items
    ]
    show_table(header, rows)


def _summary(added: int, known: int, noun: str, dry_run: bool) -> str:
    already = f"; {known:,} already stored" if known else ""
    return f"{'Would add' if dry_run else 'Added'} {count(added, noun)}{already}."
