"""Importing whatever file a person has: an export, a run file or timings."""

import codecs
import json
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import BinaryIO
from uuid import uuid4

from gpuagent import report
from gpuboard.errors import Problem
from gpuboard.importers import formats
from gpuboard.importers.grouping import draft_runs
from gpuboard.importers.receipt import ImportReceipt, unread_notes
from gpuboard.importers.run_file import checked_runs, import_runs
from gpuboard.importers.storing import import_timings
from gpuboard.lab import Lab
from gpuboard.store import Store, archive


def import_file(
    store: Store, file: BinaryIO, *, max_timings_bytes: int, dry_run: bool, replace: bool
) -> ImportReceipt | archive.Loaded:
    start = file.read(formats.GLANCE_BYTES)
    kind = formats.kind_of(start)
    if kind == "export":
        return _import_export(store, start, file, dry_run)
    if kind == "runs":
        runs = import_runs(store, start + file.read(), dry_run=dry_run)
        return archive.Loaded(added=sum(run.new for run in runs), seen=len(runs), notes=[])
    return import_timings(store, _whole(start, file, max_timings_bytes), dry_run=dry_run, replace=replace)


def _whole(start: bytes, rest: BinaryIO, most_bytes: int) -> bytes:
    content = start + rest.read(most_bytes)
    if len(content) > most_bytes:
        raise Problem(413, f"The file is larger than the limit of {most_bytes:,} bytes. Split it.")
    return content


def _import_export(store: Store, start: bytes, rest: BinaryIO, dry_run: bool) -> archive.Loaded:
    """An export may be larger than memory, so it is read line by line."""
    text = codecs.iterdecode(chain([start], rest), json.detect_encoding(start))
    try:
        with store.change(settings=True, dry_run=dry_run) as change:
            return archive.load_export(change, _lines(text))
    except UnicodeDecodeError:
        raise Problem(422, "The export is not UTF-8 text. Nothing was stored.") from None


def _lines(pieces: Iterable[str]) -> Iterator[bytes]:
    unfinished = ""
    for piece in chain(pieces, ["\n"]):
        *lines, unfinished = (unfinished + piece).split("\n")
        yield from (line.encode() for line in lines if line.strip())


def runs_in_file(file: BinaryIO, max_timings_bytes: int, tell: Callable[[str], None]) -> Iterator[report.Run]:
    """The runs of a run file, a table or a clpeak log, without a database. `tell` is given each doubt."""
    start = file.read(formats.GLANCE_BYTES)
    kind = formats.kind_of(start)
    if kind == "export":
        raise Problem(422, "This is the export of a lab. Load it with gpuboard import.")
    if kind == "runs":
        return (run for _, run in checked_runs(start + file.read()))
    contents = formats.read_timings(_whole(start, file, max_timings_bytes))
    drafts = draft_runs(contents.timings, Lab(0, devices={}, cards={}, machines={}, prices={}))
    versions = sorted({draft.version_note for draft in drafts if draft.version_note})
    for note in (*versions, *unread_notes(contents.skipped, contents.ignored_columns)):
        tell(note)
    return (draft.run(uuid4(), [each.result for each in draft.results]) for draft in drafts)
