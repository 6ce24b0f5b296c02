"""When a burst has enough samples."""

import math
import statistics

from gpuagent.report import MAX_SAMPLES

FEWEST_SAMPLES = 3
FEWEST_FOR_STEADY = 8
STEADY = 0.0025
NOISY = 0.03
SETTLING_TIME = 1.5
# Device timers tick in steps of 32 ns to a microsecond; doubt below that says nothing about the card.
TIMER_DOUBT = 32e-9
TIMER_STEP = 1e-6


class StoppingRule:
    """Done when the median is steady, or the time is up."""

    def __init__(self, time_limit: float, shortest: float = 0, most_samples: int = MAX_SAMPLES) -> None:
        self._time_limit, self._shortest, self._most_samples = time_limit, shortest, most_samples
        self.samples: list[float] = []
        self._elapsed = 0.0

    def add(self, sample: float, cost: float) -> None:
        """`cost` is the wall time that the sample took, preparation included."""
        self.samples.append(sample)
        self._elapsed += cost

    @property
    def done(self) -> bool:
        count = len(self.samples)
        if count >= self._most_samples or (count >= FEWEST_SAMPLES and self._elapsed >= self._time_limit):
            return True
        is_long_enough = count >= FEWEST_FOR_STEADY and self._elapsed >= self._shortest
        return is_long_enough and self._is_known_within(STEADY, TIMER_DOUBT)

    @property
    def noisy(self) -> bool:
        return not self._is_known_within(NOISY, TIMER_STEP)

    @property
    def may_settle(self) -> bool:
        """Noisy, with time for more samples. Among fewer than eight, the extremes are the interval."""
        count = len(self.samples)
        needed = self._elapsed / count * max(count + 1, FEWEST_FOR_STEADY)
        return self.noisy and count < MAX_SAMPLES and needed <= SETTLING_TIME

    def _is_known_within(self, share: float, floor: float) -> bool:
        """By half the median's 95% confidence interval, from order statistics."""
        ordered = sorted(self.samples)
        rank = max(0, math.floor((len(ordered) - 1.96 * math.sqrt(len(ordered))) / 2))
        return (ordered[-1 - rank] - ordered[rank]) / 2 <= max(share * statistics.median(ordered), floor)
