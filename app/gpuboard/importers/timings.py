"""What every format gives: plain timings, and an account of what else the file held."""

from dataclasses import dataclass, field
from datetime import datetime

from gpuagent.definitions import Precision
from gpuboard.errors import Problem

MAX_TIMINGS = 10_000


@dataclass(frozen=True)
class FilePosition:
    line: int
    sheet: str | None = None

    def __str__(self) -> str:
        return f"Line {self.line}" if self.sheet is None else f"Row {self.line} of sheet {self.sheet!r}"

    def problem(self, column: str, message: str) -> Problem:
        return Problem(422, f"{self}, column {column}: {message}.", field=column)


@dataclass(frozen=True, kw_only=True)
class ImportedTiming:
    """The time of one call. `card` is the name that the file gives."""

    position: FilePosition
    card: str
    machine: str | None = None
    date: datetime | None = None
    workload: str
    precision: Precision
    size: int
    implementation: str
    seconds: float


@dataclass(frozen=True)
class SkippedRow:
    """A row that holds no timing or, without `line`, a whole sheet."""

    sheet: str | None
    line: int | None
    reason: str


@dataclass
class FileContents:
    timings: list[ImportedTiming] = field(default_factory=list)
    skipped: list[SkippedRow] = field(default_factory=list)
    ignored_columns: list[str] = field(default_factory=list)


def too_many_timings() -> Problem:
    return Problem(413, f"The file has more than {MAX_TIMINGS:,} rows. Split it.")
