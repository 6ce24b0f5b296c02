"""Pools verifications into a baseline: a file's or a node's in the agent, and a lab's in the server."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

from gpuagent.report import Device, Fault, LoadRate

TRANSFERS, MEMORY, ARITHMETIC = "transfers", "memory", "arithmetic"
# A card is up to 15% faster until its power limit takes hold, so a shorter test would fail sound cards later.
SETTLED_MINUTES = 0.25


class Model(NamedTuple):
    """Cards that are alike in all this should be alike in speed. One name can cover different chips."""

    name: str
    sm_count: int | None = None
    partition: str | None = None

    @classmethod
    def named(cls, name: str, sm_count: int | None, partition: str | None) -> Self:
        # Drivers add and drop the maker's name.
        return cls(name.removeprefix("NVIDIA "), sm_count, partition or None)

    @classmethod
    def of(cls, device: Device) -> Self:
        return cls.named(device.name, device.sm_count, device.partition)


def sets_a_baseline(faults: Iterable[Fault]) -> bool:
    """A narrow link or a pending reset fails a card, and takes nothing from its other rates."""
    return all(fault.kind in ("link", "health") for fault in faults)


def pooled(samples: Iterable[Sequence[LoadRate]]) -> list[LoadRate]:
    """Each load's median rate, or the higher of the middle two. Different setups are never mixed."""
    rates = defaultdict(list)
    for loads in samples:
        for load in loads:
            if load.rate:
                rates[load.name, load.setup, load.unit].append(load.rate)
    return [
        LoadRate(name=name, setup=setup, unit=unit, rate=statistics.median_high(own))
        for (name, setup, unit), own in rates.items()
    ]
