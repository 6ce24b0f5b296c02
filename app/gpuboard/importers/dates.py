"""Dates as people write them. The order of day, month and year comes from the whole column."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime
from typing import Literal

from dateutil import parser

from gpuagent import report
from gpuboard.importers.cells import quoted

DateOrder = Literal["day first", "month first", "year first"]

_LONGEST_DATE = 100
_FULL_YEAR_FIRST = re.compile(r"(?<![\d:])\d{4}(?:[-/. ] ?\d{1,2}[-/. ]|\d{4})")
_ALL_NUMBERS = re.compile(
    r"(?<![\d:])(?P<first>\d{1,2})(?P<mark>[-/. ]) ?(?P<second>\d{1,2})(?P=mark) ?"
    r"(?P<last>\d{4}|\d{1,2})(?![\d:])"
)
_MONTH_NAME = re.compile(r"jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", re.IGNORECASE)
# dateutil reads a name before an offset as POSIX does, where UTC+2 is two hours behind UTC.
_UTC_BEFORE_OFFSET = re.compile(r"(?:UTC|GMT) ?(?=[-+]\d)", re.IGNORECASE)
_NAME_BEFORE_OFFSET = re.compile(r":\d\d ?(?![AP]M)[A-Z]+ ?[-+]\d", re.IGNORECASE)


def possible_orders(column: Iterable[str]) -> set[DateOrder]:
    """The orders in which every all-number date of the column can be read."""
    matches = [match for text in column if (match := _all_numbers(text))]
    orders: set[DateOrder] = {"day first", "month first", "year first"}
    for match in matches:
        orders &= _readings(match).keys() or orders
    # Dots go with the day first, unless a cell shows otherwise.
    if "day first" in orders and all(match["mark"] == "." for match in matches):
        return {"day first"}
    return orders


def parse(text: str, orders: set[DateOrder]) -> datetime:
    match = _all_numbers(text)
    time = _parse_spelled_out(_with_iso_date(text, match, orders) if match else text)
    if time is None:
        raise _not_a_date(text)
    if not report.EARLIEST_RUN <= time <= datetime.now(UTC) + report.CLOCK_SKEW:
        raise ValueError(f"{text} is in the future, or before {report.EARLIEST_RUN.year}")
    return time


def _all_numbers(text: str) -> re.Match[str] | None:
    text = text[:_LONGEST_DATE]
    return None if _FULL_YEAR_FIRST.search(text) else _ALL_NUMBERS.search(text)


def _readings(match: re.Match[str]) -> dict[DateOrder, date]:
    first, second, last = (int(match[part]) for part in ("first", "second", "last"))
    year = last if len(match["last"]) == 4 else 2000 + last
    candidates: dict[DateOrder, tuple[int, int, int]] = {}
    if len(match["last"]) > 1:
        candidates |= {"day first": (year, second, first), "month first": (year, first, second)}
    if len(match["first"]) == 2 and 2000 + first <= datetime.now(UTC).year:
        candidates["year first"] = (2000 + first, second, last)
    readings = {}
    for order, year_month_day in candidates.items():
        with suppress(ValueError):
            readings[order] = date(*year_month_day)
    return readings


def _with_iso_date(text: str, match: re.Match[str], orders: set[DateOrder]) -> str:
    readings = {order: day for order, day in _readings(match).items() if order in orders or not orders}
    # Spreadsheets put a short year last, so 23/11/26 is in 2026. But 26/11/03 may well be in 2026 too.
    if "year first" in readings and readings["year first"] < max(readings.values()):
        del readings["year first"]
    days = sorted({day.isoformat() for day in readings.values()})
    if not days:
        raise _not_a_date(text)
    if len(days) > 1:
        raise ValueError(f"{quoted(text)} could be {' or '.join(days)}; write one")
    return text[: match.start()] + days[0] + text[match.end() :]


def _parse_spelled_out(text: str) -> datetime | None:
    """A date whose order is beyond doubt: it names its month, or begins with its year in full."""
    if len(text) > _LONGEST_DATE or not (_MONTH_NAME.search(text) or _FULL_YEAR_FIRST.search(text)):
        return None
    text = _UTC_BEFORE_OFFSET.sub("", text.replace("−", "-"))
    if _NAME_BEFORE_OFFSET.search(text):
        return None
    # dateutil fills what is missing from its default, so two defaults show whether anything is.
    defaults = (datetime(2000, 1, 1, tzinfo=UTC), datetime(2004, 3, 2, tzinfo=UTC))
    try:
        one, other = (parser.parse(text, default=default, tzinfos=_zone) for default in defaults)
        return one.replace(tzinfo=one.tzinfo or UTC).astimezone(UTC) if one == other else None
    except (ValueError, ArithmeticError):
        return None


def _zone(abbreviation: str | None, offset: int | None) -> int:
    if abbreviation and offset is None:
        raise ValueError("abbreviations such as IST name several zones")
    return offset or 0


def _not_a_date(text: str) -> ValueError:
    return ValueError(f"{quoted(text)} is not a date such as 2027-01-31 or 2027-01-31 14:00+01:00")
