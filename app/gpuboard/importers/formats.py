"""The kinds of file that can be imported, told apart by their content."""

import json
from typing import Literal

from gpuboard.errors import Problem
from gpuboard.importers import clpeak, csv_file, workbook
from gpuboard.importers.timings import FileContents
from gpuboard.store import archive

GLANCE_BYTES = 4096
# The first that recognises a file reads it. CSV has no mark of its own, so it takes what is left.
FORMATS = (workbook, clpeak)

_ADVICE_BY_SIGNATURE = {
    b"SQLite format 3\0": "This is a database or a backup of one. Put it back with: gpuboard restore FILE",
    b"PGDMP": "This is a dump of a Postgres database. Put it back with pg_restore.",
    b"\x1f\x8b": "The file is compressed with gzip. Unpack it first.",
    b"%PDF": "This is a PDF. Save the timings as CSV or as a workbook.",
}


def kind_of(content: bytes) -> Literal["export", "runs", "timings"]:
    """The first GLANCE_BYTES are enough. A file that is known to be none of these is refused."""
    for signature, advice in _ADVICE_BY_SIGNATURE.items():
        if content.startswith(signature):
            raise Problem(422, advice)
    opening = "".join(content[:GLANCE_BYTES].decode(json.detect_encoding(content), "replace").split())
    if opening.startswith(f'{{"{archive.MARK}"'):
        return "export"
    # A title such as "[draft]" above a table is not JSON.
    is_json = opening.lstrip("[").startswith(('{"', "{}", "]"))
    return "runs" if is_json and not clpeak.recognises(content) else "timings"


def read_timings(content: bytes) -> FileContents:
    if kind_of(content) != "timings":
        raise Problem(422, "This is JSON. Post a run to /api/v1/runs, or load the file with gpuboard import.")
    file_format = next((each for each in FORMATS if each.recognises(content)), csv_file)
    contents: FileContents = file_format.read(content)
    if not contents.timings:
        raise Problem(422, "There are no rows of timings in the file.")
    return contents
