"""Timings in a workbook: .xlsx, .xlsb, .xls or .ods. Every visible sheet that has the header is read."""

import json
import subprocess
import sys

from gpuboard.errors import Problem
from gpuboard.importers import table, workbook_process
from gpuboard.importers.cells import CellValue
from gpuboard.importers.timings import FileContents, FilePosition, SkippedRow

_ZIP, _COMPOUND_FILE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_MAX_SECONDS = 20


def recognises(content: bytes) -> bool:
    return content.startswith((_ZIP, _COMPOUND_FILE))


def read(content: bytes) -> FileContents:
    contents = FileContents()
    near_headers: list[table.TableHeader] = []
    found = False
    for sheet, grid in _sheets(content).items():
        if grid is None:
            contents.skipped.append(SkippedRow(sheet, None, "a hidden sheet"))
            continue
        numbered = (table.TableRow(FilePosition(line, sheet), cells) for line, cells in enumerate(grid, 1))
        rows = [row for row in numbered if not table.is_blank(row)]
        candidates = [table.TableHeader.of(row) for row in rows[: table.HEADER_WITHIN]]
        start = next((index for index, header in enumerate(candidates) if not header.missing), None)
        if start is not None:
            found = True
            part = table.read_rows(candidates[start], rows[start + 1 :], usual_decimal_mark=None)
            contents.timings += part.timings
            contents.skipped += [SkippedRow(sheet, r.position.line, table.ABOVE_HEADER) for r in rows[:start]]
            contents.skipped += part.skipped
            contents.ignored_columns += part.ignored_columns
        elif rows:
            near_headers += candidates
            contents.skipped.append(SkippedRow(sheet, None, "a sheet without the header"))
    if not found:
        raise table.no_header(near_headers)
    return contents


def _sheets(content: bytes) -> dict[str, list[list[CellValue]] | None]:
    """The rows of each sheet by its name, or None for a hidden one."""
    too_large = Problem(
        413,
        f"The workbook is too large: its sheets may span {workbook_process.MAX_CELLS:,} cells. "
        "Delete stray cells far from the table, or copy the table to a new workbook.",
    )
    command = [sys.executable, "-P", "-m", workbook_process.__name__]
    try:
        done = subprocess.run(command, input=content, capture_output=True, timeout=_MAX_SECONDS, check=False)
    except subprocess.TimeoutExpired:
        raise too_large from None
    if done.returncode == workbook_process.TOO_LARGE:
        raise too_large
    if done.returncode:
        raise Problem(
            422, "The file is not a workbook, is damaged or has a password. Save it as .xlsx or CSV."
        )
    sheets: dict[str, list[list[CellValue]] | None] = json.loads(done.stdout)
    return sheets
