"""A program that reads a workbook from standard input, and prints its cells as JSON.

calamine allocates the whole rectangle between a sheet's cells, so a file of 5 kB can ask for gigabytes.
That is why it runs in a process of its own, which ends itself when it grows.
"""

import io
import json
import math
import os
import sys
import threading
import time

import psutil
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CellError,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
    load_workbook,
)

MAX_CELLS = 1_000_000
TOO_LARGE = 3  # An exit status.
_MAX_MEMORY_BYTES = 256 * 2**20
_MAX_OUTPUT_BYTES = 32 * 2**20


def main() -> None:
    threading.Thread(target=_watch_memory, daemon=True).start()
    workbook = load_workbook(io.BytesIO(sys.stdin.buffer.read()))
    sheets: dict[str, list[list[str | float]] | None] = {}
    cell_count = 0
    for about in workbook.sheets_metadata:
        if about.visible != SheetVisibleEnum.Visible:
            sheets[about.name] = None
        elif about.typ == SheetTypeEnum.WorkSheet:
            try:
                sheet = workbook.get_sheet_by_name(about.name, load_merged_cells=True)
                merged = sheet.merged_cell_ranges
            except MergedCellsNotSupported:
                sheet, merged = workbook.get_sheet_by_name(about.name, load_merged_cells=False), []
            cell_count += (sheet.total_height + 1) * (sheet.total_width + 1)
            if cell_count > MAX_CELLS:
                sys.exit(TOO_LARGE)
            sheets[about.name] = _rows(sheet, merged)
    output = json.dumps(sheets)
    if len(output) > _MAX_OUTPUT_BYTES:
        sys.exit(TOO_LARGE)
    sys.stdout.write(output)


def _watch_memory() -> None:
    process = psutil.Process()
    while process.memory_info().rss < _MAX_MEMORY_BYTES:
        time.sleep(0.005)
    os._exit(TOO_LARGE)


def _rows(
    sheet: CalamineSheet, merged: list[tuple[tuple[int, int], tuple[int, int]]]
) -> list[list[str | float]]:
    rows = [list(map(_plain, row)) for row in sheet.to_python(skip_empty_area=False, preserve_errors=True)]
    # A name that is merged down a column belongs to each of its rows.
    for (top, column), (bottom, _) in merged:
        if top < len(rows) and column < len(rows[top]):
            for row in rows[top + 1 : bottom + 1]:
                row[column] = rows[top][column]
    return rows


def _plain(cell: object) -> str | float:
    if isinstance(cell, int | float) and not isinstance(cell, bool) and math.isfinite(cell):
        return cell
    return cell.value if isinstance(cell, CellError) else str(cell)


if __name__ == "__main__":
    try:
        main()
    except CalamineError as error:
        sys.exit(TOO_LARGE if "limit exceeded" in str(error) else 1)
