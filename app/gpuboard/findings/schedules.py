"""How often a device reports, and how long it may be silent."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import groupby, pairwise

from gpuboard.lab import DeviceRecord

# What makes a schedule: enough gaps between runs, which are either regular or span some time.
_BACK_TO_BACK = timedelta(minutes=4)
_LEAST_GAPS = 3
_REGULAR_RATIO = 1.5  # Of the longest gap to the usual one.
_LEAST_IRREGULAR_SPAN = timedelta(days=1.5)
_GAPS_TO_IGNORE_LONGEST = 12
# The silence that it allows.
_USUAL_GAPS_ALLOWED = 3.5
_LONGEST_GAPS_ALLOWED = 3
_LEAST_SILENCE = timedelta(hours=6)


@dataclass(frozen=True)
class Schedule:
    usual_gap: timedelta
    max_silence: timedelta  # The silence after which something is wrong.


def schedules_of(device: DeviceRecord, times: Sequence[datetime]) -> dict[str, Schedule]:
    """The latest that it has kept in each machine. It takes none to a bench, and time away is no gap."""
    stretches = ((place, _schedule(list(own))) for place, own in groupby(times, device.placement_at))
    return {place.machine_id: schedule for place, schedule in stretches if schedule}


def _schedule(times: Sequence[datetime]) -> Schedule | None:
    """None for a device that is measured by hand now and then."""
    gaps = sorted(gap for earlier, later in pairwise(times) if (gap := later - earlier) > _BACK_TO_BACK)
    if len(gaps) < _LEAST_GAPS:
        return None
    usual = statistics.median_low(gaps)
    # Nights and weekends are part of a schedule. One long outage is not.
    longest = gaps[-2] if len(gaps) >= _GAPS_TO_IGNORE_LONGEST else gaps[-1]
    is_regular = len(gaps) > _LEAST_GAPS and longest < _REGULAR_RATIO * usual
    if not is_regular and sum(gaps[:-1], timedelta()) < _LEAST_IRREGULAR_SPAN:
        return None
    return Schedule(usual, max(_USUAL_GAPS_ALLOWED * usual, _LONGEST_GAPS_ALLOWED * longest, _LEAST_SILENCE))
