"""Cuts a call into launches that a display's watchdog lets through."""

import math
from itertools import pairwise

from gpuagent.backends import UnsupportedError
from gpuagent.report import Device

LAUNCH_LIMIT = 0.25
# Launches are planned this long, which leaves room for a prediction that is off by more than two.
LAUNCH_TARGET = 0.1


def has_watchdog(device: Device) -> bool:
    """Where the driver does not say, there may be one."""
    return device.kind == "gpu" and device.watchdog is not False


def split(parts: int, seconds: float, device: Device) -> list[range]:
    """Ranges of the parts of a call that takes `seconds` in all. The queue is drained after each."""
    if not has_watchdog(device):
        return [range(parts)]
    if seconds / parts > LAUNCH_LIMIT * 0.8:
        raise UnsupportedError(
            f"one launch would take about {seconds / parts:.2g} s, too near the {LAUNCH_LIMIT} s "
            "allowed on a card that may drive a screen"
        )
    parts_a_launch = max(1, math.floor(parts * LAUNCH_TARGET / max(seconds, LAUNCH_TARGET)))
    launches = math.ceil(parts / parts_a_launch)
    return [range(*ends) for ends in pairwise(parts * index // launches for index in range(launches + 1))]
