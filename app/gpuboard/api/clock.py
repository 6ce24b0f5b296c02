"""The header by which a sender says what time it is on the clock that dated its run."""

from datetime import UTC, datetime, timedelta
from typing import Annotated

from fastapi import Depends, Header
from pydantic import AwareDatetime

from gpuagent.report import CLOCK_HEADER

_MEANING = "The time now on the clock that dated the run. If it is wrong, the run's date is corrected"


async def _clock_offset(
    clock: Annotated[AwareDatetime | None, Header(alias=CLOCK_HEADER, description=_MEANING)] = None,
) -> timedelta | None:
    return clock - datetime.now(UTC) if clock else None


ClockOffset = Annotated[timedelta | None, Depends(_clock_offset)]
