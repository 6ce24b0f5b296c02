"""A device against its twins, the other devices of its card, or against the reference run."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gpuboard.figures import Series, columns
from gpuboard.figures.columns import Floats
from gpuboard.lab import DeviceRecord, Lab


@dataclass(frozen=True)
class TwinRatio:
    ratio: float  # To the twins' median: 0.9 is 10% slower.
    twins: int  # How many that median covers.


def twins_of(lab: Lab, device: DeviceRecord) -> list[DeviceRecord]:
    """Those that have a figure and are in service."""
    others = lab.cards[device.card.slug].devices
    return [
        other for other in others if other.key != device.key and other.figures and lab.is_in_service(other)
    ]


def against_twins(rates: Mapping[Series, float], twins: Sequence[DeviceRecord]) -> dict[Series, TwinRatio]:
    """One device's rates against its twins' figures. A series that no twin has is left out."""
    table = np.full((1 + len(twins), len(rates)), np.nan)
    for column, (series, rate) in enumerate(rates.items()):
        holders = [twin.figures for twin in twins if series in twin.figures]
        counted = [figures for figures in holders if not figures.is_flagged(series)] or holders
        table[: 1 + len(counted), column] = [rate, *(figures.rate_of(series) for figures in counted)]
    gaps = gaps_to_twins(np.log(table))[0].tolist()
    counts = (columns.filled(table) - 1).tolist()
    compared = zip(rates, gaps, counts, strict=True)
    return {series: TwinRatio(math.exp(gap), count) for series, gap, count in compared if count}


def gaps_to_twins(log_rates: Floats) -> Floats:
    """With a row a device and a column a case, each element less the median of the rest of its column."""
    ordered = np.sort(log_rates, axis=0)
    twins = columns.filled(log_rates) - 1

    def twin_at(rank: columns.Indices) -> Floats:
        # Without the device itself, the values from its own upwards move down one rank.
        here = columns.pick(ordered, np.maximum(rank, 0))
        above = columns.pick(ordered, np.minimum(rank + 1, len(ordered) - 1))
        return np.where(log_rates <= here, above, here)

    medians = (twin_at((twins - 1) // 2) + twin_at(twins // 2)) / 2
    return np.where(twins > 0, log_rates - medians, np.nan)


def reference_log_rates(lab: Lab, slug: str) -> dict[Series, float]:
    """Of the card's reference run, under the keys that the lab's own results have."""
    references = (device for device in lab.cards[slug].devices if device.origin == "reference")
    return {
        Series.of(series, "measured"): math.log(figure.rate)
        for device in references
        for series, figure in device.figures.items()
    }
