"""A run boiled down to what the detectors read, so that a device's history loads in a millisecond or two."""

import math
from collections.abc import Iterable, Mapping
from functools import lru_cache

import msgspec
import orjson
from isal import isal_zlib as zlib
from msgspec.structs import astuple

from gpuagent import report
from gpuagent.definitions import DIAGNOSTICS
from gpuboard.figures import Series
from gpuboard.findings.observations import (
    MAX_SERIES,
    Conditions,
    Mishap,
    Observation,
    RunRef,
    median_reading,
)

# These say that something other than the device set the rate. Heat is the device's own, so it stays in.
_DISTURBED = frozenset({"contended", "cpu_busy", "on_battery"})
_REASON_LENGTH = 500


def counts(run: report.Run) -> tuple[int | None, int]:
    """How many cases were measured, or None for a run of `gpuagent check`, and how many were wrong."""
    wrong = sum(result.checked and result.status == "wrong" for result in run.results)
    if run.results and all(result.workload in DIAGNOSTICS for result in run.results):
        return None, wrong
    return len(_measured(run)), wrong


def pack(run: report.Run) -> bytes:
    measured = _measured(run)[:MAX_SERIES]
    unmeasured = [result for result in run.results if result.status != "ok" and result.checked]
    mishaps = [
        (astuple(result.key), status, (result.reason or "")[:_REASON_LENGTH])
        for status in ("wrong", "failed", "skipped")
        for result in unmeasured
        if result.status == status
    ][:MAX_SERIES]
    fields = (
        orjson.dumps([astuple(result.key) for result in measured]).decode(),
        [_log_rate(result) for result in measured],
        mishaps,
        run.device.unreachable,
        tuple(_conditions(run.device, measured)),
    )
    return zlib.compress(orjson.dumps(fields), 1)


def unpack(digest: bytes, run: RunRef, versions: Mapping[str, str]) -> Observation:
    keys, log_rates, mishaps, unreachable, conditions = orjson.loads(zlib.decompress(digest))
    return Observation(
        run,
        versions,
        _series(keys),
        log_rates,
        tuple(
            Mishap(msgspec.convert([*key, "measured"], Series), status, reason)
            for key, status, reason in mishaps
        ),
        unreachable,
        Conditions(*conditions),
    )


@lru_cache(maxsize=128)
def _series(keys: str) -> tuple[Series, ...]:
    # Nearly all runs in a lab list the same cases, and so share one tuple.
    return tuple(msgspec.convert([*key, "measured"], Series) for key in orjson.loads(keys))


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
