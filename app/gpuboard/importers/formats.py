"""The formats that timings come in, told apart by their content."""

import json

from gpuboard.errors import Problem
from gpuboard.importers import clpeak, csv_file, workbook
from gpuboard.importers.timings import FileContents

GLANCE_BYTES = 4096
# The first that recognises a file reads it. CSV has no mark of its own, so it takes what is left.
FORMATS = (workbook, clpeak)

_ADVICE_BY_SIGNATURE = {
    b"SQLite format 3\0": "This is a database or a backup of one. Put it back with: gpuboard restore FILE",
    b"PGDMP": "This is a dump of a Postgres database. Put it back with pg_restore.",
    b"\x1f\x8b": "The file is compressed with gzip. Unpack it first.",
    b"%PDF": "This is a PDF. Save the timings as CSV or as a workbook.",
}


def read_timings(content: bytes) -> FileContents:
    refuse_other_files(content)
    if is_json(content):
        raise Problem(422, "This is JSON. Post a run to /api/v1/runs, or load the file with gpuboard import.")
    contents: FileContents = next((each for each in FORMATS if each.recognises(content)), csv_file).read(
        content
    )
    if not contents.timings:
        raise Problem(422, "There are no rows of timings in the file.")
    return contents


def refuse_other_files(start: bytes) -> None:
    for signature, advice in _ADVICE_BY_SIGNATURE.items():
        if start.startswith(signature):
            raise Problem(422, advice)


def is_json(start: bytes) -> bool:
    """Runs or an export. A title such as "[draft]" above a table is not, and clpeak's JSON is timings."""
    return opening_text(start).lstrip("[").startswith(('{"', "{}", "]")) and not clpeak.recognises(start)


def opening_text(start: bytes) -> str:
    """The file's first characters, without white space."""
    return "".join(start[:GLANCE_BYTES].decode(json.detect_encoding(start), "replace").split())
