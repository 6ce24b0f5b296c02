"""One card: its figures, its devices, and the cards around it."""

import math
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from gpuagent.definitions import HEADLINE_PRECISIONS, PRECISIONS, WORKLOADS, Precision
from gpuboard.errors import require_known
from gpuboard.lab import CardRecord, DeviceRecord, Lab, Series
from gpuboard.tasks import DEFAULT_TASK, Task
from gpuboard.views.curves import Curve, curves
from gpuboard.views.missing_results import Remedy, fault, remedy
from gpuboard.views.profiles import CardFacts, Profile, all_profiles, profile_of, tasks_of
from gpuboard.views.query import ViewQuery, check_names
from gpuboard.views.ranking_order import in_rank_order
from gpuboard.views.ranking_rows import RankedCard, RankingQuery
from gpuboard.views.roofline import Roofline, roofline
from gpuboard.views.search import describe
from gpuboard.views.shown_rate import ORIGINS, Rate, ShownOrigin, fastest
from gpuboard.views.versions import change, chosen_version, side_by_side, versions_of

_NEIGHBOURS = 6
_REAL = ("timed", "published")


class CardQuery(ViewQuery):
    workload: str = DEFAULT_TASK.workload
    precision: Precision = DEFAULT_TASK.precision


@dataclass(frozen=True)
class TaskFigure:
    """The card's best figure from one origin, or why it has none.

    `sustained` is its best under long load, and `change` its ratio to a workload's version before.
    """

    workload: str
    precision: Precision
    figure: Rate | None = None
    ceiling: Rate | None = None
    share_of_ceiling: float | None = None
    sustained: Rate | None = None
    gap: str | None = None
    is_fault: bool = False
    change: float | None = None


@dataclass(slots=True)
class DevicePoint:
    """A device on the view's `case`. `gap` says why a latest result of that workload does not count."""

    device: int
    origin: ShownOrigin
    machine_id: str | None
    machine: str
    slot: str | None
    driver: str | None
    memory_bytes: float | None
    last_run: UUID
    last_run_at: datetime
    unreachable: str | None
    rate: float | None
    gap: str | None
    in_place: bool


@dataclass(frozen=True)
class CardView:
    description: str
    card: CardFacts
    workload: str
    precision: Precision
    figures: list[TaskFigure]
    case: Rate | None
    devices: list[DevicePoint]
    curves: list[Curve]
    nearby: list[RankedCard]
    variants: list[CardFacts]
    remedy: Remedy | None
    roofline: Roofline | None


def view_card(lab: Lab, slug: str, query: CardQuery) -> CardView:
    profile = profile_of(lab, slug)
    versions = versions_of(lab, query.workload, (task.workload for task in profile.rates))
    task = Task(chosen_version(query.workload, versions), query.precision)
    slug = profile.card.slug
    profiles = all_profiles(lab)
    check_names(lab, task.precision, None)
    require_known("workload", [task.workload], [*WORKLOADS, *(each.workload for each in tasks_of(profiles))])
    ranked = in_rank_order(lab, profiles, RankingQuery(workload=task.workload, precision=task.precision), {})
    tasks = side_by_side(lab, _tasks(profile))
    figures = [one for each in tasks for one in _standings(profile, each, change(profile, each, tasks))]
    case = _representative(profile.trusted(task))
    series = _series_of(case, task, lab.cards[slug]) if case else None
    points = [_point(lab, device, task, series) for device in profile.devices]
    variants = [other for other in profiles if other.card.model == profile.card.model]
    return CardView(
        description=describe(profile),
        card=profile.facts(lab),
        workload=task.workload,
        precision=task.precision,
        figures=figures,
        case=case,
        devices=sorted(points, key=_slowest_first),
        curves=curves(profile, task),
        nearby=_nearby(slug, ranked.rows),
        variants=[variant.facts(lab) for variant in variants if variant.card.slug != slug],
        remedy=remedy(profile),
        roofline=roofline(profile),
    )


def _tasks(profile: Profile) -> list[Task]:
    """Those with a figure, and those that the card has the hardware for."""
    has = profile.card.specs.has_hardware
    products = [Task(DEFAULT_TASK.workload, name) for name in PRECISIONS if name not in HEADLINE_PRECISIONS]
    tasks = [
        task for task in tasks_of([profile]) if task in profile.rates or has(task.precision) is not False
    ]
    return [*tasks, *(task for task in products if has(task.precision))]


def _slowest_first(point: DevicePoint) -> tuple[bool, bool, float, str]:
    """One of the lab's devices without a rate needs a look. An imported or reference one does not."""
    return not point.in_place, not point.rate and point.origin != "measured", point.rate or 0, point.machine


def _standings(profile: Profile, task: Task, edited: float | None) -> list[TaskFigure]:
    if why := fault(profile, task):
        return [TaskFigure(task.workload, task.precision, gap=why, is_fault=True)]
    standings: list[TaskFigure] = []
    for origin in ORIGINS:
        rates = profile.of(task, origin)
        if figure := fastest(rates):
            ceiling = profile.ceiling(task, figure)
            standings.append(
                TaskFigure(
                    workload=task.workload,
                    precision=task.precision,
                    figure=figure,
                    ceiling=ceiling,
                    share_of_ceiling=figure.rate / ceiling.rate if ceiling else None,
                    sustained=fastest(rate for rate in rates if rate.sustained_rate),
                    change=None if standings else edited,
                )
            )
    if standings:
        return standings
    return [
        TaskFigure(task.workload, task.precision, ceiling=profile.specified(task), gap=profile.why_not(task))
    ]


def _representative(rates: list[Rate]) -> Rate | None:
    """The fastest of the cases that the most devices have run."""
    return max((r for r in rates if r.devices), key=lambda rate: (rate.devices, rate.rate), default=None)


def _series_of(case: Rate, task: Task, record: CardRecord) -> Series:
    return next(
        series
        for series, figure in record.figures.items()
        if Task.of(series) == task and Rate.timed(series, figure) == case
    )


def _point(lab: Lab, device: DeviceRecord, task: Task, series: Series | None) -> DevicePoint:
    if series and series not in device.figures:
        series = Series.of(series, device.origin)
    rate = device.figures.rate_of(series) if series else None
    gaps = [
        gap
        for tried, gap in device.gaps.items()
        if tried.precision == task.precision and Task.of(tried) == task
    ]
    # A skipped size is routine, and worth a word only where it leaves the device without a figure.
    faults = [gap for gap in gaps if gap.verdict != "skipped"]
    notable = faults if rate else faults or gaps
    machine = None if device.origin == "reference" else lab.machines[device.machine_id]
    return DevicePoint(
        device=device.key,
        origin=series.origin if series and rate else device.origin,
        machine_id=machine.id if machine else None,
        machine=machine.name if machine else "Reference run",
        slot=device.placements[-1].slot if machine else None,
        driver=device.facts.driver,
        memory_bytes=device.facts.memory_bytes,
        last_run=device.last_run_id,
        last_run_at=device.last_run_at,
        unreachable=device.facts.unreachable,
        rate=rate,
        gap=notable[0].text if notable else None,
        in_place=device.origin != "measured" or lab.is_in_place(device),
    )


def _nearby(slug: str, rows: list[RankedCard]) -> list[RankedCard]:
    """The card and its closest neighbours: real figures beside real ones, and ceilings beside ceilings."""
    own = next((row for row in rows if row.card == slug), None)
    if own is None:
        return []
    groups = _REAL if own.group in _REAL else (own.group,)
    alike = [row for row in rows if row.group in groups and own.kind in (row.kind, "cpu")]
    alike.sort(key=lambda row: (row is not own, abs(math.log(row.value / own.value))))
    return sorted(alike[: _NEIGHBOURS + 1], key=lambda row: -row.value)
