"""Likely causes: the versions that changed, and what telemetry shows."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from gpuagent.definitions import TRANSFERS
from gpuboard import text
from gpuboard.findings.case_groups import Effect
from gpuboard.findings.grouping import grouped
from gpuboard.store.run_features import DRIVER, MACHINE, OS, Conditions, median_reading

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
_CLEARLY_BELOW = 0.97
_HOTTER_BY_C = 10
# In how much larger a share of its cases a device must be held back. Sound cards often reach their power cap.
_THROTTLING_MARGIN = 0.05
_POWER_CAP_MARGIN = 0.4


@dataclass(frozen=True)
class Upgrade:
    """A change of version, in either direction, or of machine."""

    component: str
    old: str
    new: str

    @property
    def outcome(self) -> str:
        return f"{self.component} {self.new}"


def upgrades(before: Mapping[str, str], after: Mapping[str, str]) -> tuple[Upgrade, ...]:
    """A library that only one of the runs names is no change: the other run may not have needed it."""
    if before == after:
        return ()
    if before.get(MACHINE) != after.get(MACHINE):  # That another machine has other software is no upgrade.
        return (Upgrade(MACHINE, before[MACHINE], after[MACHINE]),)
    changed = (
        Upgrade(name, before[name], new) for name, new in after.items() if before.get(name, new) != new
    )
    return tuple(sorted(changed, key=lambda upgrade: (upgrade.component != DRIVER, upgrade.component)))


def by_upgrade[T](items: Iterable[T], of: Callable[[T], Sequence[Upgrade]]) -> dict[str, list[T]]:
    """Each item that has an upgrade, under the one that it shares with the most others."""
    explained = [item for item in items if of(item)]
    shared = Counter(upgrade.outcome for item in explained for upgrade in of(item))
    return grouped(explained, lambda item: max((one.outcome for one in of(item)), key=shared.__getitem__))


def describe_upgrades(each: Sequence[Sequence[Upgrade]]) -> str:
    """The upgrades that all have in common: "the driver went from 570.1 to 580.9"."""
    shared = set.intersection(*({upgrade.outcome for upgrade in one} for one in each))
    common = [upgrade for upgrade in each[0] if upgrade.outcome in shared]

    def phrase(upgrade: Upgrade) -> str:
        olds = sorted({other.old for one in each for other in one if other.outcome == upgrade.outcome})
        name = upgrade.component
        if name == MACHINE:
            return (
                f"{text.plural(len(each), 'it', 'they')} moved from {text.listed(olds, 2)} to {upgrade.new}"
            )
        title = f"the {name}" if name in (DRIVER, OS) else _TITLES.get(name, name)
        return f"{title} went from {text.listed(olds, 2)} to {upgrade.new}"

    return text.listed(map(phrase, common), 4)


def typical(conditions: Sequence[Conditions]) -> Conditions:
    fields = Conditions.__struct_fields__
    return Conditions(**{name: median_reading(getattr(one, name) for one in conditions) for name in fields})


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
    if _more_often(now.thermal, usual.thermal, _THROTTLING_MARGIN):
        return "heat, as the card throttles" + (f" at {now.temperature:.0f} °C" if now.temperature else "")
    if _more_often(now.braked, usual.braked, _THROTTLING_MARGIN):
        return "the card's hardware brake, which points to its power supply or cooling"
    if _more_often(now.power_capped, usual.power_capped, _POWER_CAP_MARGIN):
        return f"the power cap, which it reaches in {now.power_capped:.0%} of cases"
    return None


def _clocks(now: Conditions, usual: Conditions) -> str | None:
    if _below(now.memory_clock, usual.memory_clock):
        return f"a memory clock of {now.memory_clock:.0f} MHz instead of {usual.memory_clock:.0f} MHz"
    if _below(now.clock, usual.clock):
        hot = now.temperature and usual.temperature and now.temperature >= usual.temperature + _HOTTER_BY_C
        clock = f"a clock of {now.clock:.0f} MHz instead of {usual.clock:.0f} MHz"
        return f"heat, with {clock} at {now.temperature:.0f} °C" if hot else clock
    return None


def _below(reading: float | None, usual: float | None) -> bool:
    return bool(reading and usual and reading < _CLEARLY_BELOW * usual)


def _more_often(share: float | None, usual: float | None, margin: float) -> bool:
    return (share or 0) > (usual or 0) + margin
