"""What every format gives: plain timings, and an account of what else the file held."""

import math
from dataclasses import dataclass, field
from datetime import datetime

from gpuagent import report
from gpuagent.definitions import OTHER_BACKEND, WORKLOADS, Precision, WorkloadDefinition
from gpuboard.errors import Problem

MAX_TIMINGS = 10_000
_MAX_WORK = 1e30
# The agent's FFT has two dimensions, so one of a vector is a workload of its own. Its size counts points.
FFT_1D = "fft-1d"
WITHOUT_A_MATRIX = ("pi", "fma", FFT_1D)
IMPORTED_WORKLOADS = WORKLOADS | {
    FFT_1D: WorkloadDefinition("1-D FFT", "flop", lambda n, _: 5 * n * math.log2(n))
}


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
    # Where the file describes the device itself. Its id need only tell it from others of its card.
    device: report.Device | None = None
    machine: str | None = None
    date: datetime | None = None
    workload: str
    precision: Precision
    size: int
    implementation: str
    seconds: float
    given_as_rate: bool = False

    def result(self, samples: list[float]) -> report.Result:
        definition = IMPORTED_WORKLOADS[self.workload]
        work = float(definition.work(self.size, self.precision))
        if work > _MAX_WORK:
            raise self.position.problem(
                "size", f"{self.size} is too large; size is N, the side of the matrix"
            )
        return report.Result(
            workload=self.workload,
            version=1,
            precision=self.precision,
            size=self.size,
            backend=OTHER_BACKEND,
            implementation=self.implementation,
            status="ok",
            work=work,
            unit=definition.unit,
            seconds=samples,
            checked=False,
        )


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
