"""Two to eight cards side by side."""

from collections import Counter
from dataclasses import dataclass

from pydantic import Field

from gpuagent.definitions import Precision
from gpuboard.errors import Problem, unknown
from gpuboard.lab import Lab
from gpuboard.tasks import Task
from gpuboard.views.comparison_summary import summarise
from gpuboard.views.curves import Curve, curves
from gpuboard.views.missing_results import Remedy, remedy
from gpuboard.views.precision_ratio import PrecisionRatios, precision_ratios
from gpuboard.views.profiles import CardFacts, Profile, profile_of, tasks_of
from gpuboard.views.query import ViewQuery
from gpuboard.views.shown_rate import Rate, fastest
from gpuboard.views.speedups import Speedup, speedup
from gpuboard.views.vs_cpu import AgainstCpu, against_cpu, cpu_rates

MIN_CARDS, MAX_CARDS = 2, 8


class ComparisonQuery(ViewQuery):
    card: list[str] = Field([], max_length=100, description=f"{MIN_CARDS} to {MAX_CARDS} slugs")
    baseline: str | None = Field(None, description="The card that speed-ups are over. Default: the first")
    cpu: str | None = Field(None, description="The CPU to compare with. Default: one that hosts these cards")


@dataclass(slots=True)
class ComparedCard:
    """`figure` is null where nothing was timed or published, and `gap` then says why."""

    card: str
    figure: Rate | None
    ceiling: Rate | None
    speedup: Speedup | None
    gap: str | None


@dataclass(frozen=True)
class ComparedTask:
    """One workload and precision, at the largest size that the most cards share."""

    workload: str
    precision: Precision
    unit: str | None
    size: int | None
    entries: list[ComparedCard]
    curves: list[Curve]
    against_cpu: list[AgainstCpu]

    @property
    def task(self) -> Task:
        return Task(self.workload, self.precision)

    def first_curves(self) -> dict[str, Curve]:
        """Each card's curve that its others are set against."""
        firsts: dict[str, Curve] = {}
        for curve in self.curves:
            firsts.setdefault(curve.card, curve)
        return firsts


@dataclass(frozen=True)
class CardComparison:
    summary: str
    baseline: str
    cards: list[CardFacts]
    cpu: CardFacts | None
    cases: list[ComparedTask]
    fp64_penalty: list[PrecisionRatios]
    remedies: list[Remedy]


def compare(lab: Lab, query: ComparisonQuery) -> CardComparison:
    profiles = {lab.current_slug(slug): profile_of(lab, slug) for slug in query.card}
    if not MIN_CARDS <= len(profiles) <= MAX_CARDS:
        message = f"Choose {MIN_CARDS} to {MAX_CARDS} different cards, not {len(profiles)}."
        raise Problem(422, message, field="card")
    baseline_slug = lab.current_slug(query.baseline or query.card[0])
    if baseline_slug not in profiles:
        raise unknown("baseline", baseline_slug, profiles, 422)
    cards = list(profiles.values())
    baseline = profiles[baseline_slug]
    cpu = _cpu(lab, cards, query.cpu)
    cases = [_case(task, cards, baseline, cpu) for task in tasks_of(cards)]
    return CardComparison(
        summary=summarise(cards, baseline, {case.task: case.size for case in cases}),
        baseline=baseline.card.slug,
        cards=[profile.facts(lab) for profile in cards],
        cpu=cpu.facts(lab) if cpu else None,
        cases=cases,
        fp64_penalty=[precision_ratios(profile) for profile in cards],
        remedies=[found for profile in cards if (found := remedy(profile))],
    )


def cpu_cards(lab: Lab) -> dict[str, str]:
    return {slug: record.card.name for slug, record in lab.cards.items() if record.card.kind == "cpu"}


def _cpu(lab: Lab, cards: list[Profile], chosen: str | None) -> Profile | None:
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


def _case(task: Task, cards: list[Profile], baseline: Profile, cpu: Profile | None) -> ComparedTask:
    size = _shared_size(task, cards)
    entries = [_entry(profile, baseline, task, size) for profile in cards]
    on_cpu = cpu_rates(cpu, task) if cpu else {}
    return ComparedTask(
        workload=task.workload,
        precision=task.precision,
        unit=next((rate.unit for entry in entries if (rate := entry.figure or entry.ceiling)), None),
        size=size,
        entries=entries,
        curves=[curve for profile in cards for curve in curves(profile, task)],
        against_cpu=[found for profile in cards if (found := against_cpu(profile, task, on_cpu))],
    )


def _shared_size(task: Task, cards: list[Profile]) -> int | None:
    holders = Counter(size for profile in cards for size in profile.by_size(task))
    return max(holders, key=lambda size: (holders[size], size), default=None)


def _entry(profile: Profile, baseline: Profile, task: Task, size: int | None) -> ComparedCard:
    figure = profile.by_size(task).get(size or 0) or fastest(profile.trusted(task))
    ceiling = profile.ceiling(task, figure) if figure else None
    return ComparedCard(
        card=profile.card.slug,
        figure=figure,
        ceiling=ceiling or profile.specified(task, size),
        speedup=None if profile is baseline else speedup(profile, baseline, task, size),
        gap=None if figure else profile.why_not(task),
    )
