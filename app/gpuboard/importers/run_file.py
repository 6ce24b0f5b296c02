"""Importing a file of runs, as `gpuagent run --output` writes it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from uuid import UUID

from gpuagent import report
from gpuagent.run_files import RunText, split_runs
from gpuboard import catalog
from gpuboard.documents import parse_run
from gpuboard.errors import Problem
from gpuboard.store import Store
from gpuboard.store.card_overrides import corrected
from gpuboard.store.ingest import compress, ingest


@dataclass(frozen=True)
class ImportedRun:
    id: UUID
    card: catalog.Card
    machine: str
    started_at: datetime
    statuses: list[report.Status]
    new: bool


def import_runs(
    store: Store, content: bytes, *, dry_run: bool, token: int | None = None, most: int | None = None
) -> list[ImportedRun]:
    # All runs are checked before the transaction. Parsed ones take much memory, so they are not kept.
    checked = [text for text, _ in islice(checked_runs(content), most and most + 1)]
    if most and len(checked) > most:
        raise Problem(413, f"The file has more than {most:,} runs. Send it with gpuagent submit.")
    matches, imported = store.lab().matches, []
    with store.change(dry_run=dry_run) as change:
        for text in checked:
            run = report.read_run(text.document)
            with _at_line(text.line):
                new = ingest(change, run, compress(text.document), token).new
            card = corrected(catalog.identify(run.device), matches)
            statuses = [result.status for result in run.results]
            imported.append(ImportedRun(run.id, card, run.machine.name, run.started_at, statuses, new))
    return imported


def checked_runs(content: bytes) -> Iterator[tuple[RunText, report.Run]]:
    try:
        for text in split_runs(content):
            with _at_line(text.line):
                run = parse_run(text.document)
            yield text, run
    except ValueError as error:
        raise Problem(422, f"{error}.") from None


@contextmanager
def _at_line(line: int) -> Iterator[None]:
    try:
        yield
    except Problem as problem:
        raise Problem(problem.status, f"Line {line}: {problem}") from None
