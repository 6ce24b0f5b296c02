"""A card against a CPU, and whether it still wins once transfers count."""

from dataclasses import dataclass

from gpuboard.tasks import Task
from gpuboard.views.backends import ON_HOST
from gpuboard.views.profiles import Profile
from gpuboard.views.shown_rate import TIMED, Rate, ShownOrigin, at_largest_shared_size, fastest_by_size


@dataclass(slots=True)
class AgainstCpu:
    """Speed-ups at the largest shared size. From `wins_from` on, the card wins at every shared size."""

    card: str
    origin: ShownOrigin
    size: int
    over: str
    speedup: float
    wins_from: int | None
    speedup_with_transfers: float | None
    wins_from_with_transfers: int | None
    smallest_size: int
    cpu_flags: list[str]


def cpu_rates(cpu: Profile, task: Task) -> dict[int, Rate]:
    """What NumPy and SciPy do on this CPU. OpenCL on a CPU is not what a user would otherwise run."""
    return fastest_by_size(rate for rate in cpu.trusted(task) if rate.backend in ON_HOST)


def against_cpu(profile: Profile, task: Task, cpu: dict[int, Rate]) -> AgainstCpu | None:
    ours = profile.by_size(task)
    pair = at_largest_shared_size(ours, cpu)
    if pair is None or profile.card.kind == "cpu" or pair.ours.origin not in TIMED:
        return None
    kernel = {size: rate.rate / cpu[size].rate for size, rate in ours.items() if size in cpu}
    whole: dict[int, float] = {}
    for rate in profile.trusted(task):
        if rate.end_to_end_rate and rate.size and rate.size in cpu:
            whole[rate.size] = max(whole.get(rate.size, 0), rate.end_to_end_rate / cpu[rate.size].rate)
    size = max(kernel)
    return AgainstCpu(
        card=profile.card.slug,
        origin=pair.ours.origin,
        size=size,
        over=pair.theirs.implementation,
        speedup=kernel[size],
        wins_from=_wins_from(kernel),
        speedup_with_transfers=whole.get(size),
        wins_from_with_transfers=_wins_from(whole),
        smallest_size=min(kernel),
        cpu_flags=sorted({flag for shared in kernel for flag in cpu[shared].flags}),
    )


def _wins_from(speedups: dict[int, float]) -> int | None:
    last_loss = max((size for size, speedup in speedups.items() if speedup <= 1), default=0)
    return min((size for size in speedups if size > last_loss), default=None)
