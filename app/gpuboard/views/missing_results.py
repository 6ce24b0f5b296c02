"""What is not measured on a card, and the command that measures it."""

from collections.abc import Collection
from dataclasses import dataclass

from gpuboard.catalog import Card
from gpuboard.tasks import HEADLINE_TASKS, Task
from gpuboard.views.profiles import Profile
from gpuboard.views.shown_rate import CHECKED, Rate, ShownOrigin

_FAULTS = ("wrong", "failed", "impossible", "contended")
_OLDEST_FOR_CUPY = (3, 0)
_ROUTES = (
    (_OLDEST_FOR_CUPY, "CuPy cannot run on this card, so it is measured through OpenCL."),
    ((5, 0), "Its last driver is R470: install the cuda11 extra, or use OpenCL."),
    ((7, 5), "Install the cuda12 extra, since CUDA 13 cannot compile for this card."),
)


@dataclass(frozen=True)
class Remedy:
    """Run `commands` on a machine that has the card."""

    card: str
    name: str
    commands: list[str]
    advice: str | None


def fault(profile: Profile, task: Task) -> str | None:
    """Why the lab's devices have no figure although they ran the task, such as "wrong: 3 elements differ"."""
    if not profile.measured_devices or profile.of(task, "measured"):
        return None
    why = profile.why_not(task)
    return why if why.partition(":")[0] in _FAULTS else None


def why_skipped(profile: Profile, task: Task) -> str | None:
    gap = profile.gaps.get(task) if profile.measured_devices and not profile.of(task, "measured") else None
    return gap.reason if gap and gap.verdict == "skipped" else None


def standing(
    profile: Profile,
    task: Task,
    origins: Collection[ShownOrigin],
    backend: str | None = None,
    size: int | None = None,
) -> Rate | None:
    """The card's best figure. Nothing from elsewhere stands in for a fault found in this lab."""
    if "measured" in origins and fault(profile, task):
        return None
    return profile.best(task, origins, backend, size)


def remedy(profile: Profile) -> Remedy | None:
    card = profile.card
    possible = [task for task in HEADLINE_TASKS if card.specs.per_clock(task.precision) != 0]
    missing = [task for task in possible if not profile.best(task, CHECKED)]
    if not missing:
        return None
    submit = "gpuagent submit"
    if card.specs.compute_capability and _capability(card) < _OLDEST_FOR_CUPY:
        submit += " --backend opencl"
    one_each = [f"{submit} --workload {task.workload} --precision {task.precision}" for task in missing]
    return Remedy(card.slug, card.name, [submit] if len(missing) > 2 else one_each, _advice(card))


def _capability(card: Card) -> tuple[int, ...]:
    return tuple(map(int, (card.specs.compute_capability or "0.0").split(".")))


def _advice(card: Card) -> str | None:
    if not card.specs.compute_capability:
        return None
    return next((advice for below, advice in _ROUTES if _capability(card) < below), None)
