"""Timings in delimited text, as spreadsheets save it and people type it."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from gpuboard.errors import Problem
from gpuboard.importers import table
from gpuboard.importers.timings import FileContents, FilePosition, SkippedRow

MAX_LINES = 100_000
MAX_LINE_LENGTH = 20_000
_DELIMITERS = ",;\t|"
_LINES_IN_HEADER = 10
_NUMBER = re.compile(r"[ \"]*[\d.,]+[ \"]*")


def read(content: bytes) -> FileContents:
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError:
        raise Problem(422, 'The file is not UTF-8 text. Save it as "CSV UTF-8" or as a workbook.') from None
    lines = within_limits(io.StringIO(text.removesuffix("\x1a"), newline=None))
    top = list(islice(lines, table.HEADER_WITHIN))
    delimiter, header = _find_header(top)
    above = header.position.line - 1
    records = _records(chain(top[above:], lines), delimiter, above)
    rows = (_checked(row, header, delimiter) for row in islice(records, 1, None))
    contents = table.read_rows(header, rows, usual_decimal_mark="," if delimiter == ";" else ".")
    titles = [line for line, text in enumerate(top[:above], 1) if text.strip(f'{_DELIMITERS}" \n')]
    contents.skipped[:0] = [SkippedRow(None, line, table.ABOVE_HEADER) for line in titles]
    return contents


def within_limits(lines: Iterable[str]) -> Iterator[str]:
    for line, text in enumerate(lines, 1):
        if len(text) > MAX_LINE_LENGTH:
            raise Problem(413, f"Line {line} is longer than {MAX_LINE_LENGTH:,} characters.")
        if line > MAX_LINES:
            raise Problem(413, f"The file has more than {MAX_LINES:,} lines, counting blank ones.")
        yield text


def _find_header(top: list[str]) -> tuple[str, table.TableHeader]:
    """The delimiter is the one that splits a line into the columns that are needed."""
    candidates = [
        (delimiter, table.TableHeader.of(table.TableRow(FilePosition(index + 1), cells)))
        for index in range(len(top))
        for delimiter in _DELIMITERS
        if (cells := _first_record(top[index : index + _LINES_IN_HEADER], delimiter))
    ]
    for delimiter, header in candidates:
        if not header.missing:
            return delimiter, header
    raise table.no_header(header for _, header in candidates)


def _first_record(lines: list[str], delimiter: str) -> list[str]:
    try:
        return next(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return []


def _records(lines: Iterable[str], delimiter: str, above: int) -> Iterator[table.TableRow]:
    # The csv module's strict mode would also refuse a space after a closing quotation mark. So an empty
    # line is added at the end instead: it is a record of its own unless a quotation swallows it.
    reader = csv.reader(chain(lines, ["\n"]), delimiter=delimiter, skipinitialspace=True)
    start = position = FilePosition(above + 1)
    cells: list[str] = []
    try:
        for cells in reader:
            start, position = position, FilePosition(above + reader.line_num + 1)
            if position.line > start.line + 1 and any(_holds_a_row(cell, delimiter) for cell in cells):
                raise _open_quotation(start)
            yield table.TableRow(start, cells)
    except csv.Error:
        raise _open_quotation(position) from None
    if cells:
        raise _open_quotation(start)


def _holds_a_row(cell: str, delimiter: str) -> bool:
    """Two stray quotation marks make one cell of all the rows between them."""
    lines = [line.split(delimiter) for line in cell.split("\n")]
    return len(lines) > 1 and any(
        len(parts) >= len(table.REQUIRED) and any(map(_NUMBER.fullmatch, parts)) for parts in lines
    )


def _open_quotation(position: FilePosition) -> Problem:
    return Problem(422, f"{position} opens a quotation mark and does not close it. Close or remove it.")


def _checked(row: table.TableRow, header: table.TableHeader, delimiter: str) -> table.TableRow:
    """Refuses a row in which a delimiter within a value has shifted the cells."""
    width = len(header.names)
    if len(row.cells) == width or table.reason_to_skip(row, header):
        return row
    # "1,5" without quotes becomes two cells, and would otherwise pass for one second on machine 5.
    halves = [str(cell).strip() for cell in row.cells[header.columns["seconds"] :][:2]]
    if delimiter == "," and len(halves) == 2 and all(map(str.isdigit, halves)):
        raise row.position.problem(
            header.heading("seconds"), f"{','.join(halves)} is two cells; write {'.'.join(halves)}"
        )
    if any(str(cell).strip() for cell in row.cells[width:]):
        message = f"{row.position} has {len(row.cells)} cells and the header has {width}."
        raise Problem(422, f"{message} Put quotation marks around a cell that holds {delimiter!r}.")
    return row
