"""A run reduced to what the detectors read, so that a device's history loads in a millisecond or two."""

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from uuid import UUID

import msgspec
from isal import isal_zlib as zlib

from gpuagent import report
from gpuagent.definitions import DIAGNOSTICS, ResultKey
from gpuboard.figures import Series

# A default run has about a hundred cases. The limit bounds the work that any run can cause.
MAX_SERIES = 300
DRIVER = "driver"
OS = "OS"
MACHINE = "machine"
# These say that something other than the device set the rate. Heat is the device's own, so it stays in.
_DISTURBED = frozenset({"contended", "cpu_busy", "on_battery"})
_REASON_LENGTH = 500


class RunRef(msgspec.Struct, frozen=True, order=True):
    seq: int  # Rises with arrival, whenever the run was measured.
    id: UUID
    at: datetime


class Conditions(msgspec.Struct, frozen=True, omit_defaults=True):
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


class UnmeasuredCase(msgspec.Struct, frozen=True):
    key: ResultKey
    status: report.Status
    reason: str


@dataclass(frozen=True, slots=True)
class RunFeatures:
    ref: RunRef
    versions: Mapping[str, str]  # Of the driver, the OS, the agent and its libraries; and the machine.
    series: tuple[Series, ...]  # The cases that ran and gave the right answer.
    log_rates: list[float | None]  # None where the measurement was disturbed.
    unmeasured: Sequence[UnmeasuredCase] = ()
    unreachable: str | None = None
    conditions: Conditions = UNKNOWN_CONDITIONS


class _PackedFeatures(msgspec.Struct):
    """What `runs.digest` holds. A change here needs a new version of the derived data."""

    keys: msgspec.Raw  # A list of ResultKey, left encoded so that it can be looked up in a cache.
    log_rates: list[float | None]
    unmeasured: list[UnmeasuredCase]
    unreachable: str | None
    conditions: Conditions


def counts(run: report.Run) -> tuple[int | None, int]:
    """How many cases were measured, or None for a run of `gpuagent check`, and how many were wrong."""
    wrong = sum(result.checked and result.status == "wrong" for result in run.results)
    if run.results and all(result.workload in DIAGNOSTICS for result in run.results):
        return None, wrong
    return len(_measured(run)), wrong


def pack(run: report.Run) -> bytes:
    measured = _measured(run)[:MAX_SERIES]
    gravest_first = [
        UnmeasuredCase(result.key, result.status, (result.reason or "")[:_REASON_LENGTH])
        for status in ("wrong", "failed", "skipped")
        for result in run.results
        if result.checked and result.status == status
    ]
    packed = _PackedFeatures(
        keys=msgspec.Raw(msgspec.msgpack.encode([result.key for result in measured])),
        log_rates=[_log_rate(result) for result in measured],
        unmeasured=gravest_first[:MAX_SERIES],
        unreachable=run.device.unreachable,
        conditions=_conditions(run.device, measured),
    )
    return zlib.compress(msgspec.msgpack.encode(packed), 1)


def unpack(digest: bytes, ref: RunRef, versions: Mapping[str, str]) -> RunFeatures:
    packed = msgspec.msgpack.decode(zlib.decompress(digest), type=_PackedFeatures)
    series = _series(bytes(packed.keys))
    return RunFeatures(
        ref, versions, series, packed.log_rates, packed.unmeasured, packed.unreachable, packed.conditions
    )


def median_reading(readings: Iterable[float | None]) -> float | None:
    """The middle one of the readings that were taken."""
    taken = [reading for reading in readings if reading is not None]
    return statistics.median_high(taken) if taken else None


@lru_cache(maxsize=128)
def _series(keys: bytes) -> tuple[Series, ...]:
    # Nearly all runs in a lab list the same cases, and so share one tuple.
    return tuple(Series.of(key, "measured") for key in msgspec.msgpack.decode(keys, type=list[ResultKey]))


def _measured(run: report.Run) -> list[report.Result]:
    return [r for r in run.results if r.checked and r.status == "ok" and r.workload not in DIAGNOSTICS]


def _log_rate(result: report.Result) -> float | None:
    rate = result.rate
    return round(math.log(rate), 4) if rate and _DISTURBED.isdisjoint(result.flags) else None


def _conditions(device: report.Device, results: list[report.Result]) -> Conditions:
    readings = [result.telemetry for result in results if result.telemetry]
    throttles = [reading.throttle for reading in readings if reading.throttle]

    def share(*reasons: str) -> float | None:
        throttled = sum(any(reason in throttle for reason in reasons) for throttle in throttles)
        return round(throttled / len(readings), 3) if readings else None

    # An idle link saves power by slowing down, so only the best reading shows what it can do.
    return Conditions(
        power_limit=device.power_limit_watts,
        default_power_limit=device.default_power_limit_watts,
        clock=median_reading(reading.clock_mhz for reading in readings),
        memory_clock=median_reading(reading.memory_clock_mhz for reading in readings),
        temperature=_highest(reading.temperature_c for reading in readings),
        thermal=share("thermal"),
        braked=share("power_brake", "hardware"),
        power_capped=share("power_cap"),
        link_width=_highest(reading.pcie_width for reading in readings),
        max_link_width=device.pcie_max_width,
        link_generation=_highest(reading.pcie_generation for reading in readings),
    )


def _highest(readings: Iterable[float | None]) -> float | None:
    return max((reading for reading in readings if reading is not None), default=None)
