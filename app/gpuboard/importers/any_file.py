"""Importing whatever file a person has: an export, a run file or timings."""

import codecs
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import BinaryIO

from gpuagent import report
from gpuagent.run_files import RunText, split_runs
from gpuboard.documents import parse_run
from gpuboard.errors import Problem
from gpuboard.importers import formats
from gpuboard.importers.receipt import ImportReceipt
from gpuboard.importers.storing import import_timings
from gpuboard.store import Store, archive
from gpuboard.store.ingest import compress, ingest


def import_file(
    store: Store, file: BinaryIO, *, max_timings_bytes: int, dry_run: bool, replace: bool
) -> ImportReceipt | archive.Loaded:
    start = file.read(formats.GLANCE_BYTES)
    formats.refuse_other_files(start)
    if formats.opening_text(start).startswith(f'{{"{archive.MARK}"'):
        return _import_export(store, start, file, dry_run)
    if formats.is_json(start):
        return _import_runs(store, start + file.read(), dry_run)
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


def _import_runs(store: Store, content: bytes, dry_run: bool) -> archive.Loaded:
    # All runs are checked before the transaction. Parsed ones take much memory, so they are not kept.
    checked = list(_checked_runs(content))
    if not checked:
        raise Problem(422, "The file holds no runs.")
    added = 0
    with store.change(dry_run=dry_run) as change:
        for text in checked:
            with _at_line(text.line):
                added += ingest(change, report.read_run(text.document), compress(text.document)).new
    return archive.Loaded(added=added, seen=len(checked), notes=[])


def _checked_runs(content: bytes) -> Iterator[RunText]:
    try:
        for text in split_runs(content):
            with _at_line(text.line):
                parse_run(text.document)
            yield text
    except ValueError as error:
        raise Problem(422, f"{error}.") from None


@contextmanager
def _at_line(line: int) -> Iterator[None]:
    try:
        yield
    except Problem as problem:
        raise Problem(problem.status, f"Line {line}: {problem}") from None
