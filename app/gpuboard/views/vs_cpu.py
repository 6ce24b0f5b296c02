"""A card against a CPU's best implementation, and whether it still wins once transfers count."""

import math
from collections.abc import Collection
from dataclasses import dataclass

from gpuboard.errors import unknown
from gpuboard.lab import Lab
from gpuboard.tasks import Task
from gpuboard.views.profiles import Profile, profile_of
from gpuboard.views.shown_rate import TIMED, ShownOrigin


@dataclass(slots=True)
class AgainstCpu:
    """Speed-ups, as ratios of rates: the card's at `size`, and the CPU's at `cpu_size`.

    From `wins_from` on, the card wins at every size that both have run. `rates` and `rates_with_transfers`
    are the card's at each of `sizes`.
    """

    card: str
    origin: ShownOrigin
    size: int
    cpu_size: int
    over: str
    speedup: float
    wins_from: int | None
    speedup_with_transfers: float | None
    wins_from_with_transfers: int | None
    smallest_size: int | None
    cpu_flags: list[str]
    sizes: list[int]
    rates: list[float]
    rates_with_transfers: list[float | None]


def cpu_cards(lab: Lab) -> dict[str, str]:
    return {slug: record.card.name for slug, record in lab.cards.items() if record.card.kind == "cpu"}


def chosen_cpu(lab: Lab, cards: list[Profile], chosen: str | None) -> Profile | None:
    """Unless the reader chose one: a CPU among the cards, or else the lab's that hosts the most of them."""
    cpus = cpu_cards(lab)
    if chosen and chosen not in cpus:
        raise unknown("cpu", chosen, cpus)
    hosts = {device.machine_id for profile in cards for device in profile.devices}
    compared = {profile.card.slug for profile in cards}

    def relevance(slug: str) -> tuple[bool, bool, int, int]:
        devices = lab.cards[slug].devices
        measured = any(device.origin == "measured" for device in devices)
        return slug in compared, measured, sum(device.machine_id in hosts for device in devices), len(devices)

    slug = chosen or max(sorted(cpus), key=relevance, default=None)
    return profile_of(lab, slug) if slug else None


def nearest(sizes: Collection[int], wanted: int) -> int:
    """Of two that are as near, the larger."""
    if wanted in sizes:
        return wanted
    return min(sizes, key=lambda size: (round(abs(math.log(size / wanted)), 9), -size))


def against_cpu(profile: Profile, cpu: Profile, task: Task, wanted: int) -> AgainstCpu | None:
    """At the wanted size, or else at the size nearest to it that each has run."""
    ours, theirs = profile.by_size(task), cpu.by_size(task)
    if not (ours and theirs) or profile.card.kind == "cpu":
        return None
    size, cpu_size = nearest(ours, wanted), nearest(theirs, wanted)
    if ours[size].origin not in TIMED or ours[size].unit != theirs[cpu_size].unit:
        return None
    whole: dict[int, float] = {}
    for rate in profile.trusted(task):
        if rate.end_to_end_rate and rate.size:
            whole[rate.size] = max(whole.get(rate.size, 0), rate.end_to_end_rate)
    sizes = sorted(ours)
    shared = [each for each in sizes if each in theirs]
    return AgainstCpu(
        card=profile.card.slug,
        origin=ours[size].origin,
        size=size,
        cpu_size=cpu_size,
        over=theirs[cpu_size].software,
        speedup=ours[size].rate / theirs[cpu_size].rate,
        wins_from=_wins_from({n: ours[n].rate / theirs[n].rate for n in shared}),
        speedup_with_transfers=whole[size] / theirs[cpu_size].rate if size in whole else None,
        wins_from_with_transfers=_wins_from({n: whole[n] / theirs[n].rate for n in shared if n in whole}),
        smallest_size=min(shared, default=None),
        cpu_flags=sorted({flag for each in (*shared, cpu_size) for flag in theirs[each].flags}),
        sizes=sizes,
        rates=[ours[each].rate for each in sizes],
        rates_with_transfers=[whole.get(each) for each in sizes],
    )


def _wins_from(speedups: dict[int, float]) -> int | None:
    last_loss = max((size for size, speedup in speedups.items() if speedup <= 1), default=0)
    return min((size for size in speedups if size > last_loss), default=None)
