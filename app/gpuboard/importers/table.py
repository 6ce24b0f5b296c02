"""A table with a header, from CSV or a workbook. Each row is a timing, is skipped aloud, or is an error."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Self

from gpuboard.errors import Problem
from gpuboard.importers import cells, dates
from gpuboard.importers.cells import CellValue
from gpuboard.importers.headings import MEASURES, STAND_INS, Measure, column_name
from gpuboard.importers.timings import (
    FFT_1D,
    IMPORTED_WORKLOADS,
    MAX_TIMINGS,
    WITHOUT_A_MATRIX,
    FileContents,
    FilePosition,
    ImportedTiming,
    SkippedRow,
    too_many_timings,
)

REQUIRED = ("card", "workload", "size", "implementation", "seconds")
COLUMNS = (*REQUIRED, "precision", "machine", "date")
HEADER_WITHIN = 50
ABOVE_HEADER = "above the header"
_GPUBENCH_SIZES = (
    "gpuBench counts elements, not the side of a matrix, and its FFT is 1-D; head this column elements, "
    "or if these are sides, call the implementation MATLAB"
)
_SUMMARY = re.compile(r"(grand |sub)?totals?|sum|average|mean|median", re.IGNORECASE)
_FORMULA_ERROR = re.compile(r"#(N/A|[A-Z][A-Z/0]+[!?])")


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
        names = [column_name(cell) if cell else "" for cell in row.cells]
        columns: dict[str, int] = {}
        for column in COLUMNS:
            if found := [name for name in STAND_INS.get(column, [column]) if name in names]:
                columns[column] = names.index(found[0])
        return cls(row.position, names, columns)

    def heading(self, column: str) -> str:
        return self.names[self.columns[column]] if column in self.columns else column

    @property
    def missing(self) -> list[str]:
        return [name for name in REQUIRED if name not in self.columns]

    def cell(self, row: TableRow, column: str) -> CellValue:
        index = self.columns.get(column, len(row.cells))
        cell = row.cells[index] if index < len(row.cells) else ""
        return cells.text(cell) if isinstance(cell, str) else cell


def no_header(candidates: Iterable[TableHeader]) -> Problem:
    """Names the line that is nearest to a header, if one is near."""
    needed = "The header needs card, workload, precision, size, implementation, and seconds, ms or gflops."
    nearest = min(candidates, key=lambda header: len(header.missing), default=None)
    if nearest is None or len(nearest.missing) > len(REQUIRED) // 2:
        return Problem(422, f"No header was found. {needed}")
    message = f"{nearest.position} lacks {', '.join(nearest.missing)}. {needed}"
    return Problem(422, message, field=nearest.missing[0])


def read_rows(header: TableHeader, rows: Iterable[TableRow], usual_decimal_mark: str | None) -> FileContents:
    used = [header.heading(column) for column in COLUMNS]
    if twice := [name for name in used if header.names.count(name) > 1]:
        raise Problem(422, f"{header.position} has the column {twice[0]} twice.", field=twice[0])
    contents = FileContents(ignored_columns=[name for name in header.names if name and name not in used])
    filled: list[_NamedCells] = []
    for row in rows:
        if len(filled) > MAX_TIMINGS:
            raise too_many_timings()
        if is_blank(row):
            continue
        if reason := reason_to_skip(row, header):
            contents.skipped.append(SkippedRow(row.position.sheet, row.position.line, reason))
        else:
            filled.append(
                _NamedCells(header, row.position, {name: header.cell(row, name) for name in COLUMNS})
            )
    contents.timings = _timings(filled, header, usual_decimal_mark)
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
    if column_name(seconds) in MEASURES and TableHeader.of(row).columns == header.columns:
        return "the header again"
    return None


@dataclass(frozen=True)
class _NamedCells:
    header: TableHeader
    position: FilePosition
    by_column: dict[str, CellValue]

    def read[Meaning](self, column: str, meaning: Callable[[CellValue], Meaning]) -> Meaning:
        cell, heading = self.by_column[column], self.header.heading(column)
        if column in REQUIRED and cell == "":
            raise self.position.problem(heading, "the cell is empty")
        if _FORMULA_ERROR.fullmatch(str(cell)):
            raise self.position.problem(heading, f"{str(cell)[:60]} is the error of a formula")
        try:
            return meaning(cell)
        except ValueError as error:
            raise self.position.problem(heading, str(error)) from None


def _timings(
    rows: list[_NamedCells], header: TableHeader, usual_decimal_mark: str | None
) -> list[ImportedTiming]:
    def texts(column: str) -> set[str]:
        return {cell for row in rows if isinstance(cell := row.by_column[column], str)}

    marks = cells.decimal_marks(texts("seconds"), usual_decimal_mark)
    size_marks = marks | cells.decimal_marks_of_sizes(texts("size"))
    orders = dates.possible_orders(texts("date"))
    date = cache(lambda cell: dates.parse(cells.text(cell), orders) if cell != "" else None)
    measure, counts_elements = MEASURES[header.heading("seconds")], header.heading("size") == "elements"

    def timing(row: _NamedCells) -> ImportedTiming:
        card, named = row.read("card", cells.card), row.by_column["workload"]
        workload, implementation = (
            row.read("workload", cells.workload),
            row.read("implementation", cells.name),
        )
        precision = row.read("precision", lambda cell: cells.precision(cell, named))
        is_gpubench = "gpubench" in implementation.casefold()
        if is_gpubench and cells.text(named).casefold() == "fft":
            workload = FFT_1D
        if is_gpubench and not counts_elements:
            raise row.position.problem("size", _GPUBENCH_SIZES)
        size = row.read("size", lambda cell: _size(cells.size(cell, size_marks), workload, counts_elements))
        seconds = row.read(
            "seconds", lambda cell: _seconds(cells.number(cell, marks), measure, workload, precision, size)
        )
        return ImportedTiming(
            position=row.position,
            card=card,
            machine=row.read("machine", cells.name) or None,
            date=row.read("date", date),
            workload=workload,
            precision=precision,
            size=size,
            implementation=implementation,
            seconds=seconds,
            given_as_rate=measure.work_unit is not None,
        )

    return list(map(timing, rows))


def _size(given: int, workload: str, counts_elements: bool) -> int:
    if not counts_elements or workload in WITHOUT_A_MATRIX:
        return given
    if (side := math.isqrt(given)) ** 2 != given:
        raise ValueError(f"{given} elements do not make a square matrix")
    return side


def _seconds(value: float, measure: Measure, workload: str, precision: str, size: int) -> float:
    definition, seconds = IMPORTED_WORKLOADS[workload], value * measure.scale
    if measure.work_unit not in (None, definition.unit):
        raise ValueError(f"{workload} is counted in {definition.unit}s; give its time, in a table of its own")
    if measure.work_unit and value:
        seconds = definition.work(size, precision) / (value * measure.scale)
    if not 1e-12 <= seconds <= 1e7:
        raise ValueError(f"{cells.text(value)} is not from 1e-12 to 1e7 seconds a call")
    return seconds
