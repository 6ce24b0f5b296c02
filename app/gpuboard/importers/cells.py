"""What a cell means. One that could mean two things is an error, unless the rest of the table settles it."""

import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal

from gpuagent import report
from gpuagent.definitions import PRECISIONS, WORKLOADS, Precision
from gpuboard.errors import unknown
from gpuboard.importers.timings import IMPORTED_WORKLOADS
from gpuboard.text import listing

# A workbook's numbers stay numbers, since they have no separators to doubt.
CellValue = str | float

_PRECISIONS = {typed: name for name, one in PRECISIONS.items() for typed in (name, *one.aliases)}
# BLAS names a routine for its precision. The first is the one meant, unless the row gives another.
_BLAS = {"sgemm": ("fp32", "tf32"), "dgemm": ("fp64",), "hgemm": ("fp16",)}
_OTHER_NAMES = {
    "gemm": ("mtimes", "matmul", "matrixmultiply", "matrixmultiplication", *_BLAS),
    "fft": ("fft2", "fft2d", "2dfft"),
    "pi": ("π", "montecarlopi"),
    "upload": ("h2d", "htod", "hosttodevice"),
    "download": ("d2h", "dtoh", "devicetohost"),
}
_SEPARATORS = re.compile("[-_ ]")
_WORKLOADS = {
    _SEPARATORS.sub("", typed.casefold()): name
    for name, definition in IMPORTED_WORKLOADS.items()
    for typed in (name, definition.title, *_OTHER_NAMES.get(name, ()))
}
_GROUPED_DECIMAL = re.compile(r"[1-9]\d{0,2}(?P<group>[.,' ’])\d{3}(?:(?P=group)\d{3})*(?!(?P=group))[.,]\d+")
_LONGEST_NUMBER = 100
_DECIMAL = re.compile(r"\+?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[-+]?\d+)?", re.IGNORECASE | re.ASCII)
_THOUSANDS_OR_DECIMAL = re.compile(r"\+?[1-9]\d{0,2}(?P<mark>[.,])(?P<decimals>\d{3})")
_WHOLE = re.compile(
    r"\+?(?P<digits>[1-9]\d{0,2}(?P<group>[.,' ’_])\d{3}(?:(?P=group)\d{3})*|\d+)(?:(?!(?P=group))[.,]0+)?",
    re.ASCII,
)
_SCIENTIFIC = re.compile(r"[1-9](?:[.,](?P<decimals>\d*))?e\+?(?P<power>\d{1,2})", re.IGNORECASE | re.ASCII)


def text(cell: CellValue) -> str:
    return " ".join(cell.split()) if isinstance(cell, str) else str(cell).removesuffix(".0")


def quoted(cell: CellValue) -> str:
    return repr(text(cell)[:60])


def workload(cell: CellValue) -> str:
    if (typed := _SEPARATORS.sub("", text(cell).casefold())) not in _WORKLOADS:
        near = unknown("workload", typed, WORKLOADS).suggestions
        raise ValueError(f"{quoted(cell)} is not a workload; write {listing(near or WORKLOADS, 'or')}")
    return _WORKLOADS[typed]


def precision(cell: CellValue, workload_cell: CellValue) -> Precision:
    implied = _BLAS.get(text(workload_cell).casefold(), ())
    if cell == "":
        if not implied:
            raise ValueError(f"none is given; write {listing(PRECISIONS, 'or')}")
        return implied[0]
    if (typed := text(cell).casefold().removesuffix(" precision")) not in _PRECISIONS:
        raise ValueError(f"{quoted(cell)} is not a precision; write {listing(PRECISIONS, 'or')}")
    if implied and _PRECISIONS[typed] not in implied:
        raise ValueError(f"{text(workload_cell)} computes in {implied[0]}, not in {quoted(cell)}")
    return _PRECISIONS[typed]


def name(cell: CellValue) -> str:
    # macOS spells "ü" with two characters. No letter takes more than four.
    typed = unicodedata.normalize("NFC", text(cell)[: 4 * report.MAX_NAME_LENGTH + 1])
    if len(typed) > report.MAX_NAME_LENGTH or re.search(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", typed):
        raise ValueError(f"has a control character, or more than {report.MAX_NAME_LENGTH} characters")
    return typed


def card(cell: CellValue) -> str:
    if text(cell).startswith("#"):
        raise ValueError(
            f"{quoted(cell)} could be a card or a comment; remove the #, or put a space after it"
        )
    return name(cell)


def decimal_marks(times: Iterable[str], usual: str | None) -> set[str]:
    """The marks of the times that can be read in one way only, or else the usual one."""
    plain = [time for time in times if _is_decimal(time) and not _THOUSANDS_OR_DECIMAL.fullmatch(time)]
    marks = {mark for mark in ".," if any(mark in time for time in plain)}
    return marks or ({usual} if usual else set())


def decimal_marks_of_sizes(sizes: Iterable[str]) -> set[str]:
    """A size is whole, so the point of 2.048 groups thousands, and the decimal mark is the comma."""
    grouped = (_WHOLE.fullmatch(size[:_LONGEST_NUMBER]) for size in sizes if not _zeros_or_thousands(size))
    groups = {match["group"] for match in grouped if match}
    return {mark for mark, group in ((".", ","), (",", ".")) if group in groups}


def size(cell: CellValue, marks: set[str]) -> int:
    typed = text(cell)
    if mark := _zeros_or_thousands(typed):
        short, long = typed.partition(mark)[0], typed.replace(mark, "")
        if len(marks) != 1:
            raise ValueError(f"{typed} could be {short} or {long}; write one")
        typed = short if mark in marks else long
    value = _whole_number(typed) if isinstance(cell, str) or cell == int(cell) else None
    if value is None:
        raise ValueError(f"{quoted(cell)} is not a whole number with all its digits, such as 2048")
    if not 2 <= value <= report.MAX_SIZE:
        raise ValueError(f"{quoted(cell)} is {value}, which is not from 2 to {report.MAX_SIZE}")
    return value


def number(cell: CellValue, marks: set[str]) -> float:
    return _decimal(cell, marks) if isinstance(cell, str) else float(cell)


def _zeros_or_thousands(typed: str) -> str | None:
    """The mark of a size such as 512.000."""
    match = _THOUSANDS_OR_DECIMAL.fullmatch(typed)
    return match["mark"] if match and match["decimals"] == "000" else None


def _whole_number(typed: str) -> int | None:
    if len(typed) > _LONGEST_NUMBER:
        return None
    if whole := _WHOLE.fullmatch(typed):
        return int(re.sub(r"\D", "", whole["digits"]))
    if scientific := _SCIENTIFIC.fullmatch(typed):
        value, decimals = Decimal(typed.replace(",", ".")), scientific["decimals"] or ""
        # 4.29E+09 is all that a spreadsheet has kept of 4294967296.
        complete = not decimals.strip("0") or len(decimals) >= int(scientific["power"])
        return int(value) if complete and value == int(value) else None
    return None


def _is_decimal(typed: str) -> bool:
    return len(typed) <= _LONGEST_NUMBER and bool(_DECIMAL.fullmatch(typed))


def _decimal(typed: str, marks: set[str]) -> float:
    if len(typed) <= _LONGEST_NUMBER and (grouped := _GROUPED_DECIMAL.fullmatch(typed)):
        typed = typed.replace(grouped["group"], "")
    if not _is_decimal(typed):
        raise ValueError(
            f"{quoted(typed)} is not a time or a rate, such as 0.0151; the heading gives the unit"
        )
    if (unsure := _THOUSANDS_OR_DECIMAL.fullmatch(typed)) and marks != {unsure["mark"]}:
        whole = typed.replace(unsure["mark"], "")
        raise ValueError(f"{typed} could be a decimal or {whole}; write {typed}0 or {whole}")
    return float(typed.replace(",", "."))
