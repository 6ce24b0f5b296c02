"""What the headings of a table mean."""

import re
import unicodedata
from dataclasses import dataclass

from gpuboard.importers import cells
from gpuboard.importers.cells import CellValue


@dataclass(frozen=True)
class Measure:
    """What a column of speeds holds: a time, or with `work_unit` a rate."""

    scale: float
    work_unit: str | None = None


# In order of preference, for a table that has several.
MEASURES = {
    "seconds": Measure(1),
    "ms": Measure(1e-3),
    "us": Measure(1e-6),
    "gflops": Measure(1e9, "flop"),
    "tflops": Measure(1e12, "flop"),
    "mflops": Measure(1e6, "flop"),
    "gb/s": Measure(1e9, "byte"),
    "samples/s": Measure(1, "sample"),
}
# The headings that can stand for a column, in order of preference.
STAND_INS = {
    "seconds": tuple(MEASURES),
    "size": ("size", "elements"),
    "implementation": ("implementation", "software", "library", "framework"),
}

_SPELLINGS = {
    "seconds": ("s", "sec", "secs"),
    "ms": ("msec", "millis", "milliseconds"),
    "us": ("μs", "usec", "microseconds"),
    "gflops": ("gflop/s", "gflops/s", "gops", "gop/s"),
    "tflops": ("tflop/s", "tflops/s", "tops", "top/s"),
    "mflops": ("mflop/s",),
}
_UNITS = {typed: name for name in MEASURES for typed in (name, *_SPELLINGS.get(name, ()))}
_SPEEDS = (
    "time",
    "duration",
    "runtime",
    "elapsed",
    "rate",
    "speed",
    "performance",
    "throughput",
    "bandwidth",
)
# Any other unit, as in "size (MB)", makes it another column.
_OWN_UNITS = {"size": "n", "date": "utc"}
_WITH_UNIT = re.compile(r"(\w+?)(?: ?[(\[]| in |[ _])([\w/]+)[)\]]?")


def column_name(heading: CellValue) -> str:
    name = unicodedata.normalize("NFKC", cells.text(heading)[:200]).lstrip("#\ufeff ").casefold()
    if match := _WITH_UNIT.fullmatch(name):
        word, unit = match.groups()
        if unit in _UNITS and (word in _SPEEDS or word == _UNITS[unit]):
            return _UNITS[unit]
        if _OWN_UNITS.get(word) == unit:
            return word
    # A lone letter may mean anything.
    return _UNITS.get(name, name) if len(name) > 1 else name
