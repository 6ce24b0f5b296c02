"""What both kinds of chart share."""

import html
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Self

from gpuboard.web.colours import NEUTRAL

Json = dict[str, Any]

# Each origin has its own marker, so that none is told by colour alone.
MARKERS = {
    "measured": "circle",
    "reference": "diamond",
    "imported": "square",
    "published": "triangle-up",
    "spec": "circle-open",
}
_KEYS = {
    "measured": "● measured",
    "reference": "◆ reference",
    "imported": "■ imported",
    "published": "▲ published",
    "spec": "○ spec ceiling",
}
RULE: Json = {"type": "line", "line": {"color": NEUTRAL, "width": 1, "dash": "dot"}}
_LONGEST_LABEL = 60


@dataclass(frozen=True)
class Chart:
    """`table` is what the CSV button saves, header first. `key` says which marker is which origin."""

    title: str
    figure: Json
    table: list[Sequence[object]]
    json_url: str
    caption: str = ""
    subtitle: str = ""
    key: str = ""

    def about(self, subtitle: str = "", **facts: object) -> Self:
        """So that a saved chart stands alone: the PNG gets the subtitle, and the CSV a column a fact."""
        header, *rows = self.table
        table: list[Sequence[object]] = [(*facts, *header), *((*facts.values(), *row) for row in rows)]
        return replace(self, subtitle=subtitle, table=table)


def marker_key(origins: Collection[str]) -> str:
    return " · ".join(
        words.replace(" ", "\N{NO-BREAK SPACE}") for origin, words in _KEYS.items() if origin in origins
    )


def table_of(records: Sequence[Json]) -> list[Sequence[object]]:
    """A header, and a row for each record."""
    header = list(dict.fromkeys(name for record in records for name in record))
    return [header, *([record.get(name) for name in header] for record in records)]


def plain(text: str) -> str:
    """Plotly reads a subset of HTML in labels, links included."""
    return html.escape(text, quote=False)


@lru_cache(maxsize=1024)
def hover(heading: str, *lines: str) -> str:
    return "<br>".join([f"<b>{plain(heading)}</b>", *(plain(line) for line in lines if line)])


def shortened(text: str) -> str:
    """The end of a long name is kept, since it is what tells variants apart."""
    return text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 31]}…{text[-30:]}"
