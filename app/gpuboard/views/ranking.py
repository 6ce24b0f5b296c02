"""All cards in order, for one workload and precision."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from gpuagent.definitions import BACKENDS, HEADLINE_PRECISIONS, PRECISIONS, WORKLOADS, Precision
from gpuboard import text
from gpuboard.errors import Problem, unknown
from gpuboard.lab import Lab
from gpuboard.tasks import DEFAULT_TASK, Task
from gpuboard.views.backends import ON_HOST
from gpuboard.views.profiles import Profile, all_profiles, profile_of, tasks_of
from gpuboard.views.query import check_names
from gpuboard.views.ranking_order import Order, in_rank_order
from gpuboard.views.ranking_rows import LeftOut, Metric, RankedCard, RankingQuery, value_text
from gpuboard.views.scorecard import Scorecard, on_one_shelf, scorecard, shelved, table_order
from gpuboard.views.search import is_sought
from gpuboard.views.versions import chosen_version, family, versions_of


@dataclass(frozen=True)
class RankingChoices:
    workloads: list[str]
    precisions: list[Precision]
    backends: list[str]
    sizes: list[int]
    vendors: list[str]


@dataclass(frozen=True)
class Ranking:
    """`unranked` are the lab's cards that no timing ranks, and `unpriced` those that a price rules out."""

    summary: str
    workload: str
    precision: Precision
    by: Metric
    items: list[RankedCard]
    unranked: list[LeftOut]
    unpriced: list[LeftOut]
    choices: RankingChoices
    scorecard: Scorecard


def rank(lab: Lab, query: RankingQuery, chosen: Sequence[str] = ()) -> Ranking:
    """Of all cards, or for a report, of the `chosen` ones alone."""
    check_names(lab, query.precision, query.backend)
    profiles = [profile_of(lab, slug) for slug in chosen] or all_profiles(lab)
    tasks = tasks_of(profiles)
    versions = versions_of(lab, query.workload, (task.workload for task in tasks))
    query = query.model_copy(update={"workload": chosen_version(query.workload, versions)})
    choices = _choices(profiles, tasks, query)
    asking = asking_prices(lab, query.price)
    order = in_rank_order(lab, profiles, query, asking)
    sought = {profile.card.slug for profile in profiles if _passes_filters(profile, query)}
    found = Order(
        [row for row in order.rows if row.card in sought],
        [card for card in order.unranked if card.card in sought],
        [card for card in order.unpriced if card.card in sought],
    )
    _mark_frontiers(found.rows)
    shelves = on_one_shelf(lab, order.rows, chosen) if chosen else shelved(lab, order.rows, found, asking)
    return Ranking(
        summary=_summary(found.rows, found.unpriced, query),
        workload=query.workload,
        precision=query.precision,
        by=query.by,
        items=found.rows,
        unranked=found.unranked,
        unpriced=found.unpriced,
        choices=choices,
        scorecard=scorecard(lab, query, shelves, versions),
    )


def _summary(rows: list[RankedCard], unpriced: list[LeftOut], query: RankingQuery) -> str:
    if not rows and unpriced:
        cards = text.listed(f"the {card.name} ({card.reason})" for card in unpriced)
        return f"Type an asking price to rank {cards}."
    if not rows:
        return f"No card has a figure for {query.task.title} with these settings."
    offers = [row for row in rows if row.is_offer and query.is_buying]
    own = [row for row in rows if row.figure.origin == "measured"]
    leader = offers[0] if offers else min(own or rows, key=table_order)
    scope = "Of the cards that you priced" if offers else text.SCOPES[leader.figure.origin]
    if not offers and (query.q or query.vendor or query.memory or query.budget):
        scope += ", of the cards found"
    value = value_text(leader.value, leader.figure.unit, query.by)
    if query.by == "dollar" and leader.gpus_per_board > 1:
        value += f", counting the board’s {leader.gpus_per_board} GPUs"
    if offers and leader.figure.origin != "measured":
        value += f", {text.SCOPES[leader.figure.origin].lower()}"
    return f"{scope}, the {leader.name} leads at {leader.figure.title(query.task)} with {value}."


def _mark_frontiers(rows: list[RankedCard]) -> None:
    """With asking prices, only those count. Without, ceilings have a frontier apart from real figures."""
    priced = [row for row in rows if row.price and row.group != "other_definition"]
    offers = [row for row in priced if row.is_offer]
    best = defaultdict[bool, float](float)
    for row in sorted(offers or priced, key=lambda row: (row.price and row.price.dollars, -row.board_rate)):
        apart = row.group == "spec" and not offers
        row.on_frontier = row.board_rate > best[apart]
        best[apart] = max(best[apart], row.board_rate)


def asking_prices(lab: Lab, typed: list[str]) -> dict[str, float]:
    prices = {}
    for entry in typed:
        slug, _, amount = entry.partition(":")
        try:
            dollars = float(amount)
        except ValueError:
            dollars = 0
        if not 0.01 <= dollars <= 1e9:
            message = f"{entry!r} is not an asking price. Write a card and dollars, as in geforce-gtx-580:25."
            raise Problem(422, message, field="price")
        prices[profile_of(lab, slug).card.slug] = dollars
    return prices


def _why_no_figure(profiles: list[Profile], workload: str) -> Problem | None:
    """For a workload that has run, but never with a result that counts."""
    for profile in profiles:
        for task, gap in profile.gaps.items():
            if workload in (task.workload, family(task.workload)):
                message = f"No result of {workload} counts yet. The {profile.card.name} gave “{gap.text}”."
                return Problem(404, message, field="workload")
    return None


def _choices(profiles: list[Profile], tasks: list[Task], query: RankingQuery) -> RankingChoices:
    workloads = list(dict.fromkeys(task.workload for task in tasks))
    if query.workload not in workloads:
        if query.workload not in WORKLOADS:
            raise _why_no_figure(profiles, query.workload) or unknown("workload", query.workload, workloads)
        workloads.append(query.workload)
    rates = [rate for p in profiles for rates in p.rates.get(query.task, {}).values() for rate in rates]
    precisions = [task.precision for task in tasks if task.workload == query.workload]
    if query.workload == DEFAULT_TASK.workload:  # The catalogue has its ceiling in every precision.
        precisions = list(dict.fromkeys([*PRECISIONS, *precisions]))
    backends = {name for name in (query.backend, *(rate.backend for rate in rates)) if name}
    return RankingChoices(
        workloads=workloads,
        precisions=precisions or list(HEADLINE_PRECISIONS),
        backends=sorted(backends, key=lambda name: (name not in BACKENDS, name in ON_HOST, name)),
        sizes=sorted({size for size in (query.size, *(rate.size for rate in rates)) if size}),
        vendors=sorted({p.card.specs.vendor for p in profiles if p.card.listed and p.card.specs.vendor}),
    )


def _passes_filters(profile: Profile, query: RankingQuery) -> bool:
    specs = profile.card.specs
    if query.vendor and not (specs.vendor or "").casefold().startswith(query.vendor.casefold()):
        return False
    if query.memory and (specs.memory_gb or 0) < query.memory:
        return False
    return not query.q or is_sought(profile, query.q)
