"""A table with a header, from CSV or a workbook. Each row is a timing, is skipped aloud, or is an error."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Self, TypeVar

from gpuboard.errors import Problem
from gpuboard.importers import cells, dates
from gpuboard.importers.cells import CellValue
from gpuboard.importers.timings import (
    MAX_TIMINGS,
    FileContents,
    FilePosition,
    ImportedTiming,
    SkippedRow,
    too_many_timings,
)

REQUIRED = ("card", "workload", "precision", "size", "implementation", "seconds")
COLUMNS = (*REQUIRED, "machine", "date")
HEADER_WITHIN = 50
ABOVE_HEADER = "above the header"
# A heading may add these in brackets. Any other unit, as in "size (MB)", makes it another column.
_UNITS = {"seconds": ("s", "sec", "secs", "seconds"), "size": ("n",), "date": ("utc",)}
_HEADING_WITH_UNIT = re.compile(r"(\w+) ?[(\[](\w+)[)\]]")
_SUMMARY = re.compile(r"(grand |sub)?totals?|sum|average|mean|median", re.IGNORECASE)
_FORMULA_ERROR = re.compile(r"#(N/A|[A-Z][A-Z/0]+[!?])")

Meaning = TypeVar("Meaning")


@dataclass(frozen=True)
class TableRow:
    position: FilePosition
    cells: Sequence[CellValue]


@dataclass(frozen=True)
class TableHeader:
    position: FilePosition
    names: list[str]
    columns: dict[str, int]

    @classmethod
    def of(cls, row: TableRow) -> Self:
        names = [_column_name(cell) if cell else "" for cell in row.cells]
        return cls(row.position, names, {name: names.index(name) for name in COLUMNS if name in names})

    @property
    def missing(self) -> list[str]:
        return [name for name in REQUIRED if name not in self.columns]

    def cell(self, row: TableRow, column: str) -> CellValue:
        index = self.columns.get(column, len(row.cells))
        cell = row.cells[index] if index < len(row.cells) else ""
        return cells.text(cell) if isinstance(cell, str) else cell


def no_header(candidates: Iterable[TableHeader]) -> Problem:
    """Names the line that is nearest to a header, if one is near."""
    needed = f"The header needs the columns {', '.join(REQUIRED)}."
    nearest = min(candidates, key=lambda header: len(header.missing), default=None)
    if nearest is None or len(nearest.missing) > len(REQUIRED) // 2:
        return Problem(422, f"No header was found. {needed}")
    message = f"{nearest.position} lacks {', '.join(nearest.missing)}. {needed}"
    return Problem(422, message, field=nearest.missing[0])


def read_rows(header: TableHeader, rows: Iterable[TableRow], usual_decimal_mark: str | None) -> FileContents:
    if twice := [name for name in COLUMNS if header.names.count(name) > 1]:
        raise Problem(422, f"{header.position} has the column {twice[0]} twice.", field=twice[0])
    contents = FileContents(ignored_columns=[name for name in header.names if name and name not in COLUMNS])
    filled: list[_NamedCells] = []
    for row in rows:
        if len(filled) > MAX_TIMINGS:
            raise too_many_timings()
        if is_blank(row):
            continue
        if reason := reason_to_skip(row, header):
            contents.skipped.append(SkippedRow(row.position.sheet, row.position.line, reason))
        else:
            filled.append(_NamedCells(row.position, {name: header.cell(row, name) for name in COLUMNS}))
    contents.timings = _timings(filled, usual_decimal_mark)
    return contents


def is_blank(row: TableRow) -> bool:
    return not "".join(map(str, row.cells)).strip()


def reason_to_skip(row: TableRow, header: TableHeader) -> str | None:
    first = next((cells.text(cell) for cell in row.cells if cell != ""), "")
    names_a_case = any(header.cell(row, name) != "" for name in ("workload", "precision"))
    seconds = header.cell(row, "seconds")
    # Without the space, "#1" is as likely to be a machine or a trial.
    if first.startswith("# ") or (first.startswith("#") and not names_a_case):
        return "a comment"
    if not names_a_case and _SUMMARY.fullmatch(first.removesuffix(":")):
        return "a summary"
    if not names_a_case and seconds == header.cell(row, "size") == "":
        return "no timing"
    if _column_name(seconds) == "seconds" and TableHeader.of(row).columns == header.columns:
        return "the header again"
    return None


def _column_name(heading: CellValue) -> str:
    name = unicodedata.normalize("NFKC", cells.text(heading)[:200]).lstrip("#\ufeff ").casefold()
    if (match := _HEADING_WITH_UNIT.fullmatch(name)) and match[2] in _UNITS.get(match[1], ()):
        return match[1]
    return name


@dataclass(frozen=True)
class _NamedCells:
    position: FilePosition
    by_column: dict[str, CellValue]

    def read(self, column: str, meaning: Callable[[CellValue], Meaning]) -> Meaning:
        cell = self.by_column[column]
        if column in REQUIRED and cell == "":
            raise self.position.problem(column, "the cell is empty")
        if _FORMULA_ERROR.fullmatch(str(cell)):
            raise self.position.problem(column, f"{str(cell)[:60]} is the error of a formula")
        try:
            return meaning(cell)
        except ValueError as error:
            raise self.position.problem(column, str(error)) from None


def _timings(rows: list[_NamedCells], usual_decimal_mark: str | None) -> list[ImportedTiming]:
    def texts(column: str) -> set[str]:
        return {cell for row in rows if isinstance(cell := row.by_column[column], str)}

    marks = cells.decimal_marks(texts("seconds"), usual_decimal_mark)
    size = partial(cells.size, marks=marks | cells.decimal_marks_of_sizes(texts("size")))
    seconds = partial(cells.seconds, marks=marks)
    orders = dates.possible_orders(texts("date"))
    date = cache(lambda cell: dates.parse(cells.text(cell), orders) if cell != "" else None)
    return [
        ImportedTiming(
            position=row.position,
            card=row.read("card", cells.card),
            machine=row.read("machine", cells.name) or None,
            date=row.read("date", date),
            workload=row.read("workload", cells.workload),
            precision=row.read("precision", cells.precision),
            size=row.read("size", size),
            implementation=row.read("implementation", cells.name),
            seconds=row.read("seconds", seconds),
        )
        for row in rows
    ]
