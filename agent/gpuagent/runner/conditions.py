"""Whether the machine is fit to be measured: no other agent, no load, on mains power."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock
import psutil

from gpuagent.system.files import read_fact
from gpuagent.system.privacy import digest
from gpuagent.system.terminal import err

POWER_SUPPLIES = Path("/sys/class/power_supply")
# Seconds. The first is short, since every run on an idle machine waits for it.
LOAD_SAMPLES = (0.05, 0.15, 0.2, 0.2)
BUSY_PERCENT = 40


class DeferredError(Exception):
    """A scheduled run waits for a better time. The message says why."""


def disturbances() -> list[str]:
    """The flags that apply to whatever is measured now."""
    seen = {"cpu_busy": _is_cpu_busy(), "on_battery": _is_on_battery()}
    return [flag for flag, applies in seen.items() if applies]


def _is_on_battery() -> bool:
    if sys.platform != "linux":
        battery = psutil.sensors_battery()
        return battery is not None and battery.power_plugged is False
    # psutil would take a wireless mouse's battery for the machine's.
    return any(_is_discharging(supply) for supply in POWER_SUPPLIES.glob("*"))


def _is_discharging(supply: Path) -> bool:
    kind, status, scope = (read_fact(supply / name) for name in ("type", "status", "scope"))
    return kind == "Battery" and status == "Discharging" and scope != "Device"


def _is_cpu_busy() -> bool:
    # Only a load that lasts counts; the agent's own children may still be leaving.
    return all(_load_percent(seconds) > BUSY_PERCENT for seconds in LOAD_SAMPLES)


def _load_percent(seconds: float) -> float:
    loads = psutil.cpu_percent(seconds, percpu=True)
    if sys.platform == "linux":
        # A batch job is given some of the cores, and others' jobs on the rest are no disturbance.
        loads = [load for core, load in enumerate(loads) if core in os.sched_getaffinity(0)] or loads
    return sum(loads) / len(loads)


@contextmanager
def machine_lock(machine_id: str, *, wait: bool) -> Iterator[None]:
    """One agent measures at a time, whoever runs it, so the lock is outside every home and TMPDIR."""
    folder = Path(os.environ["PROGRAMDATA"] if sys.platform == "win32" else "/tmp")
    path = folder / f"gpuagent-{digest(machine_id)}.lock"
    with suppress(FileExistsError):
        path.touch(exist_ok=False)
        path.chmod(0o644)
    # Opened for reading, which a second user may do; FileLock refuses a file that is another's.
    with path.open("rb") as file:
        if not filelock.lock_descriptor(file.fileno(), blocking=False):
            if not wait:
                raise DeferredError("another agent is measuring this machine")
            err.print("Waiting for another agent to finish measuring this machine.", style="yellow")
            filelock.lock_descriptor(file.fileno())
        yield
