"""How many times faster one card is than another, comparing only like with like."""

from dataclasses import dataclass
from typing import Literal

from gpuagent.definitions import OWN_KERNEL
from gpuboard.tasks import Task
from gpuboard.views.backends import PORTABLE
from gpuboard.views.profiles import Profile
from gpuboard.views.shown_rate import ORIGINS, TIMED, Rate, RatePair, ShownOrigin, fastest, fastest_by_size
from gpuboard.views.vs_cpu import against_cpu, nearest

Basis = Literal["timed", "published", "spec"]


@dataclass(slots=True)
class Speedup:
    """`ratio` is `rate` over `baseline_rate`.

    `opencl_ratio` is given where our OpenCL kernel stands against other software: both cards on OpenCL.
    `with_transfers` is given between a card and a CPU. `origin` is the less trusted of the two rates'.
    """

    ratio: float
    rate: float
    baseline_rate: float
    basis: Basis
    size: int | None
    compares: str
    origin: ShownOrigin
    baseline_size: int | None
    with_transfers: float | None = None
    opencl_ratio: float | None = None
    opencl_size: int | None = None


def speedup(card: Profile, baseline: Profile, task: Task, size: int | None) -> Speedup | None:
    """At `size` if both cards have it, else at the nearest that they share, else ceiling over ceiling."""
    if size and (with_cpu := _with_cpu(card, baseline, task, size)):
        return with_cpu
    pair = at_size(card.by_size(task), baseline.by_size(task), size) or _from_one_suite(card, baseline, task)
    if pair is None:
        return _of_ceilings(card, baseline, task, size)
    ours, theirs = pair.ours, pair.theirs
    timed = ours.origin in TIMED and theirs.origin in TIMED
    result = _divided(ours, theirs, "timed" if timed else "published", ours.size, _compares(ours, theirs))
    if _is_our_opencl(ours) != _is_our_opencl(theirs) and ours.implementation != theirs.implementation:
        both = at_size(_on_our_opencl(card, task), _on_our_opencl(baseline, task), size)
        if both:
            result.opencl_ratio, result.opencl_size = both.ratio, both.ours.size
    return result


def _divided(ours: Rate, theirs: Rate, basis: Basis, size: int | None, compares: str) -> Speedup:
    origin = max(ours.origin, theirs.origin, key=ORIGINS.index)
    return Speedup(
        ours.rate / theirs.rate, ours.rate, theirs.rate, basis, size, compares, origin, size and theirs.size
    )


def _with_cpu(card: Profile, baseline: Profile, task: Task, size: int) -> Speedup | None:
    """Between a card and a CPU, the very figures that answer whether the card is worth it."""
    gpu, cpu = (card, baseline) if baseline.card.kind == "cpu" else (baseline, card)
    found = against_cpu(gpu, cpu, task, size) if cpu.card.kind == "cpu" else None
    if found is None:
        return None
    rates = {gpu: gpu.by_size(task)[found.size], cpu: cpu.by_size(task)[found.cpu_size]}
    ours, theirs = rates[card], rates[baseline]
    result = _divided(ours, theirs, "timed", ours.size, _compares(ours, theirs))
    if whole := found.speedup_with_transfers:
        result.with_transfers = whole if card is gpu else 1 / whole
    return result


def at_size(ours: dict[int, Rate], theirs: dict[int, Rate], size: int | None) -> RatePair | None:
    """Two cards' rates at the size nearest to `size` that they share."""
    shared = [each for each in ours if each in theirs and ours[each].unit == theirs[each].unit]
    if not shared:
        return None
    chosen = nearest(shared, size or max(shared))
    return RatePair(ours[chosen], theirs[chosen])


def _from_one_suite(card: Profile, baseline: Profile, task: Task) -> RatePair | None:
    """Figures published without a size compare only with others from the same benchmark suite."""
    ours, theirs = fastest(card.trusted(task)), fastest(baseline.trusted(task))
    if not (ours and theirs) or ours.size or theirs.size:
        return None
    same_suite = ours.implementation.partition(",")[0] == theirs.implementation.partition(",")[0]
    return RatePair(ours, theirs) if same_suite else None


def _of_ceilings(card: Profile, baseline: Profile, task: Task, size: int | None) -> Speedup | None:
    ours, theirs = card.specified(task, size), baseline.specified(task, size)
    return _divided(ours, theirs, "spec", None, "ceiling over ceiling") if ours and theirs else None


def _is_our_opencl(rate: Rate) -> bool:
    return rate.backend in PORTABLE and rate.implementation == OWN_KERNEL


def _on_our_opencl(profile: Profile, task: Task) -> dict[int, Rate]:
    return fastest_by_size(filter(_is_our_opencl, profile.trusted(task)))


def _compares(ours: Rate, theirs: Rate) -> str:
    if ours.software == theirs.software:
        return f"{ours.software} on both"
    return f"{ours.software} over {theirs.software}"
