"""A result without its samples: a row of `results`, and what figures are made from."""

from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter

from sqlalchemy import ColumnElement, Connection, select

from gpuagent import report
from gpuagent.definitions import ResultKey
from gpuboard import catalog
from gpuboard.figures import Verdict, judge
from gpuboard.store.tables import results, runs


class StoredResult(ResultKey, frozen=True):
    checked: bool
    position: int
    status: report.Status
    verdict: Verdict
    reason: str | None
    flags: str
    unit: str | None
    rate: float | None
    seconds: float | None
    end_to_end_rate: float | None
    watts: float | None
    sustained_rate: float | None
    sustained_watts: float | None
    temperature_c: float | None
    clock_mhz: float | None


_COLUMNS = select(results.c.run, *results.c[StoredResult.__struct_fields__]).join_from(
    runs, results, results.c.run == runs.c.seq
)


def read_results(
    db: Connection, *conditions: ColumnElement[bool]
) -> Iterator[tuple[int, list[StoredResult]]]:
    """The number of each run that has results which pass, and those results."""
    rows = db.execute(_COLUMNS.where(*conditions).order_by(runs.c.seq))
    for seq, of_run in groupby(rows, attrgetter("run")):
        yield seq, sorted((StoredResult(*columns) for _, *columns in of_run), key=attrgetter("position"))


def judged_results(run: report.Run, card: catalog.Card) -> list[StoredResult]:
    return [
        _stored(position, result, judge(run.device, result, catalog.is_impossible(run.device, result, card)))
        for position, result in enumerate(run.results)
    ]


def is_imported(run: report.Run) -> bool:
    return bool(run.results) and not any(result.checked for result in run.results)


def _stored(position: int, result: report.Result, verdict: Verdict) -> StoredResult:
    seconds = result.median_seconds
    work = result.work if seconds else None
    sustained = result.sustained if work else None
    return StoredResult(
        **result.key.key_fields(),
        checked=result.checked,
        position=position,
        status=result.status,
        verdict=verdict,
        reason=result.reason,
        flags=" ".join(result.flags),
        unit=result.unit,
        rate=_per(work, seconds),
        seconds=seconds,
        end_to_end_rate=_per(work, result.end_to_end_seconds),
        watts=_watts(result.telemetry.power_watts) if result.telemetry else None,
        sustained_rate=_per(work, sustained.seconds) if sustained else None,
        sustained_watts=_watts(_per(sustained.joules, sustained.seconds)) if sustained else None,
        temperature_c=result.telemetry.temperature_c if result.telemetry else None,
        clock_mhz=result.telemetry.clock_mhz if result.telemetry else None,
    )


def _per(amount: float | None, seconds: float | None) -> float | None:
    return amount / seconds if amount and seconds else None


def _watts(reading: float | None) -> float | None:
    """A sensor that is absent reads about zero, which would give a boundless rate per watt."""
    return reading if reading and reading >= 0.001 else None
