"""Importing whatever file a person has: an export, a run file or timings."""

import codecs
import json
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import BinaryIO
from uuid import uuid4

from gpuagent import report
from gpuboard.errors import Problem
from gpuboard.importers import formats
from gpuboard.importers.grouping import draft_runs
from gpuboard.importers.receipt import ImportReceipt
from gpuboard.importers.run_file import checked_runs, import_runs
from gpuboard.importers.storing import import_timings
from gpuboard.lab import Lab
from gpuboard.store import Store, archive


def import_file(
    store: Store, file: BinaryIO, *, max_timings_bytes: int, dry_run: bool, replace: bool
) -> ImportReceipt | archive.Loaded:
    start = file.read(formats.GLANCE_BYTES)
    formats.refuse_other_files(start)
    if is_export(start):
        return _import_export(store, start, file, dry_run)
    if formats.is_json(start):
        runs = import_runs(store, start + file.read(), dry_run=dry_run)
        return archive.Loaded(added=sum(run.new for run in runs), seen=len(runs), notes=[])
    content = start + file.read(max_timings_bytes)
    if len(content) > max_timings_bytes:
        raise Problem(413, f"The file is larger than the limit of {max_timings_bytes:,} bytes. Split it.")
    return import_timings(store, content, dry_run=dry_run, replace=replace)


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


def runs_in_file(content: bytes) -> list[report.Run]:
    """The runs of a run file, a table or a clpeak log, read without a database."""
    if is_export(content):
        raise Problem(422, "This is the export of a lab. Load it with gpuboard import.")
    if formats.is_json(content):
        return [report.read_run(text.document) for text in checked_runs(content)]
    no_lab = Lab(0, devices={}, cards={}, machines={}, prices={})
    drafts = draft_runs(formats.read_timings(content).timings, no_lab)
    return [draft.run(uuid4(), [each.result for each in draft.results]) for draft in drafts]


def is_export(start: bytes) -> bool:
    return formats.opening_text(start).startswith(f'{{"{archive.MARK}"')
