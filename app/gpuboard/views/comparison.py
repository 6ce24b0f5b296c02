"""Two to eight cards side by side."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from pydantic import Field

from gpuagent.definitions import PRECISIONS, TENSOR_PRECISIONS, WORKLOADS, Precision
from gpuagent.report import MAX_SIZE
from gpuboard import text
from gpuboard.errors import Problem, unknown
from gpuboard.lab import Lab
from gpuboard.tasks import DEFAULT_TASK, HEADLINE_TASKS, TRAINING_TASK, Task
from gpuboard.views.curves import Curve, curves
from gpuboard.views.missing_results import Remedy, fault, remedy
from gpuboard.views.precision_ratio import PrecisionRatios, precision_ratios
from gpuboard.views.profiles import CardFacts, Profile, profile_of, tasks_of
from gpuboard.views.query import ViewQuery
from gpuboard.views.shown_rate import CHECKED, ORIGINS, Rate, fastest
from gpuboard.views.speedups import Speedup, speedup
from gpuboard.views.versions import change, family, side_by_side
from gpuboard.views.vs_cpu import AgainstCpu, against_cpu, chosen_cpu, nearest

MIN_CARDS, MAX_CARDS = 2, 8
# One card's runs differ by about this much.
_NOISE = 0.02
_TENSOR, _BUILT_IN, _OWN = "Tensor cores", "Peak arithmetic and memory", "Other workloads"


class ComparisonQuery(ViewQuery):
    card: list[str] = Field([], max_length=100, description=f"{MIN_CARDS} to {MAX_CARDS} slugs")
    baseline: str | None = Field(None, description="The card that speed-ups are over. Default: the first")
    cpu: str | None = Field(None, description="The CPU to compare with. Default: one that hosts these cards")
    workload: str = Field(DEFAULT_TASK.workload, description="The one that `size` is for, shown in detail")
    size: int | None = Field(None, ge=1, le=MAX_SIZE, description="Your N. The nearest sizes stand in for it")


@dataclass(slots=True)
class ComparedCard:
    """`figure` is null where nothing was timed or published, and `gap` then says why.

    `change` is the ratio to the version before, of a user's own workload.
    """

    card: str
    figure: Rate | None
    ceiling: Rate | None
    speedup: Speedup | None
    gap: str | None
    is_fault: bool = False
    change: float | None = None

    @property
    def shown(self) -> Rate | None:
        """A figure under another definition must not pass for the card's result."""
        return self.figure if self.figure and not self.figure.other_definition else self.ceiling


class Lead(NamedTuple):
    task: Task
    entry: ComparedCard
    speedup: Speedup

    @property
    def distrust(self) -> int:
        """The lab's runs and the reference runs are as good as each other."""
        return max(ORIGINS.index(self.speedup.origin), ORIGINS.index("reference"))


@dataclass(frozen=True)
class ComparedTask:
    """One workload and precision, at the largest size that the most cards share.

    `against_cpu` is at or near `cpu_size`, and `cpu_rates` are the CPU's best at each size.
    """

    workload: str
    precision: Precision
    unit: str | None
    size: int | None
    entries: list[ComparedCard]
    curves: list[Curve]
    against_cpu: list[AgainstCpu]
    cpu_size: int | None
    cpu_rates: list[Rate]

    @property
    def best(self) -> Lead | None:
        """The card with the highest speed-up among those that rest on the most trusted figures."""
        leads = [Lead(self.task, entry, entry.speedup) for entry in self.entries if entry.speedup]
        return min(leads, key=lambda lead: (lead.distrust, -lead.speedup.ratio), default=None)

    def entry_of(self, slug: str) -> ComparedCard:
        return next(entry for entry in self.entries if entry.card == slug)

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

    @property
    def names(self) -> dict[str, str]:
        return {card.slug: card.name for card in self.cards}

    @property
    def groups(self) -> dict[str, list[ComparedTask]]:
        """The cases worth a row, under their headings. Tensor cores that one card alone has get one row."""
        tensor = [case for case in self.cases if case.precision in TENSOR_PRECISIONS]
        with_tensor = {entry.card for case in tensor for entry in case.entries if entry.shown}
        is_lopsided = len(with_tensor) == 1 < len(self.cards)
        groups: dict[str, list[ComparedTask]] = {"": [], _TENSOR: [], _BUILT_IN: [], _OWN: []}
        for case in self.cases:
            heading = _heading(case.task)
            is_spare = is_lopsided and heading == _TENSOR and case.task != TRAINING_TASK
            if (case.unit and not is_spare) or any(entry.is_fault for entry in case.entries):
                groups[heading].append(case)
        return {heading: cases for heading, cases in groups.items() if cases}


def _heading(task: Task) -> str:
    if task in HEADLINE_TASKS:
        return ""
    if task.workload not in WORKLOADS:
        return _OWN
    return _TENSOR if task.precision in TENSOR_PRECISIONS else _BUILT_IN


def compare(lab: Lab, query: ComparisonQuery, fewest: int = MIN_CARDS) -> CardComparison:
    profiles = {lab.current_slug(slug): profile_of(lab, slug) for slug in query.card}
    if not fewest <= len(profiles) <= MAX_CARDS:
        message = f"Choose {MIN_CARDS} to {MAX_CARDS} different cards, not {len(profiles)}."
        raise Problem(422, message, field="card")
    baseline_slug = lab.current_slug(query.baseline or query.card[0])
    if baseline_slug not in profiles:
        raise unknown("baseline", baseline_slug, profiles, 422)
    cards = list(profiles.values())
    baseline = profiles[baseline_slug]
    cpu = chosen_cpu(lab, cards, query.cpu)
    tasks = _tasks(lab, cards)
    cases = [
        _case(task, cards, baseline, cpu, query.size if _is_chosen(task, query) else None) for task in tasks
    ]
    for case in cases:
        for profile, entry in zip(cards, case.entries, strict=True):
            entry.change = change(profile, case.task, tasks)
    if not any(_is_chosen(case.task, query) for case in cases):
        raise unknown("workload", query.workload, {family(case.workload) for case in cases})
    return CardComparison(
        summary=_summary(cases, query, profiles, baseline),
        baseline=baseline.card.slug,
        cards=[profile.facts(lab) for profile in cards],
        cpu=cpu.facts(lab) if cpu else None,
        cases=cases,
        fp64_penalty=[precision_ratios(profile) for profile in cards],
        remedies=[found for profile in cards if (found := remedy(profile))],
    )


def _is_chosen(task: Task, query: ComparisonQuery) -> bool:
    return family(task.workload) == family(query.workload)


def _tasks(lab: Lab, cards: list[Profile]) -> list[Task]:
    """With GEMM in each precision that a card has a ceiling for, and a workload's versions oldest first."""
    products = [Task(DEFAULT_TASK.workload, precision) for precision in PRECISIONS]
    with_ceiling = (task for task in products if any(card.specified(task) for card in cards))
    return side_by_side(lab, [*tasks_of(cards), *with_ceiling])


def _summary(
    cases: list[ComparedTask], query: ComparisonQuery, cards: dict[str, Profile], baseline: Profile
) -> str:
    """One cell of the table: from the most trusted figures, and if it can of the chosen workload."""
    leads = [lead for case in cases if (lead := case.best)]
    if not leads:
        return "These cards share no figure and no ceiling."
    lead = min(
        leads, key=lambda one: (one.distrust, not _is_chosen(one.task, query), one.task not in HEADLINE_TASKS)
    )
    card, found = cards[lead.entry.card].card, lead.speedup
    scope = "The" if found.origin in CHECKED else f"{text.SCOPES[found.origin]}, the"
    claim = f"at {text.times(found.ratio)} the rate of the {baseline.card.name}"
    if abs(found.ratio - 1) < _NOISE:
        claim += ", which counts as level"
    if card.kind != baseline.card.kind:
        claim += " without transfers"
    if found.with_transfers:
        claim += f", and {text.times(found.with_transfers)} with them"
    return f"{scope} {card.name} runs {lead.task.title} {claim}."


def _case(
    task: Task, cards: list[Profile], baseline: Profile, cpu: Profile | None, wanted: int | None
) -> ComparedTask:
    on_cpu = cpu.by_size(task) if cpu else {}
    on_gpus = [size for profile in cards if profile.card.kind == "gpu" for size in profile.by_size(task)]
    cpu_size = wanted or (min(max(on_cpu), max(on_gpus)) if on_cpu and on_gpus else None)
    size = wanted or (cpu in cards and cpu_size) or _shared_size(task, cards)
    entries = [_entry(profile, baseline, task, size) for profile in cards]
    sound = [profile for profile, entry in zip(cards, entries, strict=True) if not entry.is_fault]
    races = [against_cpu(profile, cpu, task, cpu_size) for profile in sound] if cpu and cpu_size else []
    return ComparedTask(
        workload=task.workload,
        precision=task.precision,
        unit=next((rate.unit for entry in entries if (rate := entry.figure or entry.ceiling)), None),
        size=size,
        entries=entries,
        curves=[curve for profile in sound for curve in curves(profile, task)],
        against_cpu=[race for race in races if race],
        cpu_size=cpu_size,
        cpu_rates=[on_cpu[each] for each in sorted(on_cpu)],
    )


def _shared_size(task: Task, cards: list[Profile]) -> int | None:
    holders = Counter(size for profile in cards for size in profile.by_size(task))
    return max(holders, key=lambda size: (holders[size], size), default=None)


def _entry(profile: Profile, baseline: Profile, task: Task, size: int | None) -> ComparedCard:
    if why := fault(profile, task):
        return ComparedCard(profile.card.slug, None, None, None, why, is_fault=True)
    by_size = profile.by_size(task)
    figure = by_size[nearest(by_size, size)] if by_size and size else fastest(profile.trusted(task))
    has_ratio = profile is not baseline and not fault(baseline, task)
    ceiling = profile.ceiling(task, figure) if figure else None
    return ComparedCard(
        card=profile.card.slug,
        figure=figure,
        ceiling=ceiling or profile.specified(task, size),
        speedup=speedup(profile, baseline, task, size) if has_ratio else None,
        gap=None if figure else profile.why_not(task),
    )
