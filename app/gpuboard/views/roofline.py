"""The roofs that a card's arithmetic and memory set, and where its workloads stand under them."""

from dataclasses import dataclass

from gpuagent.definitions import HEADLINE_PRECISIONS, PRECISIONS, SINGLE, WORKLOADS, Precision, matrix_bytes
from gpuboard import catalog
from gpuboard.tasks import Task
from gpuboard.views.missing_results import standing
from gpuboard.views.profiles import Profile
from gpuboard.views.shown_rate import ORIGINS, Rate

# A product reads two matrices and writes a third.
_GEMM_PASSES = 3


@dataclass(frozen=True)
class Roof:
    precision: Precision
    tensor: bool
    figure: Rate


@dataclass(frozen=True)
class RooflinePoint:
    """`intensity` is operations for each byte that the workload must at least move."""

    workload: str
    precision: Precision
    intensity: float
    figure: Rate


@dataclass(frozen=True)
class Roofline:
    bandwidth: Rate
    roofs: list[Roof]
    points: list[RooflinePoint]


def roofline(profile: Profile) -> Roofline | None:
    bandwidth = standing(profile, Task("copy", SINGLE), ORIGINS)
    points = [point for task in profile.rates if (point := _point(profile, task))]
    roofs = []
    for precision in PRECISIONS:
        if precision in HEADLINE_PRECISIONS and (peak := standing(profile, Task("fma", precision), ORIGINS)):
            roofs.append(Roof(precision, False, peak))
        tensor = catalog.peak(profile.card, precision, matrix=True) or 0
        is_higher = tensor > (catalog.peak(profile.card, precision) or 0)
        if is_higher and (ceiling := profile.specified(Task("gemm", precision))):
            roofs.append(Roof(precision, True, ceiling))
    return Roofline(bandwidth, roofs, points) if bandwidth and roofs else None


def _point(profile: Profile, task: Task) -> RooflinePoint | None:
    workload, by_size = WORKLOADS.get(task.workload), profile.by_size(task)
    if not (workload and workload.arithmetic and by_size and task.precision in PRECISIONS):
        return None
    passes = _GEMM_PASSES if workload.arithmetic == "matrix" else workload.memory_passes
    # A smaller size may run from the cache, above the roof that memory sets.
    size = max(by_size)
    if not passes:
        return None
    intensity = workload.work(size, task.precision) / (passes * matrix_bytes(size, task.precision))
    return RooflinePoint(task.workload, task.precision, intensity, by_size[size])
