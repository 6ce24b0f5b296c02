"""When a burst has enough samples."""

import bisect
import math
import statistics

from gpuagent.report import MAX_SAMPLES

FEWEST_SAMPLES = 3
FEWEST_FOR_STEADY = 8
STEADY = 0.0025
NOISY = 0.03
SETTLING_TIME = 2.1
# From this many samples on, the interval's width tells roughly how many more it would take to narrow it.
FEWEST_FOR_FORECAST = 16
# Device timers tick in steps of 32 ns to a microsecond; doubt below that says nothing about the card.
TIMER_DOUBT = 32e-9
TIMER_STEP = 1e-6


class StoppingRule:
    """Done when the median is steady, or the time is up."""

    def __init__(self, time_limit: float, shortest: float = 0, most_samples: int = MAX_SAMPLES) -> None:
        self._time_limit, self._shortest, self._most_samples = time_limit, shortest, most_samples
        self._samples: list[float] = []
        self._ordered: list[float] = []
        self._elapsed = 0.0

    def add(self, sample: float, cost: float) -> None:
        """`cost` is the wall time that the sample took, preparation included."""
        self._samples.append(sample)
        bisect.insort(self._ordered, sample)
        self._elapsed += cost

    @property
    def samples(self) -> list[float]:
        """More than a result may hold are given as evenly spaced quantiles, which have the same median."""
        if len(self._samples) > MAX_SAMPLES:
            return statistics.quantiles(self._ordered, n=MAX_SAMPLES, method="inclusive")
        return self._samples

    @property
    def done(self) -> bool:
        count = len(self._samples)
        if count >= self._most_samples or (count >= FEWEST_SAMPLES and self._elapsed >= self._time_limit):
            return True
        is_long_enough = count >= FEWEST_FOR_STEADY and self._elapsed >= self._shortest
        return is_long_enough and self._doubt_over(STEADY, TIMER_DOUBT) <= 1

    @property
    def noisy(self) -> bool:
        return self._doubt_over(NOISY, TIMER_STEP) > 1

    @property
    def may_settle(self) -> bool:
        """Noisy, with time for enough samples. Among fewer than eight, the extremes are the interval."""
        count = len(self._samples)
        needed: float = max(count + 1, FEWEST_FOR_STEADY)
        if count >= FEWEST_FOR_FORECAST:
            # The interval narrows as the root of the count. The forecast is rough, so half of it is taken.
            needed = max(needed, count * self._doubt_over(NOISY, TIMER_STEP) ** 2 / 2)
        return self.noisy and needed * self._elapsed / count <= SETTLING_TIME

    def _doubt_over(self, share: float, floor: float) -> float:
        """Half the median's 95% confidence interval, from order statistics, over what is allowed."""
        ordered, count = self._ordered, len(self._ordered)
        rank = max(0, math.floor((count - 1.96 * math.sqrt(count)) / 2))
        return (ordered[-1 - rank] - ordered[rank]) / 2 / max(share * ordered[count // 2], floor)
