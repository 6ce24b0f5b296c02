"""What the store hands to the detectors: a device's runs, reduced to what matters for finding faults."""

import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from gpuagent import report
from gpuboard.figures import Series

# A default run has about a hundred cases. The limit bounds the work that any run can cause.
MAX_SERIES = 300


class RunRef(NamedTuple):
    seq: int  # Rises with arrival, whenever the run was measured.
    id: UUID
    at: datetime


class Conditions(NamedTuple):
    """What telemetry says of a whole run. The throttle fields are shares of its cases."""

    power_limit: float | None = None
    default_power_limit: float | None = None
    clock: float | None = None
    memory_clock: float | None = None
    temperature: float | None = None
    thermal: float | None = None
    braked: float | None = None
    power_capped: float | None = None
    link_width: float | None = None
    max_link_width: float | None = None
    link_generation: float | None = None


UNKNOWN_CONDITIONS = Conditions()


class Mishap(NamedTuple):
    series: Series
    status: report.Status
    reason: str


@dataclass(frozen=True, slots=True)
class Observation:
    run: RunRef
    versions: Mapping[str, str]  # Of the driver, the OS, the agent and its libraries.
    series: tuple[Series, ...]  # The cases that ran and gave the right answer.
    log_rates: list[float | None]  # None where the measurement was disturbed.
    mishaps: tuple[Mishap, ...] = ()
    unreachable: str | None = None
    conditions: Conditions = UNKNOWN_CONDITIONS


@dataclass(frozen=True)
class History:
    """Each list is oldest first, and none holds a retracted or imported run."""

    runs: Sequence[Observation]  # A sample of a long history. Runs of `gpuagent check` are not in it.
    times: Sequence[datetime]  # Of recent runs, sampled or not.
    wrong: Sequence[Observation] = ()  # The runs with a wrong answer that arrived last.
    wrong_count: int = 0


def median_reading(readings: Iterable[float | None]) -> float | None:
    """The middle one of the readings that were taken."""
    taken = [reading for reading in readings if reading is not None]
    return statistics.median_high(taken) if taken else None
