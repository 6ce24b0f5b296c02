"""The ranking's leading cards against every headline task, or against each version of a workload."""

from collections.abc import Sequence
from dataclasses import dataclass
from heapq import nsmallest
from itertools import chain
from typing import Literal

from gpuagent.definitions import HEADLINE_PRECISIONS, HEADLINE_WORKLOADS
from gpuboard.lab import Lab
from gpuboard.tasks import DEFAULT_TASK, HEADLINE_TASKS, TRAINING_TASK, Task
from gpuboard.views.missing_results import fault, standing, why_skipped
from gpuboard.views.profiles import CardPrice, Profile, profile_of
from gpuboard.views.ranking_order import Order
from gpuboard.views.ranking_rows import RankedCard, RankingQuery
from gpuboard.views.search import describe
from gpuboard.views.shown_rate import Rate
from gpuboard.views.versions import change

Shelf = Literal["chosen", "offers", "lab", "elsewhere", "spec", "unpriced"]
_MOST_ROWS: dict[Shelf, int] = {
    "chosen": 500,
    "offers": 500,
    "lab": 40,
    "elsewhere": 8,
    "spec": 5,
    "unpriced": 4,
}
_MOST_ROWS_SOUGHT = 25
_MACHINES_NAMED = 3
_MOST_VERSIONS = 6


@dataclass(slots=True)
class Score:
    """`share` is of the best in its column and section. `change` is the ratio to the version before."""

    figure: Rate | None
    fault: str | None = None
    share: float | None = None
    change: float | None = None
    skipped: str | None = None  # The agent's reason.


@dataclass(slots=True)
class ScoreRow:
    """`value` is what the ranking orders it by, and `machines` names the first of `machine_count`."""

    card: str
    name: str
    description: str
    machines: list[str]
    machine_count: int
    devices: int
    gpus_per_board: int
    price: CardPrice | None
    value: float | None
    scores: list[Score]


@dataclass(frozen=True)
class ScoreSection:
    """`more` counts the cards that a search would still find."""

    shelf: Shelf
    rows: list[ScoreRow]
    more: int


@dataclass(frozen=True)
class ScoreColumn:
    workload: str
    precision: str
    unit: str | None


@dataclass(frozen=True)
class Scorecard:
    """`sorted_by` is the place of the ranking's own task among the columns."""

    columns: list[ScoreColumn]
    sorted_by: int
    sections: list[ScoreSection]

    @property
    def origins(self) -> set[str]:
        rows = (row for section in self.sections for row in section.rows)
        return {score.figure.origin for row in rows for score in row.scores if score.figure}


@dataclass(slots=True)
class Entrant:
    profile: Profile
    price: CardPrice | None
    value: float | None = None


def table_order(row: RankedCard) -> tuple[bool, bool, float]:
    """Real figures by value, whoever measured them, and only then other definitions and ceilings."""
    return row.group == "spec", row.group == "other_definition", -row.value


def shelved(
    lab: Lab, rows: list[RankedCard], found: Order, asking: dict[str, float]
) -> dict[Shelf, list[Entrant]]:
    """A card with an asking price stays in view through any search, so that offers can be collected."""
    values = {row.card: row.value for row in rows}
    places: dict[str, Shelf] = dict.fromkeys(sorted(asking, key=lambda slug: -values.get(slug, 0)), "offers")
    for row in sorted(found.rows, key=table_order):
        is_own = profile_of(lab, row.card).measured_devices
        places.setdefault(row.card, "lab" if is_own else "spec" if row.group == "spec" else "elsewhere")
    for card in found.unranked:
        places.setdefault(card.card, "lab")
    for card in found.unpriced:
        places.setdefault(card.card, "unpriced")
    shelves: dict[Shelf, list[Entrant]] = {}
    for slug, shelf in places.items():
        profile = profile_of(lab, slug)
        entrant = Entrant(profile, profile.price(lab, asking.get(slug)), values.get(slug))
        shelves.setdefault(shelf, []).append(entrant)
    return shelves


def on_one_shelf(lab: Lab, rows: list[RankedCard], slugs: Sequence[str]) -> dict[Shelf, list[Entrant]]:
    """Every one of these cards, ranked or not."""
    in_order = dict.fromkeys([*(row.card for row in sorted(rows, key=table_order)), *slugs])
    profiles = (profile_of(lab, slug) for slug in in_order)
    return {"chosen": [Entrant(profile, profile.price(lab)) for profile in profiles]}


def scorecard(
    lab: Lab, query: RankingQuery, shelves: dict[Shelf, list[Entrant]], versions: list[str]
) -> Scorecard:
    least = _MOST_ROWS_SOUGHT if query.is_search else 0
    shown = {
        shelf: shelves[shelf][: max(most, least)] for shelf, most in _MOST_ROWS.items() if shelf in shelves
    }
    tasks = _tasks(query, [entrant.profile for entrants in shown.values() for entrant in entrants], versions)
    sections = []
    for shelf, entrants in shown.items():
        rows = [_row(lab, entrant, tasks, query) for entrant in entrants]
        by_column = [list(column) for column in zip(*(row.scores for row in rows), strict=True)]
        # The versions of a workload share one scale, so that an edit shows in the bars.
        for scores in [list(chain(*by_column))] if "@" in query.workload else by_column:
            _share_out(scores)
        sections.append(ScoreSection(shelf, rows, len(shelves[shelf]) - len(rows)))
    columns = []
    for place, task in enumerate(tasks):
        figures = (row.scores[place].figure for section in sections for row in section.rows)
        columns.append(ScoreColumn(*task, next((figure.unit for figure in figures if figure), None)))
    return Scorecard(columns, tasks.index(query.task), sections)


def _tasks(query: RankingQuery, profiles: list[Profile], versions: list[str]) -> list[Task]:
    if "@" in query.workload:
        shown = [*versions[-_MOST_VERSIONS:], query.workload]
        return [Task(name, query.precision) for name in versions if "@" in name and name in shown]
    tasks = list(HEADLINE_TASKS)
    if any(standing(profile, TRAINING_TASK, query.origins) for profile in profiles):
        tasks.insert(2, TRAINING_TASK)
    if query.workload not in HEADLINE_WORKLOADS:  # It takes the place of all but GEMM.
        own = (Task(query.workload, precision) for precision in HEADLINE_PRECISIONS)
        tasks = [task for task in own if any(task in profile.rates for profile in profiles)] + [
            task for task in tasks if task.workload == DEFAULT_TASK.workload
        ]
    if query.task not in tasks:
        before = (place for place, task in enumerate(tasks, 1) if task.workload == query.workload)
        tasks.insert(max(before, default=0), query.task)
    return tasks


def _row(lab: Lab, entrant: Entrant, tasks: list[Task], query: RankingQuery) -> ScoreRow:
    profile, origins, scores = entrant.profile, query.origins, []
    for task in tasks:
        size = query.size if task.workload == query.workload else None
        figure = standing(profile, task, origins, query.backend, size)
        score = (
            Score(figure, change=change(profile, task, tasks))
            if figure
            else Score(None, fault(profile, task), skipped=why_skipped(profile, task))
        )
        scores.append(score)
    hosts = {device.machine_id for device in profile.measured_devices}
    return ScoreRow(
        card=profile.card.slug,
        name=profile.card.name,
        description=describe(profile),
        machines=nsmallest(_MACHINES_NAMED, (lab.machines[host].name for host in hosts)),
        machine_count=len(hosts),
        devices=len(profile.measured_devices),
        gpus_per_board=profile.card.specs.gpus_per_board,
        price=entrant.price,
        value=entrant.value,
        scores=scores,
    )


def _share_out(column: list[Score]) -> None:
    alike = [
        (score, score.figure.rate) for score in column if score.figure and not score.figure.other_definition
    ]
    best = max((rate for _, rate in alike), default=1)
    for score, rate in alike:
        score.share = rate / best
