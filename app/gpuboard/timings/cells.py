"""What a cell means. One that could mean two things is an error, unless the rest of its column settles it."""

import re
import unicodedata
from collections.abc import Iterable
from datetime import UTC, datetime

from dateutil import parser

from gpuagent import report
from gpuboard.errors import unknown
from gpuboard.phrases import listing

_PRECISIONS: dict[str, report.Precision] = {
    **dict.fromkeys(("fp32", "single", "float", "float32", "f32"), "fp32"),
    **dict.fromkeys(("fp64", "double", "float64", "f64"), "fp64"),
}
_WORKLOADS = {
    "π": "pi",
    **{definition.title.casefold(): name for name, definition in report.WORKLOADS.items()},
    **{name: name for name in report.WORKLOADS},
}
_DECIMAL = re.compile(r"\+?(?:\d+([.,])?\d*|([.,])\d+)(?:e[-+]?\d+)?", re.IGNORECASE | re.ASCII)
_THOUSANDS_OR_DECIMAL = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")
_WHOLE = re.compile(r"\+?([1-9]\d{0,2}([.,' ’_])\d{3}(?:\2\d{3})*|\d+)(?:[.,]0{1,2})?", re.ASCII)
_ROUND = re.compile(r"([1-9])(?:[.,]0*)?e\+?(\d{1,2})", re.IGNORECASE | re.ASCII)
_DAY_AND_MONTH = re.compile(r"(\d{1,2})([-/.]) ?(\d{1,2})\2")


def workload(text: str) -> str:
    if text.casefold() not in _WORKLOADS:
        near = unknown("workload", text, report.WORKLOADS).suggestions
        raise ValueError(
            f"{_quoted(text)} is not a workload; write {listing(near or report.WORKLOADS, 'or')}"
        )
    return _WORKLOADS[text.casefold()]


def precision(text: str) -> report.Precision:
    if (name := text.casefold().removesuffix(" precision")) not in _PRECISIONS:
        raise ValueError(f"{_quoted(text)} is not a precision; write fp32, single, fp64 or double")
    return _PRECISIONS[name]


def name(text: str) -> str:
    # macOS spells "ü" with two characters. No letter takes more than four.
    text = unicodedata.normalize("NFC", text[: 4 * report.MAX_NAME_LENGTH + 1])
    if len(text) > report.MAX_NAME_LENGTH or re.search(r"[\x00-\x1f\x7f-\x9f]", text):
        raise ValueError(f"has a control character, or more than {report.MAX_NAME_LENGTH} characters")
    return text


def size(text: str) -> int:
    if whole := _WHOLE.fullmatch(text[:100]):
        value = int(re.sub(r"\D", "", whole[1]))
    elif power := _ROUND.fullmatch(text):
        value = int(power[1]) * 10 ** int(power[2])
    else:
        # This includes 4.29E+09, which is all that a spreadsheet has kept of 4294967296.
        raise ValueError(f"{_quoted(text)} is not a whole number with all its digits, such as 2048")
    if not 2 <= value <= report.MAX_SIZE:
        raise ValueError(f"{value} is not from 2 to {report.MAX_SIZE}")
    return value


def decimal_marks(column: Iterable[str], delimiter: str) -> set[str]:
    """The marks that the column's plain cases use, or else the one that goes with the delimiter."""
    plain = (_DECIMAL.fullmatch(text[:100]) for text in column if not _THOUSANDS_OR_DECIMAL.fullmatch(text))
    marks = {mark for match in plain if match and (mark := match[1] or match[2])}
    return marks or {"," if delimiter == ";" else "."}


def seconds(text: str, marks: set[str]) -> float:
    if len(text) > 100 or not _DECIMAL.fullmatch(text):
        raise ValueError(
            f"{_quoted(text)} is not a time in seconds, such as 0.0151, without unit or grouping"
        )
    if (unsure := _THOUSANDS_OR_DECIMAL.fullmatch(text)) and marks != {unsure[1]}:
        whole = text.replace(unsure[1], "")
        raise ValueError(f"{text} could be a decimal or {whole}; write {text}0 or {whole}")
    value = float(text.replace(",", "."))
    if not 1e-12 <= value <= 1e7:
        raise ValueError(f"{text} is not from 1e-12 to 1e7 seconds")
    return value


def day_comes_first(column: Iterable[str]) -> bool | None:
    """None unless a day above 12 shows the order, and no cell contradicts it."""
    pairs = [(int(match[1]), int(match[3])) for text in column if (match := _DAY_AND_MONTH.match(text))]
    orders = {first > 12 for first, second in pairs if max(first, second) > 12}
    return orders.pop() if len(orders) == 1 else None


def date(text: str, day_first: bool | None) -> datetime:
    numeric = _DAY_AND_MONTH.match(text)
    if numeric is None or numeric[2] == ".":  # Dots always have the day first.
        day_first = numeric is not None
    readings = {_date(text, order) for order in ((True, False) if day_first is None else (day_first,))}
    if len(readings) > 1:
        raise ValueError(
            f"{text} could be {' or '.join(sorted(f'{d:%Y-%m-%d}' for d in readings))}; write one"
        )
    time = readings.pop()
    if not report.EARLIEST_RUN <= time <= datetime.now(UTC) + report.CLOCK_SKEW:
        raise ValueError(f"{text} is in the future, or before {report.EARLIEST_RUN.year}")
    return time


def _date(text: str, day_first: bool) -> datetime:
    # dateutil fills what is missing from its default, so two defaults show whether anything is.
    defaults = (datetime(2000, 1, 1, tzinfo=UTC), datetime(2004, 3, 2, tzinfo=UTC))
    try:
        one, other = (
            parser.parse(text[:100], default=d, dayfirst=day_first, tzinfos=_zone) for d in defaults
        )
        time = (one if one.tzinfo else one.replace(tzinfo=UTC)).astimezone(UTC)
        if one == other and str(one.year) in text:
            return time
    except (ValueError, ArithmeticError):
        pass
    raise ValueError(f"{_quoted(text)} is not a date such as 2027-01-31 or 2027-01-31 14:00+01:00")


def _zone(abbreviation: str | None, offset: int | None) -> int:
    if abbreviation and offset is None:
        raise ValueError("abbreviations such as IST name several zones")
    return offset or 0


def _quoted(text: str) -> str:
    return repr(text[:60])
