"""The one kind of error that a user sees, whether by JSON, page or command."""

import difflib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from gpuboard.text import listing


class Problem(Exception):
    def __init__(
        self, status: int, message: str, *, field: str | None = None, suggestions: Sequence[str] = ()
    ) -> None:
        super().__init__(message)
        self.status = status
        self.message = message
        self.field = field
        self.suggestions = list(suggestions)


def unknown(field: str, typed: str, choices: Iterable[str], status: int = 404) -> Problem:
    """A mistyped name, with the names that are most like it."""
    typed = typed[:200]
    by_folded = {choice.casefold(): choice for choice in sorted(choices)}
    containing = [folded for folded in by_folded if typed.casefold() in folded]
    close = difflib.get_close_matches(typed.casefold(), by_folded, n=5)
    near = [by_folded[folded] for folded in dict.fromkeys([*containing[:3], *close])][:5]
    hint = f" Did you mean {listing(near[:3], 'or')}?" if near else ""
    return Problem(status, f"There is no {field} {typed!r}.{hint}", field=field, suggestions=near)


def require_known(field: str, typed: Iterable[str], choices: Iterable[str], status: int = 404) -> None:
    """Reads no further in `choices` than it must, so the costly ones go last."""
    remaining, seen = iter(choices), set[str]()
    for value in typed:
        while value not in seen:
            if (choice := next(remaining, None)) is None:
                raise unknown(field, value, seen, status)
            seen.add(choice)


def invalid(details: Sequence[Mapping[str, Any]]) -> Problem:
    """The first of Pydantic's errors. Their `input` is left out: it may be huge, or a NaN."""
    first = details[0]
    field = None if first["type"] == "json_invalid" else field_path(first["loc"])
    message = first["msg"].removeprefix("Value error, ")
    more = f" (and {len(details) - 1} more)" if len(details) > 1 else ""
    return Problem(422, f"{field}: {message}{more}" if field else message + more, field=field)


def field_path(location: Iterable[str | int]) -> str | None:
    """("results", 3, "work") gives results[3].work."""
    steps = (f"[{step}]" if isinstance(step, int) else f".{repr(step[:200])[1:-1]}" for step in location)
    return "".join(steps).removeprefix(".") or None
