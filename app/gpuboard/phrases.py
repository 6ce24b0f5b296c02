"""Phrasing that errors and views share."""

from collections.abc import Iterable


def listing(words: Iterable[str], conjunction: str = "and") -> str:
    *rest, last = words
    return f"{', '.join(rest)} {conjunction} {last}" if rest else last
