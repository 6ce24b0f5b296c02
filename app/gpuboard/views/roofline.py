"""The roofs that a card's arithmetic and memory set, and where its workloads stand under them."""

from dataclasses import dataclass

from gpuagent.definitions import HEADLINE_PRECISIONS, PRECISIONS, SINGLE, WORKLOADS, Precision, matrix_bytes
from gpuboard import catalog
from gpuboard.tasks import HEADLINE_TASKS, TRAINING_TASK, Task
from gpuboard.views.missing_results import fault, standing
from gpuboard.views.profiles import CEILING_SIZE, Profile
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
    # A smaller size may run from the cache, above the roof that memory sets.
    sized = {task: by_size for task in profile.rates if (by_size := profile.by_size(task))}
    points = _points({task: by_size[max(by_size)] for task, by_size in sized.items()})
    if not points:  # Its ceilings still show which roof each workload is under.
        sound = (task for task in (*HEADLINE_TASKS, TRAINING_TASK) if not fault(profile, task))
        points = _points({task: ceiling for task in sound if (ceiling := profile.specified(task))})
    roofs = []
    for precision in PRECISIONS:
        if precision in HEADLINE_PRECISIONS and (peak := standing(profile, Task("fma", precision), ORIGINS)):
            roofs.append(Roof(precision, False, peak))
        tensor = catalog.peak(profile.card, precision, matrix=True) or 0
        is_higher = tensor > (catalog.peak(profile.card, precision) or 0)
        if is_higher and (ceiling := profile.specified(Task("gemm", precision))):
            roofs.append(Roof(precision, True, ceiling))
    return Roofline(bandwidth, roofs, points) if bandwidth and roofs else None


def _points(figures: dict[Task, Rate]) -> list[RooflinePoint]:
    points = []
    for task, figure in figures.items():
        workload, size = WORKLOADS.get(task.workload), figure.size or CEILING_SIZE
        if not (workload and workload.arithmetic and task.precision in PRECISIONS):
            continue
        if passes := _GEMM_PASSES if workload.arithmetic == "matrix" else workload.memory_passes:
            intensity = workload.work(size, task.precision) / (passes * matrix_bytes(size, task.precision))
            points.append(RooflinePoint(task.workload, task.precision, intensity, figure))
    return points
