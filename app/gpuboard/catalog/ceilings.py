"""The most that a card could do, and the results that it cannot have produced."""

import math
from functools import cache

from gpuagent.definitions import (
    PRECISIONS,
    TENSOR_PRECISIONS,
    WORKLOADS,
    Precision,
    WorkloadDefinition,
    matrix_bytes,
)
from gpuagent.report import Device, Result
from gpuboard.catalog.card import Card
from gpuboard.catalog.identification import fits_count, identify
from gpuboard.catalog.tables import listed_cards, versions

# Boost and overclocking reach about 1.4 times the listed clock on Kepler and Maxwell cards.
_HEADROOM = 1.5
# A reported clock may be a base or idle one. With the headroom, this passes any card that boosts to 3 GHz.
_UNKNOWN_CLOCK_MHZ = 2000
# Since Pascal, laptop and slot-powered cards boost to as much as twice their listed clock.
_SLOT_WATTS, _PASCAL = 75, 6.0
# Where a card's own rate is unknown, it may be this many times the best that the catalogue lists.
_BEYOND_THE_CATALOGUE = 2
# Other software may sum in half precision, which doubles the rate of a GeForce's tensor cores.
_NARROW_SUMS_HEADROOM = 2
# Cheap cards were sold under one name with DDR3 and with GDDR5. With the headroom, this passes both.
_LEAST_BANDWIDTH = 60e9
# Timings from other tools may be served from a cache, which no listed bandwidth bounds.
_CACHE_HEADROOM = 10
_OLD_CACHE_BYTES, _NEW_CACHE_BYTES, _LARGE_CACHES_SINCE = 16 * 2**20, 512 * 2**20, 2020


def peak(card: Card, precision: Precision, *, matrix: bool = False) -> float | None:
    """FLOP/s at the boost clock; with `matrix`, on the tensor cores where they have this precision."""
    per_clock = card.specs.per_clock(precision, matrix=matrix)
    if not (per_clock and card.sm_count and card.specs.clock_mhz):
        return None
    return per_clock * card.sm_count * card.specs.clock_mhz * 1e6


def ceiling(
    card: Card, workload: str, precision: Precision, size: int, bandwidth: float | None = None
) -> float | None:
    """Work a second. A measured `bandwidth`, in bytes a second, replaces the specified one."""
    definition = _definition(workload, precision)
    if definition is None or card.specs.has_hardware(precision) is False:
        return None
    if precision in TENSOR_PRECISIONS and definition.arithmetic != "matrix":
        return None
    by_arithmetic = definition.arithmetic and peak(card, precision, matrix=definition.arithmetic == "matrix")
    if not definition.memory_passes:
        return by_arithmetic
    bandwidth = bandwidth or (card.specs.bandwidth_gb_s or 0) * 1e9
    by_memory = definition.work(size, precision) / _traffic(definition, precision, size) * bandwidth
    return min(by_memory, by_arithmetic or by_memory) or None


def is_impossible(device: Device, result: Result, card: Card | None = None) -> bool:
    """Whether the rate is well above what any version of the card could reach, even overclocked.

    `card` saves identifying the device again, or gives an admin's correction.
    """
    rate = result.rate
    if rate is None or result.version != 1 or not _definition(result.workload, result.precision):
        return False
    card = card or identify(device)
    if rate <= _limit(card, device, result):
        return False
    # Without the facts that tell versions of one name apart, the device may be any of them.
    others = [other for other in versions(card.model) if fits_count(other, device.sm_count)]
    return all(rate > _limit(other, device, result) for other in others)


def _limit(card: Card, device: Device, result: Result) -> float:
    workload = WORKLOADS[result.workload]
    limit = math.inf
    if workload.arithmetic:
        limit = _most_arithmetic(card, device, result.precision, matrix=workload.arithmetic == "matrix")
        if not result.checked and result.precision in card.specs.tensor_per_clock:
            limit *= _NARROW_SUMS_HEADROOM
    if workload.memory_passes:
        traffic = _traffic(workload, result.precision, result.size)
        limit = min(limit, (result.work or 0) / traffic * _most_bandwidth(card, device, traffic))
    return limit * _HEADROOM


def _most_arithmetic(card: Card, device: Device, precision: Precision, *, matrix: bool) -> float:
    # clvk reports one SM for every card.
    if not card.sm_count or (card.sm_count == 1 and not card.listed):
        return _BEYOND_THE_CATALOGUE * _best_peak(precision)
    specs = card.specs
    per_clock = specs.per_clock(precision, matrix=matrix) or _BEYOND_THE_CATALOGUE * _best_per_clock(
        precision
    )
    small = specs.laptop or (specs.watts or math.inf) <= _SLOT_WATTS
    boosts_far = small and float(specs.compute_capability or 0) >= _PASCAL
    listed_clock = specs.clock_mhz if card.listed and not boosts_far else None
    clock_mhz = max(device.clock_mhz or 0, specs.clock_mhz or 0, listed_clock or _UNKNOWN_CLOCK_MHZ)
    return per_clock * card.sm_count * clock_mhz * 1e6


def _most_bandwidth(card: Card, device: Device, traffic: int) -> float:
    specs = card.specs
    if card.listed and specs.bandwidth_gb_s:
        # A reported bandwidth may come from an idle memory clock, so it only ever raises a listed one.
        bandwidth = max(specs.bandwidth_gb_s * 1e9, device.memory_bandwidth or 0, _LEAST_BANDWIDTH)
    else:
        bandwidth = _BEYOND_THE_CATALOGUE * _best_bandwidth()
    old = (specs.year or _LARGE_CACHES_SINCE) < _LARGE_CACHES_SINCE
    cached = traffic <= (_OLD_CACHE_BYTES if old else _NEW_CACHE_BYTES)
    return bandwidth * _CACHE_HEADROOM if cached else bandwidth


@cache
def _best_peak(precision: Precision) -> float:
    return max(peak(card, precision, matrix=True) or 0 for card in listed_cards().values()) or math.inf


@cache
def _best_per_clock(precision: Precision) -> float:
    rates = (card.specs.per_clock(precision, matrix=True) or 0 for card in listed_cards().values())
    return max(rates) or math.inf


@cache
def _best_bandwidth() -> float:
    return max(card.specs.bandwidth_gb_s or 0 for card in listed_cards().values()) * 1e9


def _definition(workload: str, precision: Precision) -> WorkloadDefinition | None:
    return WORKLOADS.get(workload) if precision in PRECISIONS else None


def _traffic(workload: WorkloadDefinition, precision: Precision, size: int) -> int:
    return workload.memory_passes * matrix_bytes(size, precision)
