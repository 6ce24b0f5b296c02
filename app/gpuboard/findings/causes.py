"""Likely causes: the versions that changed, and what telemetry shows."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from gpuboard import text
from gpuboard.findings.case_groups import Effect
from gpuboard.findings.observations import Conditions, median_reading
from gpuboard.views.shown_rate import TRANSFERS

DRIVER = "driver"
OS = "OS"
_TITLES = {
    "cublas": "cuBLAS",
    "cuda": "CUDA",
    "cufft": "cuFFT",
    "cupy": "CuPy",
    "numpy": "NumPy",
    "opencl": "OpenCL",
    "pyopencl": "PyOpenCL",
    "python": "Python",
    "scipy": "SciPy",
}

T = TypeVar("T")


class Upgrade(NamedTuple):
    """A change of version, in either direction."""

    component: str
    old: str
    new: str

    @property
    def outcome(self) -> tuple[str, str]:
        return self.component, self.new


def upgrades(before: Mapping[str, str], after: Mapping[str, str]) -> tuple[Upgrade, ...]:
    """A library that only one of the runs names is no change: the other run may not have needed it."""
    if before == after:
        return ()
    changed = (
        Upgrade(name, before[name], new) for name, new in after.items() if before.get(name, new) != new
    )
    return tuple(sorted(changed, key=lambda upgrade: (upgrade.component != DRIVER, upgrade.component)))


def by_upgrade(items: Iterable[T], of: Callable[[T], Sequence[Upgrade]]) -> dict[str, list[T]]:
    """Each item that has an upgrade, under the one that it shares with the most others."""
    explained = [item for item in items if of(item)]
    shared = Counter(upgrade.outcome for item in explained for upgrade in of(item))
    groups = defaultdict(list)
    for item in explained:
        groups[" ".join(max((upgrade.outcome for upgrade in of(item)), key=shared.__getitem__))].append(item)
    return groups


def describe_upgrades(each: Sequence[Sequence[Upgrade]]) -> str:
    """The upgrades that all have in common: "the driver went from 570.1 to 580.9"."""
    common = [u for u in each[0] if all(u.outcome in (other.outcome for other in one) for one in each)]

    def phrase(upgrade: Upgrade) -> str:
        olds = sorted({other.old for one in each for other in one if other.outcome == upgrade.outcome})
        name = upgrade.component
        title = f"the {name}" if name in (DRIVER, OS) else _TITLES.get(name, name)
        return f"{title} went from {text.listed(olds, 2)} to {upgrade.new}"

    return text.listed(map(phrase, common), 4)


def typical(conditions: Sequence[Conditions]) -> Conditions:
    return Conditions(*map(median_reading, zip(*conditions, strict=True)))


def from_telemetry(now: Conditions, usual: Conditions, effect: Effect) -> str | None:
    """Why a device in these conditions would be slower than one in the usual ones."""
    if effect.workloads <= TRANSFERS:
        return link_fault(now, usual)
    return _power_limit(now, usual) or _throttling(now, usual) or _clocks(now, usual)


def link_fault(now: Conditions, usual: Conditions) -> str | None:
    width = usual.link_width or now.max_link_width
    if _below(now.link_width, width):
        return f"a narrow PCIe link, x{now.link_width:.0f} instead of x{width:.0f}"
    if _below(now.link_generation, usual.link_generation):
        return (
            f"a slow PCIe link, generation {now.link_generation:.0f} instead of {usual.link_generation:.0f}"
        )
    return None


def _power_limit(now: Conditions, usual: Conditions) -> str | None:
    limit = usual.power_limit or now.default_power_limit
    if _below(now.power_limit, limit):
        return f"a power cap of {now.power_limit:.0f} W instead of {limit:.0f} W"
    return None


def _throttling(now: Conditions, usual: Conditions) -> str | None:
    if _more_often(now.thermal, usual.thermal, 0.05):
        return "heat, as the card throttles" + (f" at {now.temperature:.0f} °C" if now.temperature else "")
    if _more_often(now.braked, usual.braked, 0.05):
        return "the card's hardware brake, which points to its power supply or cooling"
    if _more_often(now.power_capped, usual.power_capped, 0.4):
        return f"the power cap, which it reaches in {now.power_capped:.0%} of cases"
    return None


def _clocks(now: Conditions, usual: Conditions) -> str | None:
    if _below(now.memory_clock, usual.memory_clock):
        return f"a memory clock of {now.memory_clock:.0f} MHz instead of {usual.memory_clock:.0f} MHz"
    if _below(now.clock, usual.clock):
        hot = now.temperature and usual.temperature and now.temperature >= usual.temperature + 10
        clock = f"a clock of {now.clock:.0f} MHz instead of {usual.clock:.0f} MHz"
        return f"heat, with {clock} at {now.temperature:.0f} °C" if hot else clock
    return None


def _below(reading: float | None, usual: float | None) -> bool:
    return bool(reading and usual and reading < 0.97 * usual)


def _more_often(share: float | None, usual: float | None, margin: float) -> bool:
    return (share or 0) > (usual or 0) + margin
