"""The most that a card could do, and the results that it cannot have produced."""

from gpuagent.definitions import PRECISIONS, WORKLOADS, Precision, WorkloadDefinition, matrix_bytes
from gpuagent.report import Device, Result
from gpuboard.catalog.card import Card
from gpuboard.catalog.identification import identify, versions

# Boost and overclocking reach about 1.4 times the listed clock on Kepler and Maxwell cards.
_HEADROOM = 1.5
# A reported clock may be a base or idle one. With the headroom, this passes any card that boosts to 3 GHz.
_UNLISTED_CLOCK_MHZ = 2000
# Timings from other tools may be served from a cache, which no listed bandwidth bounds.
_CACHE_HEADROOM = 10
_OLD_CACHE_BYTES, _NEW_CACHE_BYTES, _LARGE_CACHES_SINCE = 16 * 2**20, 512 * 2**20, 2020


def peak(card: Card, precision: Precision, *, matrix: bool = False) -> float | None:
    """FLOP/s at the boost clock; with `matrix`, on the tensor cores that keep full precision."""
    per_clock = card.specs.per_clock(precision, matrix=matrix)
    if not (per_clock and card.sm_count and card.specs.clock_mhz):
        return None
    return per_clock * card.sm_count * card.specs.clock_mhz * 1e6


def ceiling(
    card: Card, workload: str, precision: Precision, size: int, bandwidth: float | None = None
) -> float | None:
    """Work a second. A measured `bandwidth`, in bytes a second, replaces the specified one."""
    definition = _definition(workload, precision)
    if definition is None or card.specs.per_clock(precision) == 0:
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
    limit = _limit(card, device, result)
    if limit is None or rate <= limit:
        return False
    # Without the facts that tell versions of one name apart, the device may be any of them.
    others = [other for other in versions(card.model) if device.sm_count in (None, other.sm_count)]
    return all(rate > (_limit(other, device, result) or 0) for other in others)


def _limit(card: Card, device: Device, result: Result) -> float | None:
    specs, workload = card.specs, WORKLOADS[result.workload]
    limits = []
    # clvk reports one SM for every card.
    counted = card.listed or card.sm_count != 1
    if workload.arithmetic and counted and (arithmetic := peak(card, result.precision, matrix=True)):
        clock = max(device.clock_mhz or 0, 0 if card.listed else _UNLISTED_CLOCK_MHZ)
        limits.append(arithmetic * max(1, clock / (specs.clock_mhz or 1)))
    # A reported bandwidth may come from an idle memory clock, so it only ever raises a listed one.
    if workload.memory_passes and card.listed and specs.bandwidth_gb_s:
        bandwidth = max(specs.bandwidth_gb_s * 1e9, device.memory_bandwidth or 0)
        traffic = _traffic(workload, result.precision, result.size)
        old = (specs.year or _LARGE_CACHES_SINCE) < _LARGE_CACHES_SINCE
        if traffic <= (_OLD_CACHE_BYTES if old else _NEW_CACHE_BYTES):
            bandwidth *= _CACHE_HEADROOM
        limits.append((result.work or 0) / traffic * bandwidth)
    return min(limits) * _HEADROOM if limits else None


def _definition(workload: str, precision: Precision) -> WorkloadDefinition | None:
    return WORKLOADS.get(workload) if precision in PRECISIONS else None


def _traffic(workload: WorkloadDefinition, precision: Precision, size: int) -> int:
    return workload.memory_passes * matrix_bytes(size, precision)
