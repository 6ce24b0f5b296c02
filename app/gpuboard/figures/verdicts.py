"""Which results count."""

from typing import Literal

from gpuagent import report
from gpuagent.definitions import DIAGNOSTICS

# These may have slowed a result, which then counts only for want of clean ones. Some are the host's doing.
HOST_FLAGS = frozenset({"cpu_busy", "on_battery"})
DOUBTFUL_FLAGS = HOST_FLAGS | {"noisy", "throttled"}

Verdict = Literal[
    "clean", "flagged", "skipped", "failed", "wrong", "contended", "impossible", "diagnostic", "retracted"
]

COUNTED: tuple[Verdict, ...] = ("clean", "flagged")  # In figures.


def is_contended(device: report.Device, result: report.Result) -> bool:
    """Whether other work shared the device. For a CPU, a busy host is just that."""
    return "contended" in result.flags or (device.kind == "cpu" and "cpu_busy" in result.flags)


def judge(device: report.Device, result: report.Result, impossible: bool) -> Verdict:
    if result.status != "ok":
        return result.status
    if result.workload in DIAGNOSTICS:
        return "diagnostic"
    if impossible:
        return "impossible"
    if is_contended(device, result):
        return "contended"
    return "clean" if DOUBTFUL_FLAGS.isdisjoint(result.flags) else "flagged"
