"""When a run really started. The document gives the time on its machine's clock, which may be wrong."""

from datetime import UTC, datetime, timedelta

from gpuagent import report
from gpuboard.store.result_rows import is_imported

# Clocks this close count as agreeing, which also covers the time on the way.
TOLERANCE = timedelta(minutes=10)
# Well before there was an agent to measure with, and after the dates that clocks are reset to.
EARLIEST_MEASURED = datetime(2025, 1, 1, tzinfo=UTC)
EARLIEST_IMPORTED = datetime(1980, 1, 1, tzinfo=UTC)
_LONGEST_USUAL_WAIT = timedelta(days=30)


def believed_start(run: report.Run, received_at: datetime, clock_offset: timedelta | None) -> datetime:
    """`clock_offset` is how far ahead of the server's the clock that dated the run is now, if it said."""
    if received_at < EARLIEST_MEASURED:  # It is the server's own clock that was reset.
        return run.started_at
    # Ages rather than dates, which would overflow in the years 1 and 9999.
    ages = [received_at - run.started_at]
    if clock_offset is not None and abs(clock_offset) > TOLERANCE:
        waited = ages[0] + clock_offset
        # A very long wait by the sender's clock more likely means that it leapt ahead after the run.
        ages = [waited, *ages] if waited <= _LONGEST_USUAL_WAIT else [*ages, waited]
    # A sheet's date may be a local one, which in the east is ahead of UTC's.
    earliest, ahead = (
        (EARLIEST_IMPORTED, report.CLOCK_SKEW) if is_imported(run) else (EARLIEST_MEASURED, TOLERANCE)
    )
    possible = (age for age in ages if -ahead <= age <= received_at - earliest)
    return received_at - next(possible, timedelta())
